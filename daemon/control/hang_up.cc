#include "daemon/control/hang_up.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {
namespace {

// Unlike most calls on a descriptor that a client passed, this cannot block.
bool HasSocketOption(int fd, int option, int wanted) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

bool IsConnection(int fd) {
  return HasSocketOption(fd, SO_TYPE, SOCK_STREAM) && HasSocketOption(fd, SO_ACCEPTCONN, 0);
}

}  // namespace

std::string LocalEndOf(int socket) {
  union {
    sockaddr_storage storage;
    sockaddr any;
    sockaddr_un local;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } name{};
  socklen_t size = sizeof name;
  if (getsockname(socket, &name.any, &size) != 0) return "";
  if (name.any.sa_family == AF_UNIX) return name.local.sun_path;
  return std::to_string(
      ntohs(name.any.sa_family == AF_INET ? name.v4.sin_port : name.v6.sin6_port));
}

void HangUpAt(std::string_view local_end) {
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unlisted)) {
    int fd = -1;
    if (!absl::SimpleAtoi(entry.path().filename().string(), &fd) || !IsConnection(fd)) continue;
    // Its owner may close it at any moment, and the number then goes to another.
    const ipc::UniqueFd held(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (IsConnection(held.get()) && LocalEndOf(held.get()) == local_end) {
      shutdown(held.get(), SHUT_RDWR);
    }
  }
}

}  // namespace vrnic::daemon
