// A descriptor from which a client reads events: a completion channel, or a context's async events.
#pragma once

#include <cstdint>
#include <deque>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/verbs/scheduler.h"
#include "proto/abi/verbs.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// A socket pair, and not a pipe: a reader can sleep holding a pipe's lock, and so stop its writer.
struct EventSockets {
  // Sets `for_client` to another descriptor of the reading end.
  static absl::StatusOr<EventSockets> Create(ipc::UniqueFd& for_client);

  ipc::UniqueFd writer;
  ipc::UniqueFd reader;
};

// Runs a function that a client can block, letting go of the shard meanwhile.
using Aside = absl::FunctionRef<void(absl::FunctionRef<void()>)>;

template <typename Event>
class EventQueue : private Task {
 public:
  EventQueue(Scheduler& scheduler, EventSockets sockets)
      : Task(scheduler), sockets_(std::move(sockets)) {}

  // Never blocks. Returns false, and loses the event, if the client has left too many unread.
  bool Post(const Event& event);
  // After Post has failed: the event that says so.
  void PostBeyondLimit(const Event& event) { unsent_.push_back(event); }

  // Takes back the unread events of an object that is being destroyed, and returns their number.
  // libibverbs would follow their cookies into freed memory.
  uint32_t Withdraw(uint64_t cookie, Aside aside);

  // While the writing end is open, a reader sleeps and sees no end of file.
  ipc::UniqueFd TakeWriter() { return std::move(sockets_.writer); }

 private:
  // Sends what the socket has room for.
  void Run() override;

  EventSockets sockets_;
  std::deque<Event> unsent_;
  bool withdrawing_ = false;
  Duration pause_{};
};

extern template class EventQueue<AsyncEvent>;
extern template class EventQueue<CompletionEvent>;

}  // namespace vrnic::daemon
