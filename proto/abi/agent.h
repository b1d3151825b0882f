// The agent socket: how libvrnic-preload.so hands a program's system calls on RDMA files to
// vrnic-agent. It is a Unix SOCK_SEQPACKET socket on which each AgentRequest gets one AgentReply.
//
// The library knows no command and no vendor, and the agent remembers nothing. So a request holds
// all that the agent needs, and a reply is a list of things for the library to do. A command that
// names memory or another descriptor is sent twice: the first reply says what to prepare, and the
// second request has the result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "proto/abi/doorbell.h"

namespace vrnic::abi {

inline constexpr uint32_t kAgentVersion = 3;

// A vector that can be sent as it is.
template <typename T, size_t kCapacity>
class FixedList {
 public:
  bool Add(const T& item) {
    if (count_ >= kCapacity) return false;
    items_[count_++] = item;
    return true;
  }
  size_t size() const { return count_ < kCapacity ? count_ : kCapacity; }
  bool empty() const { return count_ == 0; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size(); }

 private:
  uint64_t count_ = 0;
  T items_[kCapacity] = {};
};

// Runs of bytes, each with an address in the program. They end a message, and only the part in use
// is sent.
class Pieces {
 public:
  static constexpr size_t kCapacity = 48 * 1024;

  struct Piece {
    uint64_t address;
    std::span<const std::byte> bytes;
  };

  // Makes room for a piece, which the caller fills. Null if there is none.
  std::byte* Add(uint64_t address, size_t size) {
    if (size > kCapacity || used_ + sizeof(Header) + size > kCapacity) return nullptr;
    const Header header{address, size};
    std::byte* at = bytes_ + used_;
    memcpy(at, &header, sizeof header);
    used_ += sizeof header + size;
    return at + sizeof header;
  }
  void RemoveLast(size_t size) { used_ -= sizeof(Header) + size; }
  void Clear() { used_ = 0; }

  // Reads the piece at `cursor`, which starts as 0, and advances it. False after the last.
  bool Next(size_t& cursor, Piece& piece) const {
    Header header;
    if (used_ > kCapacity || cursor + sizeof header > used_) return false;
    memcpy(&header, bytes_ + cursor, sizeof header);
    cursor += sizeof header;
    if (header.size > used_ - cursor) return false;
    piece = {header.address, {bytes_ + cursor, header.size}};
    cursor += header.size;
    return true;
  }

  size_t unused() const { return used_ < kCapacity ? kCapacity - used_ : 0; }

 private:
  struct Header {
    uint64_t address;
    uint64_t size;
  };

  uint64_t used_ = 0;
  std::byte bytes_[kCapacity] = {};
};

enum class FileKind : uint32_t {
  kNone,
  kVerbs,              // /dev/infiniband/uverbsN.
  kCompletionChannel,  // The daemon's socket. Only its closing concerns the agent.
  kNetlink,            // A NETLINK_RDMA socket.
  kCm,                 // /dev/infiniband/rdma_cm: the daemon's socket for an event channel.
};

// What the kernel would keep with an open file. The library keeps it, and reads the first three.
struct FileState {
  FileKind kind = FileKind::kNone;
  uint32_t device_number = 0;  // What fstat gives as st_rdev, or 0 if this is not a device.
  uint32_t clock_bits = 0;     // Of the device's clock, if it has one.
  uint32_t device_index = 0;
  uint32_t driver = 0;  // An rdma_driver_id.
  uint32_t provider_flags = 0;
  uint32_t has_context = 0;
  uint32_t context = 0;
  uint32_t handle = 0;  // Of the object that the file stands for.
};

// An object for which the library holds memory.
struct ObjectId {
  enum Kind : uint32_t { kNone, kMr, kCq, kSrq, kQp };
  Kind kind = kNone;
  uint32_t handle = 0;

  bool operator==(const ObjectId&) const = default;
};

// A device's file has registers before this offset.
inline constexpr uint64_t kFirstRingInFile = 1 << 20;

// Memory that a command gives to the device.
struct MemoryNeed {
  enum Flag : uint32_t {
    kRing = 1 << 0,        // It must become one run of a segment. Otherwise moving it is optional.
    kWritable = 1 << 1,    // The device will write it.
    kSameRange = 1 << 2,   // Take the range from what the object already holds in this role.
    kSameAccess = 1 << 3,  // Likewise kWritable.
    // With these the library chooses the address, and gives it in the role's only extent.
    kInFile = 1 << 4,        // Room in the device's file, where addresses are offsets.
    kInLibrary = 1 << 5,     // A word of the library's own.
    kInDescriptor = 1 << 6,  // A mapping of `named_fd`. The need's address is an offset in it.
    // It need not be mapped, and is never moved. kSameAccess keeps this too.
    kOnDemand = 1 << 7,
  };
  static constexpr uint32_t kRoles = 3;

  uint64_t address = 0;
  uint64_t length = 0;
  uint32_t flags = 0;
  uint32_t role = 0;  // Below kRoles. An object holds one range in each role.
};

// Whole pages of a MemoryNeed that lie in a segment, or all of one that the library has placed.
struct MemoryExtent {
  uint64_t address = 0;
  uint64_t length = 0;
  uint64_t offset = 0;
  uint32_t segment = 0;
  uint32_t role = 0;
};

enum class AgentVerb : uint32_t {
  kSyncTree = 1,  // Brings the namespace's /sys and /dev up to date. `text` of the reply has them.
  kOpen,          // Opens /dev/infiniband/`name`. The reply has `file`, and a descriptor or ticket.
  kWrite,         // write(file, address, length).
  kIoctl,         // ioctl(file, RDMA_VERBS_IOCTL, address).
  kClose,         // The file's last descriptor is being closed.
  kResolve,       // `address` has an ibv_ah_attr, for `file`. The reply's one piece is the MAC.
};

struct AgentCall {
  uint32_t version = kAgentVersion;
  AgentVerb verb{};
  uint64_t number = 0;  // Rises with each request, but not when one is repeated to a new agent.
  char token[40] = {};
  char name[32] = {};
  FileState file;
  uint64_t address = 0;
  uint64_t length = 0;

  // The second time round:
  uint32_t prepared = 0;
  FileState named_file;    // Of kind kNone if `named_fd` is no RDMA file.
  uint32_t lent_file = 0;  // The daemon's ticket for `lend_fd`.
  FixedList<MemoryExtent, 64> extents;
};

struct AgentRequest {
  AgentCall call;
  Pieces memory;  // What the kernel might read. What could not be read is left out.
};

// A descriptor for the program, to be claimed from the daemon.
struct NewDescriptor {
  uint32_t ticket = 0;
  uint64_t address = 0;  // Where its number goes, as 32 bits.
  FileState file;        // Of kind kNone if the library need not follow it.
};

// A queue whose libibverbs object should ring the doorbell.
struct NewQueue {
  enum Kind : uint32_t {
    kPlain,
    kExtended,       // The provider's object is an ibv_cq_ex or ibv_qp_ex.
    kExtendedLater,  // The same, but it fills in their functions only after the command.
  };

  uint64_t object = 0;  // The command's user_handle: the ibv_cq, ibv_qp or ibv_srq of libibverbs.
  Kind kind = kPlain;
  // If not 0, a word in which the wrappers must leave what the provider tells only to a register:
  // a CQ's ArmRecord, or how many receives an SRQ has been given.
  uint64_t record = 0;
};

// If `advice` is not 0, the reply's pieces are not stored. Each has the 32-bit length of a range
// whose pages the library is to fault in.
struct Prefetch {
  int32_t advice = 0;  // For madvise.
  uint32_t must_succeed = 0;
};

struct AgentAnswer {
  int32_t error = 0;    // An errno, or 0.
  char text[256] = {};  // NUL-terminated. With an error, the reason.
  FileState file;       // What the file's state is from now on.
  ObjectId object;      // What the command made, changed or destroyed.

  // Not 0: meet `needs`, look up `named_fd`, lend `lend_fd` to the daemon, add the wanted bytes,
  // and send the command again.
  uint32_t prepare = 0;
  int32_t named_fd = -1;
  int32_t lend_fd = -1;
  uint64_t wanted_address = 0;
  uint64_t wanted_length = 0;
  FixedList<MemoryNeed, MemoryNeed::kRoles> needs;

  // Otherwise, `object` now holds the memory that was prepared, and:
  uint32_t destroyed = 0;  // `object` has gone, so release its memory.
  FixedList<NewDescriptor, 1> descriptors;
  FixedList<uint32_t, 2 + kMaxPinnedWorkers> doorbell_tickets;  // The page, then the eventfds.
  NewQueue queue;
  Prefetch prefetch;
  FixedList<ObjectId, 2> used_queues;  // The provider must have finished making these.
};

struct AgentReply {
  AgentAnswer answer;
  // Bytes to store in the program, once any needs are met. On a socket, datagrams for it to read.
  Pieces output;
};

inline size_t BytesToSend(const AgentRequest& request) {
  return sizeof request - request.memory.unused();
}
inline size_t BytesToSend(const AgentReply& reply) { return sizeof reply - reply.output.unused(); }

}  // namespace vrnic::abi
