// A pipe from which a client reads events: a completion channel, or a context's async events.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "absl/status/statusor.h"
#include "proto/abi/verbs.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

template <typename Event>
class EventQueue {
 public:
  // Sets `reader` to the client's end.
  static absl::StatusOr<EventQueue> Create(ipc::UniqueFd& reader);

  // Never blocks. Returns false, and loses the event, if the client has left a megabyte unread.
  bool Post(const void* source, const Event& event);

  // Takes back the unread events of a source that is being destroyed, and returns their number.
  // libibverbs would follow their cookies into freed memory.
  uint32_t Withdraw(const void* source);

 private:
  struct Entry {
    const void* source;
    Event event;
  };

  bool Write(const Event& event) const;
  void KeepLast(size_t bytes);

  ipc::UniqueFd pipe_;
  std::deque<Entry> recent_;  // Ends with what is in the pipe.
};

extern template class EventQueue<AsyncEvent>;
extern template class EventQueue<CompletionEvent>;

}  // namespace vrnic::daemon
