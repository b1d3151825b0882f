#pragma once

#include <sys/socket.h>

#include <string>

#include "absl/status/statusor.h"
#include "daemon/control/settings.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Makes a folder if need be, for its owner alone, and locks it. EBUSY if another daemon has it;
// the error then suggests `flag`.
absl::StatusOr<ipc::UniqueFd> LockFolder(const std::string& path, const char* flag);

// The folder with the daemon's sockets. A lock on it, and not the sockets, says that it is in use,
// so what a dead daemon left there is no obstacle.
class RuntimeFolder {
 public:
  // Makes it if need be. EBUSY if another daemon has it.
  static absl::StatusOr<RuntimeFolder> Take(const std::string& path, const SocketSettings& access);

  RuntimeFolder(RuntimeFolder&&) = default;
  ~RuntimeFolder();

  // A listening socket, open to those whom the settings name.
  absl::StatusOr<ipc::UniqueFd> Listen(const char* name, int type = SOCK_SEQPACKET) const;

  const std::string& path() const { return path_; }

 private:
  RuntimeFolder() = default;
  absl::Status Share() const;
  void RemoveSockets() const;

  std::string path_;
  SocketSettings access_;
  ipc::UniqueFd lock_;
};

}  // namespace vrnic::daemon
