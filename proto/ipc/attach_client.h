// The client's end of the attach socket. Needs only libc.
#pragma once

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

#include "proto/abi/attach.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/unix_socket.h"

namespace vrnic::ipc {

// How long a client waits for the daemon before it gives up with an error.
inline constexpr int kPatienceSeconds = 30;

// One request and its reply. If the daemon has gone or stays silent, the reply's error is EIO.
// `body` fits an AttachMessage.
inline abi::AttachReply AttachCall(int socket, const abi::AttachRequest& request,
                                   std::span<const int> passed = {},
                                   std::span<UniqueFd> received = {},
                                   std::span<const std::byte> body = {}) {
  abi::AttachMessage message;
  message.request = request;
  if (!body.empty()) memcpy(message.body, body.data(), body.size());
  abi::AttachReply reply;
  if (!SendMessage(socket, &message, sizeof request + body.size(), passed) ||
      ReceiveMessage(socket, &reply, sizeof reply, received) != sizeof reply) {
    reply = {.error = EIO};
    snprintf(reply.message, sizeof reply.message, "vrnicd does not answer");
  }
  return reply;
}

// Introduces this process. `memory` is its /proc/self/mem, or -1.
inline abi::AttachReply SayHello(int socket, int memory) {
  const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
  const UniqueFd network(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
  const UniqueFd routes(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  const UniqueFd ipv4(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const UniqueFd ipv6(::socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const UniqueFd mappings(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  const int offered[] = {memory,     process.get(), network.get(), routes.get(),
                         ipv4.get(), ipv6.get(),    mappings.get()};

  abi::AttachRequest request{.verb = abi::AttachVerb::kHello,
                             .pid = static_cast<uint32_t>(getpid())};
  snprintf(request.name, sizeof request.name, "%s", program_invocation_short_name);
  if (char* runs = getenv(abi::kRunVariable)) {
    for (uint64_t& run : request.runs) run = strtoull(runs, &runs, 10);
  }
  int passed[std::size(offered)];
  size_t count = 0;
  for (size_t role = 0; role < std::size(offered); ++role) {
    if (offered[role] < 0) continue;
    request.argument |= 1U << role;
    passed[count++] = offered[role];
  }
  return AttachCall(socket, request, {passed, count});
}

// For a daemon outside this network namespace, which cannot open iWARP's sockets there.
inline abi::AttachReply LendTcpSockets(int socket) {
  const UniqueFd ipv4(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const UniqueFd ipv6(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int passed[] = {ipv4.get(), ipv6.get()};
  const size_t count = !ipv4.valid() ? 0 : ipv6.valid() ? 2 : 1;
  return AttachCall(socket, {.verb = abi::AttachVerb::kLendSockets}, {passed, count});
}

// A sparse memfd whose size can never change, as kShareSegment wants it.
inline UniqueFd CreateSealedMemory(const char* name, uint64_t bytes) {
  UniqueFd memory(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory.valid() || ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return {};
  }
  return memory;
}

}  // namespace vrnic::ipc
