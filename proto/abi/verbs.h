// The vocabulary of verbs, shared by the daemon, the native ring and libvrnic.
// Every value equals the one that Linux and libibverbs give the same thing.
#pragma once

#include <cstdint>

namespace vrnic {

enum class QpType : uint8_t {
  kRc = 2,
  kUc = 3,
  kUd = 4,
  kRawPacket = 8,
  kXrcSend = 9,
  kXrcReceive = 10,
  // A DC initiator and a DC target. To Linux both are the driver's own type.
  kDci = 11,
  kDct = 12,
  // A receive queue for frames, which an indirection table names. To Linux it is no QP.
  kWorkQueue = 13,
};

constexpr bool IsXrc(QpType type) {
  return type == QpType::kXrcSend || type == QpType::kXrcReceive;
}
constexpr bool IsDc(QpType type) { return type == QpType::kDci || type == QpType::kDct; }
constexpr bool IsReliable(QpType type) { return type == QpType::kRc || IsXrc(type) || IsDc(type); }
// It has one peer, from RTR on.
constexpr bool IsConnected(QpType type) {
  return type == QpType::kRc || type == QpType::kUc || IsXrc(type);
}
// The type that it can talk to.
constexpr QpType PeerTypeOf(QpType type) {
  if (IsXrc(type)) return type == QpType::kXrcSend ? QpType::kXrcReceive : QpType::kXrcSend;
  if (IsDc(type)) return type == QpType::kDci ? QpType::kDct : QpType::kDci;
  return type;
}

enum class QpState : uint8_t { kReset, kInit, kRtr, kRts, kSqd, kSqError, kError };

// How a QP slows down when the network is full. The first two are for RoCEv2, and the others name
// a TCP algorithm for iWARP. Linux has no counterpart.
enum class Congestion : uint8_t {
  kDcqcn,   // A window that shrinks on loss, and a rate that is cut when packets are marked.
  kWindow,  // The window alone.
  kCubic,
  kReno,
};

// What a memory region, a memory window or a QP lets be done. Local reading is always allowed.
enum class Access : uint32_t {
  kNone = 0,
  kLocalWrite = 1 << 0,
  kRemoteWrite = 1 << 1,
  kRemoteRead = 1 << 2,
  kRemoteAtomic = 1 << 3,
  kBindWindow = 1 << 4,
  kZeroBased = 1 << 5,
  kOnDemand = 1 << 6,   // The region has whatever is mapped at its addresses when they are used.
  kShielded = 1 << 16,  // No peer may invalidate the key. Has no counterpart in Linux.
};

constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}
constexpr Access operator&(Access a, Access b) {
  return static_cast<Access>(static_cast<uint32_t>(a) & static_cast<uint32_t>(b));
}
constexpr bool Includes(Access granted, Access wanted) { return (granted & wanted) == wanted; }

// What a send work request asks for.
enum class Opcode : uint8_t {
  kWrite = 0,
  kWriteWithImmediate = 1,
  kSend = 2,
  kSendWithImmediate = 3,
  kRead = 4,
  kCompareSwap = 5,
  kFetchAdd = 6,
  kLocalInvalidate = 7,
  kBindWindow = 8,
  kSendWithInvalidate = 9,
  kSendSegmented = 10,  // TCP segmentation offload.
  kMaskedCompareSwap = 12,
  kMaskedFetchAdd = 13,
  kRegister = 32,  // Fast registration, which Linux keeps for kernel callers.
  kNop = 128,      // Has no counterpart in libibverbs.
  // Nor have the cross-channel requests.
  kWait = 129,
  kEnableSends = 130,
  kEnableReceives = 131,
  // These are of indirect keys, and have none either.
  kConfigureKey = 140,
  kResetSignature = 141,
  kSendFrames = 150,  // Several Ethernet frames in one request. Nor has this.
};

// What a SEND or a WRITE can make of its bytes, which are then operands in host byte order. Linux
// has no counterpart.
enum class Calc : uint8_t {
  kNone,
  kAdd,
  kAnd,
  kOr,
  kXor,
  kAddDouble,
  kMaxWithLocation,  // An operand is an unsigned value and then its location, of 64 bits each.
};

inline constexpr uint32_t kMostCalcBytes = 512;

// Also the length of the message.
constexpr uint32_t OperandBytes(Calc calc) { return calc == Calc::kMaxWithLocation ? 16 : 8; }

constexpr bool IsMaskedAtomic(Opcode opcode) {
  return opcode == Opcode::kMaskedCompareSwap || opcode == Opcode::kMaskedFetchAdd;
}

constexpr bool IsCrossChannel(Opcode opcode) {
  return opcode >= Opcode::kWait && opcode <= Opcode::kEnableReceives;
}

// How a work request ended.
enum class Status : uint8_t {
  kSuccess = 0,
  kLocalLengthError = 1,
  kLocalQpOperationError = 2,
  kLocalProtectionError = 4,
  kFlushed = 5,
  kBindError = 6,
  kBadResponse = 7,
  kLocalAccessError = 8,
  kRemoteInvalidRequest = 9,
  kRemoteAccessError = 10,
  kRemoteOperationError = 11,
  kRetryExceeded = 12,
  kRnrRetryExceeded = 13,
  kRemoteAborted = 16,
  kGeneralError = 21,
};

enum class EventType : uint32_t {
  kCqError = 0,
  kQpFatal = 1,
  kQpRequestError = 2,
  kQpAccessError = 3,
  kCommunicationEstablished = 4,
  kSendQueueDrained = 5,
  kPathMigrated = 6,
  kPathMigrationError = 7,
  kDeviceFatal = 8,
  kPortActive = 9,
  kPortError = 10,
  kSrqError = 14,
  kSrqLimitReached = 15,
  kLastWqeReached = 16,
  kGidChange = 18,
  kWorkQueueFatal = 19,
  // Linux only logs these, so they reach libvrnic alone. They are of the device.
  kDoorbellOverflow = 128,
  kEventQueueOverflow = 129,  // Events after this one were lost.
};

// One read from a completion channel. Laid out as Linux's ib_uverbs_comp_event_desc.
struct CompletionEvent {
  uint64_t cookie;  // As given when the CQ was created.
};

// One read from a context's event descriptor. Laid out as Linux's ib_uverbs_async_event_desc.
struct AsyncEvent {
  uint64_t element;  // The cookie of the CQ, QP or SRQ; or the port number; or 0 for the device.
  EventType type;
  uint32_t reserved;
};

// The size of a page in a page list, and in the limits that count pages.
inline constexpr uint64_t kPageBytes = 4096;

// `length` is not 0.
constexpr uint64_t PagesSpanned(uint64_t address, uint64_t length) {
  return (length - 1) / kPageBytes +
         (address % kPageBytes + (length - 1) % kPageBytes) / kPageBytes + 1;
}

// Through how many indirect keys an access may lead.
inline constexpr uint32_t kMaxKeyIndirection = 4;

// A UD receive buffer starts with this much room for the packet's network header.
inline constexpr uint32_t kGrhBytes = 40;

}  // namespace vrnic
