// The daemon's side of a context's doorbell page. All that the page holds is a hint: a client that
// scribbles on it only delays its own work.
#pragma once

#include <vector>

#include "daemon/verbs/context.h"
#include "daemon/verbs/scheduler.h"
#include "proto/abi/doorbell.h"

namespace vrnic::daemon {

class Doorbell {
 public:
  Doorbell(abi::DoorbellPage& page, Context& context) : page_(page), context_(context) {}

  // Wakes the queues that have new work, and says whether there were any. A queue that was marked
  // is watched from then on, until it has been quiet for a while.
  bool Look(Instant now);

  // Tells the client that it need not wake anybody.
  void Attend(abi::Attention attention) {
    if (attention_ != attention) page_.attention.store(attention_ = attention);
  }
  // Stops watching. Returns false if work came meanwhile.
  bool Leave(abi::Attention attention, Instant now);

  // Wakes a queue that has work although its client never rang, and says whether this one has.
  bool Sweep(uint32_t slot, Instant now);

  Context& context() const { return context_; }
  Instant last_work() const { return last_work_; }

 private:
  struct Watch {
    uint32_t slot;
    Instant last_work;
  };

  void CollectMarks(Instant now);
  void StartWatching(uint32_t slot, Instant now);
  bool WakeIfNew(uint32_t slot, Instant now);
  // Unmarks the queues that have had no work since `since`, and stops watching them.
  bool Forget(Instant since, Instant now);

  abi::DoorbellPage& page_;
  Context& context_;
  abi::Attention attention_ = abi::Attention::kAsleep;
  std::vector<Watch> watches_;
  std::vector<bool> watched_;  // By slot.
  Instant last_work_{};
};

}  // namespace vrnic::daemon
