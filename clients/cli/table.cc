#include "clients/cli/table.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace vrnic::cli {
namespace {

std::string CellText(const Json& value, bool hex = false) {
  std::string text;
  if (value.is_string()) {
    text = value.get<std::string>();
  } else if (value.is_boolean()) {
    text = value.get<bool>() ? "yes" : "no";
  } else if (value.is_number()) {
    text = hex ? absl::StrFormat("0x%x", value.get<uint64_t>()) : value.dump();
  } else if (value.is_array()) {
    text = absl::StrJoin(value, ",",
                         [](std::string* out, const Json& item) { *out += CellText(item); });
  }
  // A client chooses its own name, which must not drive the terminal.
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text.empty() ? "-" : text;
}

std::string FieldLines(const Json& object, const char* indent) {
  size_t width = 0;
  for (const auto& field : object.items()) width = std::max(width, field.key().size());
  std::string text;
  for (const auto& field : object.items()) {
    if (field.value().is_object()) continue;
    absl::StrAppendFormat(&text, "%s%-*s  %s\n", indent, width, field.key(),
                          CellText(field.value()));
  }
  return text;
}

}  // namespace

std::string FormatTable(std::span<const Column> columns, const Json& records) {
  std::vector<std::string> lines(1 + records.size());
  for (const Column& column : columns) {
    const Json::json_pointer field(column.field);
    std::vector<std::string> cells = {column.heading};
    bool numeric = false;
    for (const Json& record : records) {
      const Json value = record.contains(field) ? record.at(field) : Json();
      numeric |= value.is_number();
      cells.push_back(CellText(value, column.hex));
    }
    const int width = std::ranges::max(cells, {}, &std::string::size).size();
    for (size_t i = 0; i < lines.size(); ++i) {
      absl::StrAppendFormat(&lines[i], "%*s  ", numeric ? width : -width, cells[i]);
    }
  }
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  return absl::StrJoin(lines, "\n") + "\n";
}

std::string FormatFields(const Json& record) {
  std::string text = FieldLines(record, "");
  for (const auto& field : record.items()) {
    if (!field.value().is_object()) continue;
    absl::StrAppendFormat(&text, "\n%s\n%s", field.key(),
                          field.value().empty() ? "  none\n" : FieldLines(field.value(), "  "));
  }
  return text;
}

}  // namespace vrnic::cli
