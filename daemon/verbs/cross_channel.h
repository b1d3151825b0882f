// Work requests by which one queue follows another with no help from the program: a wait for a CQ,
// and the release of a managed queue's requests. They reach only queues of their own context.
#pragma once

#include <cstdint>
#include <optional>

#include "daemon/verbs/fault.h"
#include "daemon/verbs/qp_attributes.h"
#include "daemon/verbs/scheduler.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon {

class CompletionQueue;
class QueuePair;

// Null unless `qp` can wait for that CQ.
CompletionQueue* FindAwaitable(const QueuePair& qp, const QueueMark& mark);

// Carries out a wait that is over, or an enable.
Fault PerformAcrossChannels(const QueuePair& qp, const WorkRequest& request);

// What keeps one QP's requests from starting.
class CrossChannel {
 public:
  CrossChannel(QueuePair& qp, const QpOffloads& offloads);
  CrossChannel(const CrossChannel&) = delete;
  ~CrossChannel() { StopWaiting(); }

  // Each says whether the posted request at `position` must stay in its ring for now. The QP's
  // transport is woken when a send may go.
  bool HoldsSend(uint32_t position) {
    if (!Holds(enabled_sends_, position)) [[likely]]
      return false;
    NoteStall(position, nullptr);
    return true;
  }
  bool HoldsWait(uint32_t position, const QueueMark& mark);
  bool HoldsReceive(uint32_t position) const { return Holds(enabled_receives_, position); }

  Fault Enable(Opcode opcode, QueueMark mark);
  // The QP has been reset.
  void Rewind();

 private:
  // The position of the first request that is not enabled; nothing if the queue is not managed.
  using Limit = std::optional<uint32_t>;

  struct Wait {
    uint32_t cq;
    uint64_t count;
  };

  static bool Holds(const Limit& limit, uint32_t position) {
    return limit && static_cast<int32_t>(*limit - position) <= 0;
  }

  void NoteStall(uint32_t position, const QueueMark* wait);
  void StopWaiting();

  QueuePair& qp_;
  Limit enabled_sends_;
  Limit enabled_receives_;
  std::optional<Wait> wait_;  // Of which its CQ knows.
  std::optional<uint32_t> stalled_at_;
  Instant explain_at_ = kNever;
};

}  // namespace vrnic::daemon
