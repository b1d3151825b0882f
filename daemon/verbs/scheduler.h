// What a shard has to do next. It has no clock: whoever runs it says what time it is.
#pragma once

#include <chrono>
#include <set>
#include <utility>

namespace vrnic::daemon {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

inline constexpr Instant kNever = Instant::max();

class Scheduler;

// Something that takes turns, such as a QP's transport.
class Task {
 public:
  explicit Task(Scheduler& scheduler) : scheduler_(scheduler) {}
  Task(const Task&) = delete;
  virtual ~Task();

  // Does a bounded amount of work, and wakes itself if more remains. It may be run needlessly.
  virtual void Run() = 0;
  // A cheap look into shared memory: has the client asked for something since the last look?
  virtual bool HasNewWork() { return false; }

  void Wake();
  // Asks for a turn no later than `deadline`. A turn may come sooner and use the request up.
  void WakeBy(Instant deadline);

  Instant now() const;

 private:
  friend class Scheduler;

  Scheduler& scheduler_;
  Task* previous_ = nullptr;
  Task* next_ = nullptr;
  bool ready_ = false;
  Instant deadline_ = kNever;
};

class Scheduler {
 public:
  Instant now() const { return now_; }
  void SetTime(Instant now) { now_ = now; }
  // Makes the tasks whose deadlines have passed ready.
  void FireTimers();
  Instant next_deadline() const { return timers_.empty() ? kNever : timers_.begin()->first; }

  size_t ready() const { return ready_; }
  // Runs the task that has been ready longest. There must be one.
  void RunNext();

 private:
  friend class Task;

  void Unlink(Task& task);

  Instant now_{};
  Task* first_ = nullptr;
  Task* last_ = nullptr;
  size_t ready_ = 0;
  std::set<std::pair<Instant, Task*>> timers_;
};

inline Instant Task::now() const { return scheduler_.now_; }

inline void Task::Wake() {
  if (std::exchange(ready_, true)) return;
  previous_ = std::exchange(scheduler_.last_, this);
  next_ = nullptr;
  (previous_ != nullptr ? previous_->next_ : scheduler_.first_) = this;
  ++scheduler_.ready_;
}

}  // namespace vrnic::daemon
