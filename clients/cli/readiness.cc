#include "clients/cli/readiness.h"

#include <thread>

#include "clients/cli/connection.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attachment.h"
#include "proto/ipc/status.h"
#include "proto/ipc/unix_socket.h"

namespace vrnic::cli {
namespace {

absl::Status AskOnce() {
  if (RemoteServer().empty()) {
    VRNIC_ASSIGN_OR_RETURN(const std::string folder, ipc::DefaultRuntimeDir());
    if (!ipc::Connect(folder.c_str(), abi::kAttachSocket, /*patience_seconds=*/1).valid()) {
      return ipc::NoDaemonIn(folder, errno == ENOENT ? ECONNREFUSED : errno);
    }
  }
  // The kernel takes connections for a daemon that is stopped or stuck, too.
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, ConnectAdmin());
  return admin.GetServer().status();
}

}  // namespace

absl::Status CheckReady(std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (true) {
    absl::Status status = AskOnce();
    if (status.ok() || std::chrono::steady_clock::now() >= deadline) return status;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace vrnic::cli
