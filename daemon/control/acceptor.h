#pragma once

#include <sys/types.h>

#include <functional>
#include <thread>

#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Takes the connections of a listening Unix socket, on a thread of its own, while it exists.
class Acceptor {
 public:
  // The user is the one that the kernel saw connect.
  using Handler = std::function<void(ipc::UniqueFd connection, uid_t user)>;

  // `flags` are for accept4.
  Acceptor(ipc::UniqueFd listener, int flags, Handler handler);
  ~Acceptor();

 private:
  void Run(int flags, const Handler& handler);

  ipc::UniqueFd listener_;
  ipc::UniqueFd stop_;
  std::thread thread_;
};

}  // namespace vrnic::daemon
