// A trace in Chrome's Trace Event format, which Perfetto opens.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "clients/cli/observations.h"

namespace vrnic::cli {

// Each client is a process. Its verbs are slices of one thread, and each QP is a thread with its
// receives and errors. A send is an asynchronous slice, until the completion that covers it.
// Each call returns the next text of the file.
class Timeline {
 public:
  static std::string Begin() { return "["; }
  std::string Add(const v1::TraceRecord& record);
  std::string AddLoss(uint64_t records);
  std::string End();

 private:
  // A device's id and a QP's number.
  using Queue = std::pair<uint32_t, uint32_t>;

  struct Send {
    uint32_t index;
    Json end;
  };

  // The fields that every event has. It names the process and the thread when they are new.
  Json Event(const v1::TraceRecord& record, const char* phase, int64_t time_ns);
  void EndSends(std::deque<Send>& sends, size_t count);
  void Emit(const Json& event);

  std::string text_;
  bool empty_ = true;
  int64_t origin_ns_ = 0;  // A double would not hold the nanoseconds since 1970.
  double latest_ = 0;
  uint64_t sends_begun_ = 0;
  std::set<uint32_t> clients_;
  std::map<std::pair<uint32_t, Queue>, size_t> threads_;
  std::map<Queue, std::deque<Send>> sends_;
};

}  // namespace vrnic::cli
