// Records laid out for people.
#pragma once

#include <span>
#include <string>

#include "clients/cli/records.h"

namespace vrnic::cli {

struct Column {
  const char* heading;
  const char* field;  // A JSON pointer into the record, such as "/counters/sent_bytes".
  bool hex = false;
};

// A line of headings and one for each record, aligned; numbers stand to the right.
std::string FormatTable(std::span<const Column> columns, const Json& records);

// One record, a field a line. Each object in it becomes a section.
std::string FormatFields(const Json& record);

}  // namespace vrnic::cli
