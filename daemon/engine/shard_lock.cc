#include "daemon/engine/shard_lock.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {
namespace {

// The holder is usually finishing a turn on another core, and sleeping for it would cost more.
constexpr Duration kSpinForLock = std::chrono::microseconds(5);
// A copy that is seen twice, this far apart, is stuck.
constexpr Duration kWatchPeriod = std::chrono::milliseconds(5);

void Await(sem_t& semaphore) { TEMP_FAILURE_RETRY(sem_wait(&semaphore)); }

}  // namespace

ShardLock::ShardLock(std::function<void()> on_seized) : on_seized_(std::move(on_seized)) {
  sem_init(&free_, 0, 1);
  sem_init(&alarm_, 0, 0);
  watchdog_ = std::thread(&ShardLock::Watch, this);
}

ShardLock::~ShardLock() {
  stopping_ = true;
  sem_post(&alarm_);
  watchdog_.join();
  sem_destroy(&alarm_);
  sem_destroy(&free_);
}

void ShardLock::Acquire() {
  if (sem_trywait(&free_) == 0) return;
  ++waiting_;
  const Instant give_up = Clock::now() + kSpinForLock;
  while (sem_trywait(&free_) != 0) {
    if (Clock::now() > give_up) {
      Await(free_);
      break;
    }
  }
  --waiting_;
  ++admissions_;
}

void ShardLock::GiveWay() {
  const uint32_t admissions = admissions_;
  Release();
  // Taking it straight back would starve a waiter that has yet to wake.
  while (admissions_ == admissions && waiting_ != 0) std::this_thread::yield();
  Acquire();
}

void ShardLock::Watch() {
  pthread_setname_np(pthread_self(), "vrnicd-watchdog");
  for (Await(alarm_); !stopping_; Await(alarm_)) {
    while (!stopping_) {
      uint64_t seen = exposures_;
      std::this_thread::sleep_for(kWatchPeriod);
      if (seen % 2 == 1) {
        if (exposures_.compare_exchange_strong(seen, seen + 1)) on_seized_();
      } else if (exposures_ == seen) {
        watching_ = false;
        if (exposures_ == seen || watching_.exchange(true)) break;
      }
    }
  }
}

}  // namespace vrnic::daemon
