#pragma once

#include <cstdint>
#include <utility>

#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// A file that a client has shown to the daemon.
struct LentFile {
  using Inode = std::pair<uint64_t, uint64_t>;  // The file system, and the number in it.

  Inode inode;
  ipc::UniqueFd pin;  // O_PATH. While it is open, no other file can have the inode.
};

}  // namespace vrnic::daemon
