#include "daemon/engine/errand_box.h"

#include <unistd.h>

#include <cerrno>
#include <thread>

#include "absl/time/time.h"

namespace vrnic::daemon {

bool ErrandBox::Run(Step step, Instant deadline, absl::FunctionRef<void()> wake_worker) {
  const std::lock_guard lock(one_at_a_time_);
  step_ = &step;
  state_ = State::kPosted;
  wake_worker();
  const timespec until = absl::ToTimespec(absl::FromChrono(deadline.time_since_epoch()));
  const bool in_time = TEMP_FAILURE_RETRY(sem_clockwait(&finished_, CLOCK_MONOTONIC, &until)) == 0;
  // A step that has begun cannot be taken back.
  for (State seen = State::kPosted; !state_.compare_exchange_strong(seen, State::kEmpty);
       seen = State::kPosted) {
    if (seen == State::kEmpty) return in_time || TEMP_FAILURE_RETRY(sem_wait(&finished_)) == 0;
    std::this_thread::yield();
  }
  return false;
}

void ErrandBox::TakeStep() {
  State seen = State::kPosted;
  if (!state_.compare_exchange_strong(seen, State::kRunning)) return;
  const bool more = (*step_)();
  state_ = more ? State::kPosted : State::kEmpty;
  if (!more) sem_post(&finished_);
}

}  // namespace vrnic::daemon
