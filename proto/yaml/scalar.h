#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "absl/status/status.h"

namespace vrnic::yaml {

// True for every field but a message, and for google.protobuf.Duration.
bool TakesScalar(const google::protobuf::FieldDescriptor& field);

// Sets such a field from text, or adds to it if it is repeated. The error goes on from the field's
// name: "must be true or false, not 'maybe'".
absl::Status SetScalar(google::protobuf::Message& message,
                       const google::protobuf::FieldDescriptor& field, const std::string& text);

// The message of a field, or a new one if the field is repeated.
google::protobuf::Message& NextMessage(google::protobuf::Message& message,
                                       const google::protobuf::FieldDescriptor& field);

// In lower case, and with '_' for '-': how keys and the values of enums are compared.
std::string FoldName(const std::string& name);

}  // namespace vrnic::yaml
