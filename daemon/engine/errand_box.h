#pragma once

#include <semaphore.h>

#include <atomic>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {

// Has a shard's own worker do something for another thread, in short steps between its turns.
// Unlike with a Hold, the worker never waits for that thread, however it is scheduled.
class ErrandBox {
 public:
  // Does a few microseconds of work, and says whether there is more.
  using Step = absl::FunctionRef<bool()>;

  ErrandBox() { sem_init(&finished_, 0, 0); }
  ~ErrandBox() { sem_destroy(&finished_); }

  // Returns false if the errand was not finished by `deadline`. Either way it is then over.
  bool Run(Step step, Instant deadline, absl::FunctionRef<void()> wake_worker);

  // These two are for the worker.
  bool pending() const { return state_.load(std::memory_order_relaxed) == State::kPosted; }
  void TakeStep();

 private:
  enum class State : uint8_t { kEmpty, kPosted, kRunning };

  std::atomic<State> state_ = State::kEmpty;
  const Step* step_ = nullptr;
  std::mutex one_at_a_time_;
  sem_t finished_{};
};

}  // namespace vrnic::daemon
