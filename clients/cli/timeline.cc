#include "clients/cli/timeline.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace vrnic::cli {
namespace {

// Verbs that began before the first record ended must not have a negative time.
constexpr int64_t kTimelineLeadNs = 100'000'000;
// If completions are filtered out, nothing ends a send.
constexpr size_t kMostOpenSends = 1 << 15;

}  // namespace

std::string Timeline::Add(const v1::TraceRecord& record) {
  const v1::Subject& subject = record.subject();
  const int64_t start_ns = record.time_ns() - record.duration_ns();
  if (origin_ns_ == 0) origin_ns_ = start_ns - kTimelineLeadNs;
  const bool is_verb = record.kind() == v1::TraceRecord::KIND_VERB;
  const bool is_request = record.kind() == v1::TraceRecord::KIND_REQUEST;
  Json event = Event(record, is_verb ? "X" : is_request ? "b" : "i", start_ns);
  if (is_verb) event["dur"] = static_cast<double>(record.duration_ns()) / 1000;

  std::deque<Send>& sends = sends_[{subject.device_id(), subject.qp()}];
  if (is_request) {
    event["id2"] = {{"local", absl::StrFormat("%#x", ++sends_begun_)}};
    event["name"] = absl::StrFormat("%s on QP %#x", record.name(), subject.qp());
    sends.push_back({record.index(), event});
    if (sends.size() > kMostOpenSends) EndSends(sends, 1);
  } else if (record.has_index()) {
    const auto last = std::ranges::find(sends, record.index(), &Send::index);
    if (last != sends.end()) EndSends(sends, last - sends.begin() + 1);
  }
  event["args"] = Record(record);
  Emit(event);
  return std::exchange(text_, {});
}

std::string Timeline::AddLoss(uint64_t records) {
  Emit({{"name", absl::StrFormat("lost %d records", records)},
        {"ph", "i"},
        {"s", "g"},
        {"ts", latest_},
        {"pid", 0},
        {"tid", 0}});
  return std::exchange(text_, {});
}

std::string Timeline::End() {
  for (auto& [queue, sends] : sends_) EndSends(sends, sends.size());
  return text_ + "\n]\n";
}

Json Timeline::Event(const v1::TraceRecord& record, const char* phase, int64_t time_ns) {
  const v1::Subject& subject = record.subject();
  const uint32_t pid = subject.client();
  const auto name = [&](const char* what, size_t tid, const std::string& text) {
    Emit({{"name", what}, {"ph", "M"}, {"pid", pid}, {"tid", tid}, {"args", {{"name", text}}}});
  };
  const bool is_verb = record.kind() == v1::TraceRecord::KIND_VERB;
  const Queue queue = is_verb ? Queue() : Queue(subject.device_id(), subject.qp());
  // Perfetto takes a thread with the number of a process for that process's main thread.
  constexpr size_t kFirstThread = 1 << 24;
  const auto [thread, is_new] =
      threads_.emplace(std::pair(pid, queue), kFirstThread + threads_.size());
  if (clients_.insert(pid).second) {
    name("process_name", thread->second,
         pid == 0 ? "vrnicd" : absl::StrFormat("%s[%d]", subject.program(), subject.pid()));
  }
  if (is_new) {
    name("thread_name", thread->second,
         is_verb             ? "verbs"
         : subject.qp() == 0 ? subject.device()
                             : absl::StrFormat("%s QP %#x", subject.device(), subject.qp()));
  }
  latest_ = static_cast<double>(time_ns - origin_ns_) / 1000;
  return {{"name", record.name()},
          {"cat", WordFor(record.kind())},
          {"ph", phase},
          {"ts", latest_},
          {"pid", pid},
          {"tid", thread->second}};
}

void Timeline::EndSends(std::deque<Send>& sends, size_t count) {
  for (; count != 0; --count, sends.pop_front()) {
    Json& end = sends.front().end;
    end["ph"] = "e";
    end["ts"] = std::max(latest_, end["ts"].get<double>());
    Emit(end);
  }
}

void Timeline::Emit(const Json& event) {
  text_ += std::exchange(empty_, false) ? "\n" : ",\n";
  text_ += event.dump();
}

}  // namespace vrnic::cli
