#include "clients/cli/observations.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace vrnic::cli {
namespace {

std::string KindWord(const std::string& name) { return EnumWord(name, "KIND_"); }

// Such as "rping[4021] mlx5_0 QP 0x100".
std::string Who(const v1::Subject& subject, bool with_qp = true) {
  std::string who;
  if (subject.client() != 0) who = absl::StrFormat("%s[%d] ", subject.program(), subject.pid());
  if (!subject.device().empty()) absl::StrAppend(&who, subject.device(), " ");
  if (subject.qp() != 0 && with_qp) absl::StrAppendFormat(&who, "QP %#x ", subject.qp());
  return std::string(absl::StripSuffix(who, " "));
}

std::string Times(uint64_t count) { return count > 1 ? absl::StrFormat(" (%d times)", count) : ""; }

std::string Plural(size_t count, const char* noun) {
  return absl::StrFormat("%d %s%s", count, noun, count == 1 ? "" : "s");
}

Json StartRecord(int64_t time_ns, const std::string& kind, const v1::Subject& subject) {
  return {{"time_ns", time_ns},
          {"kind", kind},
          {"device", subject.device()},
          {"device_id", subject.device_id()},
          {"client_id", subject.client()},
          {"program", subject.program()},
          {"pid", subject.pid()},
          {"qp", subject.qp()}};
}

}  // namespace

Json Record(const v1::Explanation& explanation) {
  Json record =
      StartRecord(explanation.time_ns(), KindWord(v1::Explanation::Kind_Name(explanation.kind())),
                  explanation.subject());
  record["cause"] = explanation.cause();
  record["status"] = explanation.status();
  record["text"] = explanation.text();
  record["count"] = explanation.count();
  return record;
}

Json Record(const v1::TraceRecord& record) {
  const v1::TraceRecord::Kind kind = record.kind();
  Json json = StartRecord(record.time_ns(), WordFor(kind), record.subject());
  json["name"] = record.name();
  if (!record.status().empty()) json["status"] = record.status();
  if (!record.text().empty()) json["text"] = record.text();
  if (kind == v1::TraceRecord::KIND_VERB) json["duration_ns"] = record.duration_ns();
  if (record.has_wr_id()) json["wr_id"] = record.wr_id();
  if (record.has_index()) json["index"] = record.index();
  if (kind == v1::TraceRecord::KIND_REQUEST || kind == v1::TraceRecord::KIND_COMPLETION) {
    json["bytes"] = record.bytes();
  }
  if (record.has_remote_address()) {
    json["remote_address"] = record.remote_address();
    json["remote_key"] = record.remote_key();
  }
  if (kind == v1::TraceRecord::KIND_REQUEST) json["signalled"] = record.signalled();
  if (record.cq() != 0) json["cq"] = record.cq();
  return json;
}

std::string Line(const v1::Explanation& explanation) {
  std::string line = Who(explanation.subject()) + ": ";
  if (explanation.kind() == v1::Explanation::KIND_REFUSAL) line += explanation.cause() + " ";
  if (!explanation.status().empty()) line += explanation.status() + ": ";
  return line + explanation.text() + Times(explanation.count());
}

std::string Line(const v1::TraceRecord& record) {
  std::string line = absl::StrCat(TimeOfDay(record.time_ns()), " ", Who(record.subject()), " ",
                                  WordFor(record.kind()), " ", record.name());
  if (!record.status().empty()) absl::StrAppend(&line, " ", record.status());
  if (record.has_index()) absl::StrAppend(&line, " index=", record.index());
  if (record.has_wr_id()) absl::StrAppend(&line, " wr_id=", record.wr_id());
  if (record.bytes() != 0) absl::StrAppend(&line, " bytes=", record.bytes());
  if (record.has_remote_address()) {
    absl::StrAppendFormat(&line, " remote=%#x rkey=%#x", record.remote_address(),
                          record.remote_key());
  }
  if (record.signalled()) line += " signalled";
  if (record.cq() != 0) absl::StrAppend(&line, " cq=", record.cq());
  if (record.duration_ns() != 0)
    absl::StrAppend(&line, " took=", record.duration_ns() / 1000, "us");
  if (!record.text().empty()) absl::StrAppend(&line, ": ", record.text());
  return line;
}

std::string TimeOfDay(int64_t time_ns) {
  static const absl::TimeZone kZone = absl::LocalTimeZone();
  return absl::FormatTime("%H:%M:%E6S", absl::FromUnixNanos(time_ns), kZone);
}

std::string WordFor(v1::TraceRecord::Kind kind) {
  return KindWord(v1::TraceRecord::Kind_Name(kind));
}

std::string Summary(std::span<const v1::Explanation> explanations) {
  constexpr size_t kMostLines = 6;
  // Flushes only follow from something else, and every orderly end has them.
  std::vector<const v1::Explanation*> shown;
  for (const v1::Explanation& explanation : explanations) {
    if (explanation.kind() != v1::Explanation::KIND_FLUSH) shown.push_back(&explanation);
  }
  if (shown.empty()) return "";
  // The first errors cause the later ones. Of the rest, the latest are nearest to the failure.
  const size_t total = shown.size();
  for (const auto kind : {v1::Explanation::KIND_DROP, v1::Explanation::KIND_REFUSAL}) {
    for (auto one = shown.begin(); one != shown.end() && shown.size() > kMostLines;) {
      one = (*one)->kind() == kind ? shown.erase(one) : one + 1;
    }
  }
  shown.resize(std::min(shown.size(), kMostLines));
  std::string text = "vrnic: the command failed, and its devices saw this:\n";
  for (const v1::Explanation* explanation : shown) text += "vrnic:   " + Line(*explanation) + "\n";
  if (total > shown.size())
    absl::StrAppend(&text, "vrnic:   and ", total - shown.size(), " more\n");
  return text;
}

Verdict Judge(std::span<const v1::Finding> findings, bool strict) {
  constexpr size_t kMostLinesPerCheck = 5;
  Verdict verdict;
  size_t errors = 0;
  std::map<std::string, size_t> seen;
  for (const v1::Finding& finding : findings) {
    const bool error = finding.error() || strict;
    errors += error ? 1 : 0;
    if (++seen[finding.check()] > kMostLinesPerCheck) continue;
    absl::StrAppend(&verdict.report, "vrnic: ", error ? "error" : "warning", " [", finding.check(),
                    "] ", Who(finding.subject(), /*with_qp=*/false), ": ", finding.text(),
                    Times(finding.count()), "\n");
  }
  for (const auto& [check, count] : seen) {
    if (count <= kMostLinesPerCheck) continue;
    absl::StrAppend(&verdict.report, "vrnic: [", check, "] on ",
                    Plural(count - kMostLinesPerCheck, "more object"), "\n");
  }
  absl::StrAppend(&verdict.report, "vrnic: --check found ", Plural(errors, "error"), " and ",
                  Plural(findings.size() - errors, "warning"), "\n");
  verdict.failed = errors != 0;
  return verdict;
}

}  // namespace vrnic::cli
