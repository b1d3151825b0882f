// Where a shard leaves a fault that has fired, if its effect cannot be had in the middle of a turn.
#pragma once

#include <condition_variable>
#include <mutex>

#include "daemon/lab/injected_fault.h"

namespace vrnic::daemon {

// A fault, and the QP whose work request it fired on.
struct FiredFault {
  std::shared_ptr<InjectedFault> fault;
  uint32_t device = 0;
  Qpn qp{};
  Path path;
  Qpn peer_qp{};
};

// Safe to use from any thread. No other lock is taken under its own.
class FaultInbox {
 public:
  // A QP waits for the effect before it sends again, so only receives can fill it.
  bool full() const {
    constexpr size_t kMostWaiting = 1 << 12;
    const std::lock_guard lock(mutex_);
    return waiting_.size() >= kMostWaiting;
  }

  void Post(FiredFault fired) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(fired));
    changed_.notify_one();
  }

  void Interrupt() {
    const std::lock_guard lock(mutex_);
    interrupted_ = true;
    changed_.notify_one();
  }

  // Returns when there is something, at `deadline`, or after a call of Interrupt.
  std::vector<FiredFault> Await(Instant deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, std::min(deadline, Clock::now() + std::chrono::hours(1)),
                        [this] { return std::exchange(interrupted_, false) || !waiting_.empty(); });
    return std::exchange(waiting_, {});
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<FiredFault> waiting_;
  bool interrupted_ = false;
};

}  // namespace vrnic::daemon
