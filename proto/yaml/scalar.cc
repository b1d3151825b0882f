#include "proto/yaml/scalar.h"

#include <google/protobuf/duration.pb.h>

#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "proto/ipc/quantity.h"
#include "proto/ipc/status.h"

namespace vrnic::yaml {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

absl::StatusOr<bool> ParseBool(const std::string& text) {
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return Error(EINVAL, "must be true or false, not '%s'", text);
}

template <typename T>
absl::StatusOr<T> ParseInteger(const std::string& text) {
  constexpr T kMost = std::numeric_limits<T>::max();
  absl::string_view digits = text;
  const bool negative = std::is_signed_v<T> && absl::ConsumePrefix(&digits, "-");
  const std::optional<uint64_t> number = ParseQuantity(digits);
  if (!number) return Error(EINVAL, "must be a whole number, such as 4096 or 4K, not '%s'", text);
  if (*number > kMost) return Error(EINVAL, "must be %d at most, not '%s'", kMost, text);
  return static_cast<T>(negative ? -*number : *number);
}

template <typename T>
absl::StatusOr<T> ParseReal(const std::string& text) {
  absl::string_view digits = text;
  const double scale = absl::ConsumeSuffix(&digits, "%") ? 100 : 1;
  double number = 0;
  if (absl::SimpleAtod(digits, &number) && std::isfinite(number)) return number / scale;
  return Error(EINVAL, "must be a number, such as 0.25 or 25%%, not '%s'", text);
}

absl::StatusOr<std::string> ParseText(const std::string& text) {
  if (!google::protobuf::internal::IsStructurallyValidUTF8(text)) {
    return Error(EINVAL, "is not UTF-8; save the file in that encoding");
  }
  for (const char* quote : {"“", "‘", "„"}) {
    if (absl::StartsWith(text, quote)) {
      return Error(EINVAL, "has curly quotes, which YAML does not know: %s", text);
    }
  }
  return text;
}

// A value is written without the prefix that it shares with the enum's "unspecified".
absl::StatusOr<int> ParseChoice(const google::protobuf::EnumDescriptor& type,
                                const std::string& text) {
  absl::string_view prefix = type.value(0)->name();
  const bool unspecified = absl::ConsumeSuffix(&prefix, "UNSPECIFIED");
  std::vector<std::string> words;
  for (int i = unspecified ? 1 : 0; i < type.value_count(); ++i) {
    const std::string& name = type.value(i)->name();
    words.push_back(FoldName(unspecified ? std::string(absl::StripPrefix(name, prefix)) : name));
    if (FoldName(text) == words.back() || text == name) return type.value(i)->number();
  }
  return Error(EINVAL, "must be one of %s, not '%s'", absl::StrJoin(words, ", "), text);
}

absl::Status SetDuration(Message& message, const FieldDescriptor& field, const std::string& text) {
  absl::Duration time;
  if (!absl::ParseDuration(absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}}), &time) ||
      time < absl::ZeroDuration() || time == absl::InfiniteDuration()) {
    return Error(EINVAL, "must be a time with its unit, such as 250ms or 1.5s, not '%s'", text);
  }
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Duration value;
  value.set_seconds(parts.tv_sec);
  value.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  NextMessage(message, field).CopyFrom(value);
  return absl::OkStatus();
}

template <typename T>
using Setter = void (Reflection::*)(Message*, const FieldDescriptor*, T) const;

}  // namespace

bool TakesScalar(const FieldDescriptor& field) {
  return field.message_type() == nullptr ||
         field.message_type() == google::protobuf::Duration::descriptor();
}

absl::Status SetScalar(Message& message, const FieldDescriptor& field, const std::string& text) {
  const auto store = [&]<typename T>(absl::StatusOr<T> value, Setter<T> set, Setter<T> add) {
    if (!value.ok()) return value.status();
    (message.GetReflection()->*(field.is_repeated() ? add : set))(&message, &field, *value);
    return absl::OkStatus();
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return store(ParseBool(text), &Reflection::SetBool, &Reflection::AddBool);
    case FieldDescriptor::CPPTYPE_INT32:
      return store(ParseInteger<int32_t>(text), &Reflection::SetInt32, &Reflection::AddInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return store(ParseInteger<int64_t>(text), &Reflection::SetInt64, &Reflection::AddInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return store(ParseInteger<uint32_t>(text), &Reflection::SetUInt32, &Reflection::AddUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return store(ParseInteger<uint64_t>(text), &Reflection::SetUInt64, &Reflection::AddUInt64);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return store(ParseReal<float>(text), &Reflection::SetFloat, &Reflection::AddFloat);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return store(ParseReal<double>(text), &Reflection::SetDouble, &Reflection::AddDouble);
    case FieldDescriptor::CPPTYPE_STRING:
      return store(ParseText(text), &Reflection::SetString, &Reflection::AddString);
    case FieldDescriptor::CPPTYPE_ENUM:
      return store(ParseChoice(*field.enum_type(), text), &Reflection::SetEnumValue,
                   &Reflection::AddEnumValue);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  return SetDuration(message, field, text);
}

Message& NextMessage(Message& message, const FieldDescriptor& field) {
  const Reflection& reflection = *message.GetReflection();
  return field.is_repeated() ? *reflection.AddMessage(&message, &field)
                             : *reflection.MutableMessage(&message, &field);
}

std::string FoldName(const std::string& name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"-", "_"}});
}

}  // namespace vrnic::yaml
