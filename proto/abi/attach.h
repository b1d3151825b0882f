// The attach socket carries what gRPC cannot: credentials and descriptors. It is a Unix
// SOCK_SEQPACKET socket on which each AttachRequest gets one AttachReply.
//
// A connection is a client. The client ends, and all it owns is freed, when the connection closes
// or the process named by its pidfd exits. The daemon never speaks unasked, so a readable socket
// means that the daemon has gone.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "proto/abi/notes.h"

namespace vrnic::abi {

inline constexpr uint32_t kAttachVersion = 1;

enum class AttachVerb : uint32_t {
  // Comes first, once. `argument` says which HelloDescriptors come with it, lowest bit first.
  // The reply has the token, the client's id in `result`, and its network namespace's id.
  kHello = 1,
  // Shares a memfd, sealed with F_SEAL_SHRINK, F_SEAL_GROW and F_SEAL_SEAL, until it is
  // withdrawn. `result` is the segment id that a SharedRange names. The daemon maps it whole, so a
  // few large sparse segments are better than many small ones.
  kShareSegment = 2,
  // Collects the descriptor whose ticket, from a gRPC response, is in `argument`.
  kClaim = 3,
  // Takes back the segment whose id is in `argument`. EBUSY while anything lies in it.
  kWithdrawSegment = 4,
  // Passes fresh TCP sockets, one for each IP version that the client's network namespace has.
  // A Listen or a Connect that has failed with ENOTSOCK can then be made again, and takes one.
  kLendSockets = 5,
  // The body has notes (proto/abi/notes.h) about the context whose id is in `argument`.
  kNotes = 6,
  // The body says why a verb was refused with the errno in `argument`.
  kRefusal = 7,
  // Passes an open file. `result` is the ticket by which one gRPC call can name it.
  kLendFile = 8,
};

enum HelloDescriptor : uint32_t {
  kHelloMemory = 1 << 0,     // /proc/self/mem, O_RDWR. Without it only shared pages register.
  kHelloProcess = 1 << 1,    // A pidfd of the client.
  kHelloNamespace = 1 << 2,  // /proc/thread-self/ns/net. Without it, the daemon's is assumed.
  kHelloRoutes = 1 << 3,     // A NETLINK_ROUTE socket there, for the daemon to list addresses.
  // Fresh UDP sockets there. With `wire` on, those of a namespace's first client carry its RoCEv2.
  kHelloUdpIpv4 = 1 << 4,
  kHelloUdpIpv6 = 1 << 5,
  kHelloMappings = 1 << 6,  // /proc/self/maps. On-demand paging needs it, and kHelloMemory.
};

inline constexpr size_t kMaxSegments = 64;                      // Per client.
inline constexpr uint64_t kMaxSharedBytes = uint64_t{1} << 38;  // Per client, over all segments.

// The first numbers of VRNIC_RUN, and then zeros.
using Runs = std::array<uint64_t, 4>;

struct AttachRequest {
  uint32_t version = kAttachVersion;
  AttachVerb verb{};
  uint32_t argument = 0;
  uint32_t pid = 0;    // kHello: as the client sees it. Shown to people, and never trusted.
  char name[32] = {};  // kHello: the program's name. Likewise.
  Runs runs{};         // kHello.
};

constexpr bool HasBody(AttachVerb verb) {
  return verb == AttachVerb::kNotes || verb == AttachVerb::kRefusal;
}

// Only as much of the body is sent as is used.
struct AttachMessage {
  AttachRequest request;
  std::byte body[kMostNotes * sizeof(Note)];
};

struct AttachReply {
  int32_t error = 0;  // An errno, or 0.
  uint32_t result = 0;
  uint64_t namespace_id = 0;
  uint64_t checked = 0;  // kHello: not 0 if the client is to send notes of all its posts and polls.
  char token[40] = {};   // NUL-terminated. Sent with every gRPC call of this client.
  char message[200] = {};  // NUL-terminated. Says what went wrong.
};

}  // namespace vrnic::abi
