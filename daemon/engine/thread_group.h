#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace vrnic::daemon {

// Threads that end by themselves. They are counted and not joined, because one that is stuck on a
// client's memory or descriptor may never end.
class ThreadGroup {
 public:
  // Returns false if the system has no thread to give.
  template <typename Body>
  bool Start(Body body) {
    const std::lock_guard lock(state_->mutex);
    try {
      std::thread([state = state_, body = std::move(body)]() mutable {
        // What the body holds is let go before anyone is told that it has ended.
        Body(std::move(body))();
        const std::lock_guard lock(state->mutex);
        --state->running;
        state->changed.notify_all();
      }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++state_->running;
    return true;
  }

  size_t size() const {
    const std::lock_guard lock(state_->mutex);
    return state_->running;
  }

  // Says whether they all ended in time.
  bool Await(std::chrono::seconds patience) {
    std::unique_lock lock(state_->mutex);
    return state_->changed.wait_for(lock, patience, [this] { return state_->running == 0; });
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    size_t running = 0;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace vrnic::daemon
