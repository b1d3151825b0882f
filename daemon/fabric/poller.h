#pragma once

#include "absl/status/status.h"
#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {

// Tells a shard's tasks about their sockets. Both calls need the shard held.
class Poller {
 public:
  enum class Interest : uint8_t { kInput, kInputAndRoom };

  // Wakes `task` on each change for the better. So a task that stops short of EAGAIN wakes itself.
  virtual absl::Status Watch(int socket, Interest interest, Task& task) = 0;
  // It must come before the socket is closed, since a client may hold a copy.
  virtual void Ignore(int socket) = 0;

 protected:
  ~Poller() = default;
};

}  // namespace vrnic::daemon
