#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// The folder with the daemon's sockets. A lock on it, and not the sockets, says that it is in use,
// so what a dead daemon left there is no obstacle.
class RuntimeFolder {
 public:
  // Makes it if need be. EBUSY if another daemon has it.
  static absl::StatusOr<RuntimeFolder> Take(const std::string& path);

  RuntimeFolder(RuntimeFolder&&) = default;
  ~RuntimeFolder();

  // A listening SOCK_SEQPACKET socket.
  absl::StatusOr<ipc::UniqueFd> Listen(const char* name) const;

  const std::string& path() const { return path_; }

 private:
  RuntimeFolder() = default;
  void RemoveSockets() const;

  std::string path_;
  ipc::UniqueFd lock_;
};

}  // namespace vrnic::daemon
