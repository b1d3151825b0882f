// Work requests and completions, as plain values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "proto/abi/native_ring.h"
#include "proto/abi/verbs.h"

namespace vrnic {

// Bytes of a local region; MemoryRegion::Slice makes one.
using Sge = abi::NativeSge;
using SgeList = absl::InlinedVector<Sge, 4>;

// Where a UD send or a DC request goes; an AddressHandle makes one. XRC takes only `srq_number`.
using Destination = abi::NativeDestination;

// A place in a peer's region or window; MemoryRegion::At makes one.
struct RemoteAddress {
  uint64_t address = 0;
  uint32_t key = 0;
};

struct SendRequest {
  uint64_t id = 0;  // Comes back in the completion.
  Opcode opcode = Opcode::kSend;
  SgeList local;
  // In place of `local`: bytes that are copied while posting, and need no region.
  std::span<const std::byte> inline_data;
  RemoteAddress remote;  // For writes, reads and atomics.
  Destination destination{};
  uint32_t immediate = 0;  // Arrives as it lies in memory.
  uint32_t key = 0;        // To invalidate, or for a bound window or a fast region to have.
  Access window_access = Access::kNone;
  uint64_t compare = 0;
  uint64_t swap_or_add = 0;
  // Of a masked atomic: the bits to compare; and those to swap, or the top bit of each field to
  // add.
  uint64_t compare_mask = 0;
  uint64_t swap_or_add_mask = 0;
  Calc calc = Calc::kNone;
  // Of a cross-channel request, as CompletionQueue::Wait and QueuePair::EnableSends make one.
  uint32_t queue_number = 0;
  uint64_t count = 0;
  FrameOffloads offloads;  // On a raw packet QP.
  bool signalled = true;
  bool fence = false;
  bool solicited = false;
};

struct ReceiveRequest {
  uint64_t id = 0;
  SgeList local;
};

struct Completion {
  uint64_t id = 0;
  Status status = Status::kSuccess;
  Opcode opcode = Opcode::kSend;  // Of a receive: what the sender asked for.
  bool received = false;
  bool has_grh = false;  // The first kGrhBytes of the buffer hold the network header.
  uint32_t length = 0;
  uint32_t immediate = 0;  // Or the key that was invalidated.
  uint32_t qp_number = 0;
  uint32_t source_qp = 0;
  uint16_t source_lid = 0;
  uint8_t service_level = 0;
  uint8_t pkey_index = 0;
  uint32_t user_index = 0;
  uint32_t srq_number = 0;  // Of an XRC SRQ; otherwise 0.
  FrameReport frame;        // Of a raw packet QP or a work queue.
  uint64_t timestamp = 0;   // In nanoseconds, on the clock that CqOptions names.
};

}  // namespace vrnic
