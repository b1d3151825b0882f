#include "proto/yaml/reader.h"

#include <google/protobuf/util/json_util.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <optional>
#include <sstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "proto/ipc/file.h"
#include "proto/ipc/status.h"
#include "proto/yaml/scalar.h"

namespace vrnic::yaml {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// With aliases, a small file can stand for any number of values.
constexpr size_t kMostValues = 100'000;

absl::Status ErrorOnLine(const std::string& file, int line, absl::string_view sentence) {
  return Error(EINVAL, "%s:%d: %s", file, line, sentence);
}

int LineOf(const YAML::Mark& mark) { return std::max(mark.line, 0) + 1; }

// Finds where a document first has a value.
struct FirstValue : YAML::EventHandler {
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;
  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark& mark, Text, YAML::anchor_t, Text) override {
    if (!line) line = LineOf(mark);
  }
  void OnSequenceStart(const YAML::Mark&, Text, YAML::anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, Text, YAML::anchor_t, Style) override {}
  void OnMapEnd() override {}

  std::optional<int> line;
};

// YAML::Load ignores what follows the first document, and YAML::LoadAll never returns from some
// malformed files.
std::optional<int> LineOfSecondDocument(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  FirstValue first;
  FirstValue later;
  parser.HandleNextDocument(first);
  for (size_t i = 0; i < text.size() && !later.line && parser.HandleNextDocument(later);) ++i;
  return later.line;
}

// What editors and web pages leave in a file, and the parser would misread or explain badly.
absl::Status CheckSpacing(const std::string& text, const std::string& file) {
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = line.substr(0, line.find('#'));
    const size_t indent = line.find_first_not_of(" \t");
    if (indent != line.npos && absl::StrContains(line.substr(0, indent), '\t')) {
      return ErrorOnLine(file, number, "YAML is indented with spaces, and this line has a tab");
    }
    if (absl::StrContains(line, "\u00a0") || absl::StrContains(line, "\u200b")) {
      return ErrorOnLine(file, number,
                         "this line has a no-break or zero-width space; type it again");
    }
  }
  return absl::OkStatus();
}

class TreeReader {
 public:
  explicit TreeReader(Places& places) : places_(places) {}

  absl::Status ReadMessage(const YAML::Node& node, const std::string& path, Message& message) {
    if (node.IsNull()) return absl::OkStatus();
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (node.IsScalar() && !path.empty() && type.field_count() > 0 &&
        type.field(0)->type() == FieldDescriptor::TYPE_STRING) {
      return ReadValue(node, path, message, *type.field(0));
    }
    if (!node.IsMap()) {
      return Wrong(path, "must be lines of `key: value`; the keys are " + KeysOf(type));
    }
    for (const auto& entry : node) {
      const std::string key = entry.first.Scalar();
      const std::string inner = absl::StrCat(path, path.empty() ? "" : ".", FoldName(key));
      VRNIC_RETURN_IF_ERROR(Enter(inner, entry.first));
      const FieldDescriptor* field = type.FindFieldByName(FoldName(key));
      if (field == nullptr) {
        return places_.ErrorAt(
            inner, absl::StrCat("unknown key '", key, "'; the keys ",
                                path.empty() ? "" : "of " + path + " ", "are ", KeysOf(type)));
      }
      if (const auto* group = field->real_containing_oneof();
          group != nullptr && message.GetReflection()->HasOneof(message, group)) {
        return Wrong(inner,
                     "cannot go with " +
                         message.GetReflection()->GetOneofFieldDescriptor(message, group)->name());
      }
      VRNIC_RETURN_IF_ERROR(ReadField(entry.second, inner, message, *field));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadField(const YAML::Node& node, const std::string& path, Message& message,
                         const FieldDescriptor& field) {
    if (field.is_map()) return ReadMap(node, path, message, field);
    if (!field.is_repeated()) return ReadValue(node, path, message, field);
    if (node.IsNull()) return Wrong(path, "has no value; an empty list is written []");
    if (!node.IsSequence()) {
      VRNIC_RETURN_IF_ERROR(Enter(path + "[0]", node));
      return ReadValue(node, path + "[0]", message, field);
    }
    int index = 0;
    for (const YAML::Node& item : node) {
      const std::string inner = absl::StrCat(path, "[", index++, "]");
      VRNIC_RETURN_IF_ERROR(Enter(inner, item));
      VRNIC_RETURN_IF_ERROR(ReadValue(item, inner, message, field));
    }
    return absl::OkStatus();
  }

  absl::Status ReadMap(const YAML::Node& node, const std::string& path, Message& message,
                       const FieldDescriptor& field) {
    if (!node.IsMap() && !node.IsNull()) return Wrong(path, "must be lines of `key: value`");
    for (const auto& entry : node) {
      const std::string inner = absl::StrCat(path, ".", entry.first.Scalar());
      VRNIC_RETURN_IF_ERROR(Enter(inner, entry.first));
      Message& pair = *message.GetReflection()->AddMessage(&message, &field);
      VRNIC_RETURN_IF_ERROR(ReadValue(entry.first, inner, pair, *field.message_type()->map_key()));
      VRNIC_RETURN_IF_ERROR(
          ReadValue(entry.second, inner, pair, *field.message_type()->map_value()));
    }
    return absl::OkStatus();
  }

  // One value of `field`, which is added if the field is repeated.
  absl::Status ReadValue(const YAML::Node& node, const std::string& path, Message& message,
                         const FieldDescriptor& field) {
    if (!TakesScalar(field)) return ReadMessage(node, path, NextMessage(message, field));
    if (node.IsNull()) return Wrong(path, "has no value");
    if (!node.IsScalar()) return Wrong(path, "must be one value; quote it if it has ': ' or '['");
    const absl::Status status = SetScalar(message, field, node.Scalar());
    return status.ok() ? status : Wrong(path, std::string(status.message()));
  }

  absl::Status Enter(const std::string& path, const YAML::Node& node) {
    const int line = LineOf(node.Mark());
    const auto [earlier, fresh] = places_.lines.emplace(path, line);
    if (!fresh) {
      return ErrorOnLine(places_.file, line,
                         absl::StrCat(path, " is given twice; see line ", earlier->second));
    }
    if (places_.lines.size() > kMostValues) return Wrong("", "has too many values");
    return absl::OkStatus();
  }

  absl::Status Wrong(const std::string& path, const std::string& predicate) const {
    return places_.ErrorAt(path, absl::StrCat(path.empty() ? "the file" : path, " ", predicate));
  }

  static std::string KeysOf(const google::protobuf::Descriptor& type) {
    std::vector<std::string> keys(type.field_count());
    for (int i = 0; i < type.field_count(); ++i) keys[i] = type.field(i)->name();
    return absl::StrJoin(keys, ", ");
  }

  Places& places_;
};

}  // namespace

absl::Status Places::ErrorAt(std::string path, absl::string_view sentence) const {
  while (!path.empty() && !lines.contains(path)) {
    const size_t last = path.find_last_of(".[");
    path.resize(last == path.npos ? 0 : last);
  }
  return ErrorOnLine(file, path.empty() ? 1 : lines.at(path), sentence);
}

absl::StatusOr<Places> Read(const std::string& text, const std::string& file, Message& message) {
  // UTF-16 and UTF-32 are left to the parser, which knows them by their zeros.
  const bool wide = absl::StrContains(text, '\0');
  const std::string clean = wide ? text : absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  if (!wide) VRNIC_RETURN_IF_ERROR(CheckSpacing(clean, file));
  Places places{.file = file};
  try {
    if (const std::optional<int> line = LineOfSecondDocument(clean)) {
      return ErrorOnLine(file, *line, "a second document starts here, and only one is read");
    }
    VRNIC_RETURN_IF_ERROR(TreeReader(places).ReadMessage(YAML::Load(clean), "", message));
  } catch (const YAML::Exception& error) {
    return ErrorOnLine(file, LineOf(error.mark), "this is not YAML: " + error.msg);
  }
  return places;
}

absl::StatusOr<Places> ReadFile(const std::string& path, Message& message) {
  VRNIC_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  return Read(text, path, message);
}

absl::Status Set(Message& message, const std::string& path,
                 const std::vector<std::string>& values) {
  const std::pair<std::string, std::string> keys = absl::StrSplit(path, absl::MaxSplits('.', 1));
  const FieldDescriptor& field = *message.GetDescriptor()->FindFieldByName(keys.first);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (!keys.second.empty())
    return Set(*reflection.MutableMessage(&message, &field), keys.second, values);
  reflection.ClearField(&message, &field);
  for (const std::string& value : values) {
    VRNIC_RETURN_IF_ERROR(TakesScalar(field) ? SetScalar(message, field, value)
                                             : SetScalar(NextMessage(message, field),
                                                         *field.message_type()->field(0), value));
  }
  return absl::OkStatus();
}

std::string Format(const Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string text;
  std::ignore = google::protobuf::util::MessageToJsonString(message, &text, options);
  return text;
}

}  // namespace vrnic::yaml
