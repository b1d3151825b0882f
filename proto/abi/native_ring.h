// The `native` ring format, which libvrnic writes. Fields are in host byte order.
//
// A ring is a power-of-two count of entries of one stride, and a record. Counters are free-running
// and 32 bits wide; an entry's slot is its counter modulo the count. Whoever writes an entry then
// publishes it with a release store. Rings and records start as zeros, and the client zeroes a
// QP's records again after moving it to Reset.
#pragma once

#include <cstdint>

#include "proto/abi/ethernet.h"
#include "proto/abi/verbs.h"

namespace vrnic::abi {

// The record of a send queue, a receive queue or an SRQ.
struct NativeQueueRecord {
  uint32_t posted;
};

struct NativeSge {
  uint64_t address;
  uint32_t length;
  uint32_t key;
};

enum NativeSendFlag : uint8_t {
  kNativeSignalled = 1 << 0,
  kNativeFence = 1 << 1,
  kNativeSolicited = 1 << 2,
  kNativeInline = 1 << 3,
  kNativeCalculates = 1 << 7,  // `compare` holds a Calc.
};

// Where a request of a UD QP or a DC initiator goes. XRC takes only `srq_number`.
struct NativeDestination {
  uint8_t gid[16];
  uint32_t qp_number;
  uint32_t qkey;
  uint32_t flow_label;
  uint8_t source_gid_index;
  uint8_t hop_limit;
  uint8_t traffic_class;
  uint8_t service_level;
  uint16_t lid;  // On InfiniBand. There, a GID of zeros sends no GRH.
  uint8_t port;  // If not 0, it must be the QP's.
  uint8_t reserved;
  uint32_t srq_number;
  uint64_t dc_key;
};

// An entry of the page list of a fast-registration region.
struct NativePage {
  uint64_t address;  // A multiple of kPageBytes.
  uint32_t segment;  // 0 unless the page is shared.
  uint32_t index;    // Among the segment's pages.
};

// Follows the SGEs of a masked atomic, whose length is that of its operands.
struct NativeMasks {
  uint64_t swap_or_add;  // The bits to swap; or those of a sum from which nothing is carried.
  uint64_t compare;
};

// Followed by `count` NativeSges, or with kNativeInline by `count` bytes.
// A cross-channel request has its CQ's or QP's number in `remote_key`, and its count in `compare`.
// kBindWindow has one SGE, which names the region and the range to expose.
// kRegister has one SGE, with the iova and the length. The first byte has the iova's offset in the
// first page of the region's page list, which is read when the request runs.
// kConfigureKey has the entries of an indirect key as its SGEs. If `swap_or_add` is not 0 they are
// a pattern that repeats so often, and the upper half of each length is the entry's stride.
// On a raw packet QP, `remote_address` holds the FrameOffloads.
struct NativeSend {
  uint64_t id;
  Opcode opcode;
  uint8_t flags;
  uint16_t count;
  // The immediate, as it lies in memory at both ends; or the key to invalidate; or the key that a
  // bound window or a registered region is to have.
  uint32_t immediate;
  uint64_t remote_address;
  uint32_t remote_key;
  Access window_access;
  uint64_t swap_or_add;
  uint64_t compare;
  NativeDestination destination;
};

// Followed by `count` NativeSges.
struct NativeReceive {
  uint64_t id;
  uint32_t count;
  uint32_t reserved;
};

enum class NativeArm : uint32_t { kNone, kSolicited, kAny };

struct NativeCqRecord {
  uint32_t consumed;
  NativeArm arm;  // The client sets it and rings the CQ's doorbell; the daemon clears it.
};

enum NativeCompletionFlag : uint8_t {
  kNativeReceived = 1 << 0,  // Of a receive; `opcode` is then what the sender asked for.
  kNativeHasGrh = 1 << 1,
};

struct alignas(64) NativeCompletion {
  uint64_t id;
  uint64_t timestamp;  // CLOCK_MONOTONIC, in nanoseconds.
  // Of a send: its counter. That entry and those before it are free again.
  // Of a receive: the number of its XRC SRQ, or 0.
  uint32_t position;
  uint32_t user_index;  // As given when the QP was created.
  uint32_t qp_number;
  uint32_t source_qp;
  uint32_t length;
  uint32_t immediate;  // Or the key that was invalidated.
  uint16_t source_lid;
  uint8_t service_level;
  uint8_t pkey_index;
  FrameReport frame;
  uint8_t reserved;
  Opcode opcode;
  Status status;
  uint8_t flags;
  uint32_t sequence;  // This completion's counter plus one, stored last.
};

// The largest stride of any native ring, which has room for any card's inline bytes. A stride is a
// multiple of 16.
inline constexpr uint32_t kNativeMaxStride = 1056;

static_assert(sizeof(NativeSend) == 96 && sizeof(NativeReceive) == 16);
static_assert(sizeof(NativeCompletion) == 64);

}  // namespace vrnic::abi
