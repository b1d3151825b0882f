#pragma once

#include <semaphore.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

namespace vrnic::daemon {

// Lets one thread at a time run a shard. While its holder is in a copy that can block, a watchdog
// may take it away, so that one client's stalled memory does not stall the rest.
class ShardLock {
 public:
  // `on_seized` runs on the watchdog's thread, with the lock held, and must release it.
  explicit ShardLock(std::function<void()> on_seized);
  ~ShardLock();

  void Acquire();
  void Release() { sem_post(&free_); }

  // For a holder that runs on and on.
  bool contended() const { return waiting_.load(std::memory_order_relaxed) != 0; }
  // Lets a thread that is waiting go first, and takes the lock again.
  void GiveWay();

  // Calls `risky`, which must touch nothing of the shard's. Returns false if the lock was seized
  // meanwhile; the caller then no longer holds it.
  template <typename Risky>
  bool Exposed(Risky risky) {
    uint64_t exposure = ++exposures_;
    if (!watching_.load() && !watching_.exchange(true)) sem_post(&alarm_);
    risky();
    return exposures_.compare_exchange_strong(exposure, exposure + 1);
  }

 private:
  void Watch();

  // Semaphores, since a mutex cannot be released by another thread than took it.
  sem_t free_{};
  sem_t alarm_{};
  std::atomic<uint32_t> waiting_ = 0;
  std::atomic<uint32_t> admissions_ = 0;
  std::atomic<uint64_t> exposures_ = 0;  // Odd while the holder is exposed.
  std::atomic<bool> watching_ = false;
  std::atomic<bool> stopping_ = false;
  std::function<void()> on_seized_;
  std::thread watchdog_;
};

}  // namespace vrnic::daemon
