#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {

Task::~Task() {
  if (ready_) scheduler_.Unlink(*this);
  scheduler_.timers_.erase({deadline_, this});
}

void Task::WakeBy(Instant deadline) {
  // A timer is only ever brought forward, so the deadline that moves with each message is free.
  if (deadline >= deadline_) return;
  scheduler_.timers_.erase({deadline_, this});
  deadline_ = deadline;
  scheduler_.timers_.insert({deadline_, this});
}

void Scheduler::FireTimers() {
  while (next_deadline() <= now_) {
    Task& task = *timers_.begin()->second;
    timers_.erase(timers_.begin());
    task.deadline_ = kNever;
    task.Wake();
  }
}

void Scheduler::RunNext() {
  Task& task = *first_;
  Unlink(task);
  task.Run();
}

void Scheduler::Unlink(Task& task) {
  (task.previous_ != nullptr ? task.previous_->next_ : first_) = task.next_;
  (task.next_ != nullptr ? task.next_->previous_ : last_) = task.previous_;
  task.ready_ = false;
  --ready_;
}

}  // namespace vrnic::daemon
