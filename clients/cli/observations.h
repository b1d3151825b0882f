// Explanations, findings and trace records, as text and as JSON.
#pragma once

#include <span>
#include <string>

#include "clients/cli/records.h"
#include "clients/cpp/observe.h"

namespace vrnic::cli {

Json Record(const v1::Explanation& explanation);
Json Record(const v1::TraceRecord& record);

// Each is one line, without its newline.
std::string Line(const v1::Explanation& explanation);
std::string Line(const v1::TraceRecord& record);
std::string TimeOfDay(int64_t time_ns);

// "verb", "request" and so on.
std::string WordFor(v1::TraceRecord::Kind kind);

// For a command that has failed: a few lines on what went wrong in it, or nothing.
std::string Summary(std::span<const v1::Explanation> explanations);

struct Verdict {
  std::string report;
  bool failed = false;
};

// With `strict`, warnings count as errors.
Verdict Judge(std::span<const v1::Finding> findings, bool strict);

}  // namespace vrnic::cli
