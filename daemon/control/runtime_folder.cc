#include "daemon/control/runtime_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "proto/abi/runtime_dir.h"
#include "proto/ipc/status.h"
#include "proto/ipc/unix_socket.h"

namespace vrnic::daemon {

absl::StatusOr<RuntimeFolder> RuntimeFolder::Take(const std::string& path) {
  RuntimeFolder folder;
  std::error_code error;
  folder.path_ = std::filesystem::absolute(path, error);
  if (sockaddr_un unused;
      !ipc::MakeSocketAddress(folder.path_.c_str(), abi::kControlSocket, unused)) {
    return Error(ENAMETOOLONG, "%s is too long a name for a folder of Unix sockets", folder.path_);
  }
  if (std::filesystem::create_directories(folder.path_, error)) {
    std::filesystem::permissions(folder.path_, std::filesystem::perms::owner_all, error);
  }
  if (error) return Error(error.value(), "cannot make %s: %s", folder.path_, error.message());

  ipc::UniqueFd lock(open(folder.path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid()) return SystemError("cannot open " + folder.path_);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return SystemError("cannot lock " + folder.path_);
    return Error(EBUSY, "another vrnicd is running in %s; stop it, or choose another --runtime-dir",
                 folder.path_);
  }
  folder.lock_ = std::move(lock);
  folder.RemoveSockets();
  return folder;
}

RuntimeFolder::~RuntimeFolder() {
  if (lock_.valid()) RemoveSockets();
}

absl::StatusOr<ipc::UniqueFd> RuntimeFolder::Listen(const char* name) const {
  sockaddr_un address;
  ipc::UniqueFd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!ipc::MakeSocketAddress(path_.c_str(), name, address) ||
      bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on " + path_ + "/" + name);
  }
  return listener;
}

void RuntimeFolder::RemoveSockets() const {
  for (const char* name : {abi::kAttachSocket, abi::kAgentSocket, abi::kControlSocket}) {
    unlinkat(lock_.get(), name, 0);
  }
}

}  // namespace vrnic::daemon
