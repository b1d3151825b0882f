// Where the shards leave datagrams for QP1, so that none of them waits for the connection manager.
#pragma once

#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "daemon/verbs/scheduler.h"
#include "daemon/wire/cm_message.h"

namespace vrnic::daemon {

// Safe to use from any thread. No other lock is taken under its own.
class ManagementInbox {
 public:
  struct Datagram {
    uint64_t namespace_id = 0;
    uint32_t device = 0;
    Path path;
    Mad mad{};
  };

  // Returns false, and loses the datagram, if too many wait.
  bool Post(const Datagram& datagram) {
    constexpr size_t kMostWaiting = size_t{1} << 16;
    const std::lock_guard lock(mutex_);
    if (waiting_.size() == kMostWaiting) return false;
    waiting_.push_back(datagram);
    changed_.notify_one();
    return true;
  }

  std::vector<Datagram> TakeAll() {
    const std::lock_guard lock(mutex_);
    return std::exchange(waiting_, {});
  }

  // Returns when a datagram waits, at `deadline`, or after a call of Interrupt.
  void Await(Instant deadline) {
    std::unique_lock lock(mutex_);
    const auto ready = [this] { return std::exchange(interrupted_, false) || !waiting_.empty(); };
    if (deadline == kNever) return changed_.wait(lock, ready);
    changed_.wait_until(lock, deadline, ready);
  }

  void Interrupt() {
    const std::lock_guard lock(mutex_);
    interrupted_ = true;
    changed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Datagram> waiting_;
  bool interrupted_ = false;
};

}  // namespace vrnic::daemon
