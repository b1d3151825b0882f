// Reads YAML into a protobuf message, whose fields are the schema.
//
// Keys, booleans and the values of enums may be in any letter case. Integers are as ParseQuantity
// takes them, reals may be percentages, and a google.protobuf.Duration is written as "250ms". One
// item stands for a list of one, and a bare value for a message that has only its first field, if
// that is a string. An unknown or repeated key is an error.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace vrnic::yaml {

// Where the values of a file were, for the checks that come after reading.
struct Places {
  // EINVAL, as "FILE:LINE: sentence". `path` is such as "devices[1].model"; if the file does not
  // have it, the line is that of the nearest thing that would hold it.
  absl::Status ErrorAt(std::string path, absl::string_view sentence) const;

  std::string file;
  std::map<std::string, int> lines;
};

// An error is EINVAL, and names the file, the line and the choices. `file` is only for errors.
absl::StatusOr<Places> Read(const std::string& text, const std::string& file,
                            google::protobuf::Message& message);
absl::StatusOr<Places> ReadFile(const std::string& path, google::protobuf::Message& message);

// Replaces the field at `path`, such as "log.level", as if a file had these values there. The error
// goes on from the field's name: "must be true or false, not 'maybe'".
absl::Status Set(google::protobuf::Message& message, const std::string& path,
                 const std::vector<std::string>& values);

// As JSON, which Read takes too.
std::string Format(const google::protobuf::Message& message);

}  // namespace vrnic::yaml
