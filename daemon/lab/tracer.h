// Records of what programs ask and devices do, for as long as someone reads them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/lab/audience.h"
#include "daemon/lab/journal.h"

namespace vrnic::daemon {

// proto/vrnic/v1/observe.proto explains the fields.
struct TraceRecord {
  enum class Kind : uint8_t { kVerb, kRequest, kCompletion, kEvent, kError, kDrop, kCount };

  Kind kind{};
  Subject subject;
  std::string name;
  std::string status;
  std::string text;
  int64_t time = WallTime();
  int64_t duration = 0;
  std::optional<uint64_t> wr_id;
  std::optional<uint32_t> index;
  uint64_t bytes = 0;
  std::optional<Sge> remote;
  bool signalled = false;
  uint32_t cq = 0;
};

struct TraceReader {
  static constexpr size_t kMostWaiting = 1 << 16;

  struct Batch {
    std::vector<TraceRecord> records;
    uint64_t lost = 0;  // After those.
  };

  bool Wants(const TraceRecord& record) const;
  Batch Take() { return std::exchange(waiting, {}); }

  Scope scope;
  // An empty list leaves nothing out.
  std::vector<TraceRecord::Kind> kinds;
  std::vector<std::string> names;
  bool only_failures = false;
  Batch waiting;
};

// Safe to use from any thread.
class Tracer : public Audience<TraceReader> {
 public:
  using Audience::Audience;

  // These three are as in Observer.
  void OnRequest(const QueuePair& qp, uint32_t position, const WorkRequest& request);
  void OnCompletion(const QueuePair& qp, const Completion& completion);
  void OnEvent(const Context& context, EventType type, const Object* source);
  void OnExplanation(const Explanation& explanation);
  void Publish(const TraceRecord& record);
};

}  // namespace vrnic::daemon
