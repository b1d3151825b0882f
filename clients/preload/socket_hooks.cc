// NETLINK_RDMA sockets. The program gets one end of a Unix socket pair. What it sends goes to the
// agent, and the answers are put into the other end, so that poll and recv need no help.
#include <linux/netlink.h>
#include <sys/socket.h>

#include <cstring>

#include "clients/preload/descriptors.h"
#include "clients/preload/files.h"
#include "clients/preload/hook.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

bool IsNetlink(int fd) {
  if (!MayBeFile(fd)) return false;
  const Section section;
  const File* file = FindFile(fd);
  return file != nullptr && file->state.kind == abi::FileKind::kNetlink;
}

ssize_t SendToAgent(int fd, std::span<const iovec> parts) {
  return AsSystemCall([&]() -> ssize_t {
    File* file = FileAt(fd);
    return file != nullptr ? WriteCommand(*file, parts) : -EBADF;
  });
}

ssize_t SendToAgent(int fd, const void* bytes, size_t size) {
  const iovec whole{const_cast<void*>(bytes), size};
  return SendToAgent(fd, {&whole, 1});
}

// Port 0 is the kernel.
void GiveNetlinkAddress(uint32_t port, void* address, socklen_t room, socklen_t* size) {
  if (address == nullptr) return;
  const sockaddr_nl netlink{.nl_family = AF_NETLINK, .nl_pid = port};
  memcpy(address, &netlink, std::min<size_t>(room, sizeof netlink));
  *size = sizeof netlink;
}

}  // namespace

VRNIC_HOOK(int, socket, (int family, int type, int protocol)) {
  if (family != AF_NETLINK || protocol != NETLINK_RDMA) return next_socket(family, type, protocol);
  return AsSystemCall([&] { return OpenNetlink(type); });
}

VRNIC_HOOK(int, bind, (int fd, const sockaddr* address, socklen_t size)) {
  return IsNetlink(fd) ? 0 : next_bind(fd, address, size);
}

VRNIC_HOOK(int, getsockname, (int fd, sockaddr* address, socklen_t* size)) {
  if (!IsNetlink(fd)) return next_getsockname(fd, address, size);
  GiveNetlinkAddress(getpid(), address, *size, size);
  return 0;
}

VRNIC_HOOK(ssize_t, send, (int fd, const void* bytes, size_t size, int flags)) {
  return IsNetlink(fd) ? SendToAgent(fd, bytes, size) : next_send(fd, bytes, size, flags);
}

VRNIC_HOOK(ssize_t, sendto,
           (int fd, const void* bytes, size_t size, int flags, const sockaddr* to,
            socklen_t to_size)) {
  if (IsNetlink(fd)) return SendToAgent(fd, bytes, size);
  return next_sendto(fd, bytes, size, flags, to, to_size);
}

VRNIC_HOOK(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  if (IsNetlink(fd)) return SendToAgent(fd, {message->msg_iov, message->msg_iovlen});
  return next_sendmsg(fd, message, flags);
}

VRNIC_HOOK(ssize_t, recvfrom,
           (int fd, void* bytes, size_t size, int flags, sockaddr* from, socklen_t* from_size)) {
  if (from == nullptr || !IsNetlink(fd)) {
    return next_recvfrom(fd, bytes, size, flags, from, from_size);
  }
  const ssize_t received = next_recvfrom(fd, bytes, size, flags, nullptr, nullptr);
  if (received >= 0) GiveNetlinkAddress(0, from, *from_size, from_size);
  return received;
}

VRNIC_HOOK(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  if (!IsNetlink(fd)) return next_recvmsg(fd, message, flags);
  const socklen_t room = message->msg_namelen;
  const ssize_t received = next_recvmsg(fd, message, flags);
  if (received >= 0) GiveNetlinkAddress(0, message->msg_name, room, &message->msg_namelen);
  return received;
}

}  // namespace vrnic::preload
