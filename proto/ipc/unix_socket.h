// Messages with descriptors over Unix SOCK_SEQPACKET sockets. Needs only libc.
// Each call reports failure as a system call does, through errno, and resumes after a signal.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>

#include "proto/ipc/unique_fd.h"

namespace vrnic::ipc {

inline constexpr size_t kMaxPassedFds = 8;

inline bool MakeSocketAddress(const char* folder, const char* name, sockaddr_un& address) {
  address = {.sun_family = AF_UNIX};
  const int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder, name);
  if (length < static_cast<int>(sizeof address.sun_path)) return true;
  errno = ENAMETOOLONG;
  return false;
}

// Connecting, and each later send and receive, fails with EAGAIN after `patience_seconds`.
inline UniqueFd Connect(const char* folder, const char* name, int patience_seconds) {
  sockaddr_un address;
  if (!MakeSocketAddress(folder, name, address)) return {};
  UniqueFd connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!connection.valid()) return {};
  const timeval patience{.tv_sec = patience_seconds};
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  if (TEMP_FAILURE_RETRY(
          connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address)) != 0) {
    const int error = errno;
    connection.Reset();
    errno = error;
  }
  return connection;
}

// Sends one message with at most kMaxPassedFds descriptors.
inline bool SendMessage(int socket, const void* bytes, size_t size, std::span<const int> fds = {}) {
  iovec data{const_cast<void*>(bytes), size};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxPassedFds * sizeof(int))] = {};
  if (fds.size() > kMaxPassedFds) {
    errno = EINVAL;
    return false;
  }
  if (!fds.empty()) {
    message.msg_control = control;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

// Receives one message, and fills `fds` from the front; descriptors beyond it are closed.
// Returns the message's whole length, which exceeds `size` if it was cut, or 0 if the peer closed.
inline ssize_t ReceiveMessage(int socket, void* bytes, size_t size, std::span<UniqueFd> fds = {}) {
  iovec data{bytes, size};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxPassedFds * sizeof(int))];
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t length =
      TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC));
  if (length < 0) return length;
  size_t taken = 0;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
      int number;
      memcpy(&number, CMSG_DATA(header) + at, sizeof number);
      UniqueFd passed(number);
      if (taken < fds.size()) fds[taken++] = std::move(passed);
    }
  }
  return length;
}

}  // namespace vrnic::ipc
