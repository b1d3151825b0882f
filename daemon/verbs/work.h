// Work requests and completions as every ring format decodes and encodes them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "daemon/memory/region.h"
#include "daemon/verbs/address.h"
#include "daemon/verbs/numbers.h"
#include "proto/abi/ethernet.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

struct SignatureError;

struct Sge {
  uint64_t address;  // Of inline bytes: their offset in the descriptor.
  uint32_t length;
  Key key;
};

class SgeList {
 public:
  void Clear() {
    count_ = inline_mask_ = 0;
    total_ = 0;
  }
  // An empty entry is left out. Returns false if the list is full.
  bool Add(const Sge& sge, bool is_inline = false) {
    if (sge.length == 0) return true;
    if (count_ == entries_.size()) return false;
    inline_mask_ |= uint32_t{is_inline} << count_;
    entries_[count_++] = sge;
    total_ += sge.length;
    return true;
  }

  std::span<const Sge> entries() const { return {entries_.data(), count_}; }
  bool is_inline(size_t index) const { return (inline_mask_ >> index & 1) != 0; }
  bool has_inline() const { return inline_mask_ != 0; }
  uint64_t total() const { return total_; }

 private:
  uint32_t count_ = 0;
  uint32_t inline_mask_ = 0;
  uint64_t total_ = 0;
  std::array<Sge, kMaxSlices> entries_;
};

// The range of a region that a window is to expose; or the iova and length of a fast registration.
struct WindowBinding {
  Key window;  // With the tag that it is to have.
  Access access;
  Sge range;
};

// A count of a CQ's completions, or a position in one of a QP's rings.
struct QueueMark {
  // How far it lies ahead of `counter`; 0 if it has been reached.
  uint64_t AheadOf(uint64_t counter) const {
    const uint64_t distance = (count - counter) & mask;
    return distance <= mask / 2 + 1 ? distance : 0;
  }

  uint32_t number;  // Of the CQ or the QP.
  uint64_t count;
  uint64_t mask;  // The bits of `count` that the format has.
};

// Fields that the opcode does not use hold nothing of meaning.
struct WorkRequest {
  static constexpr size_t kMaxDescriptorBytes = 1056;

  uint64_t message_bytes() const { return calc == Calc::kNone ? sges.total() : OperandBytes(calc); }

  uint64_t tag;    // The format's own name for the request. It comes back in the completion.
  uint32_t slots;  // How many ring entries it takes; 0 if that cannot be told.
  Opcode opcode;
  bool signalled;
  bool fence;
  bool solicited;
  bool loopback = false;  // It goes back to its own port. Only one format ever sets this.
  uint32_t immediate;     // In network order, as it lies in memory at both ends.
  Key invalidate;
  Key remote_key;
  uint64_t remote_address;
  uint64_t swap_or_add;
  uint64_t compare;
  uint64_t swap_or_add_mask;  // As in NativeMasks.
  uint64_t compare_mask;
  Calc calc = Calc::kNone;  // Only one format ever sets this.
  QueueMark mark;           // Of a cross-channel request.
  WindowBinding binding;
  AddressVector address;    // UD and DC.
  Qpn remote_qp;            // UD and DC.
  uint32_t qkey;            // UD.
  uint32_t remote_srq = 0;  // XRC.
  uint64_t dc_key;
  FrameOffloads offloads;  // Raw packet.
  SgeList sges;
  // The daemon's own copy, which is all that the format looks at.
  alignas(16) std::array<std::byte, kMaxDescriptorBytes> descriptor;
};

struct ReceiveRequest {
  uint64_t tag;
  SgeList sges;
};

// The network header in a UD receive buffer.
enum class NetworkHeader : uint8_t { kNone, kGrh, kIpv6, kIpv4 };

struct ReceivedFrame {
  FrameReport report;
  // In a striding queue: those that it takes. With no bytes it is a filler, which only skips them.
  uint16_t first_stride;
  uint16_t strides;
};

struct Completion {
  uint64_t tag = 0;
  uint32_t position = 0;  // Of a send: its first entry's counter.
  bool received = false;
  Opcode opcode{};  // Of a receive: what the sender asked for.
  Status status{};
  bool solicited = false;
  NetworkHeader header{};
  uint32_t length = 0;
  uint32_t immediate = 0;
  Key invalidated{};
  Qpn source_qp{};
  uint16_t source_lid = 0;
  uint8_t service_level = 0;
  const std::byte* data = nullptr;  // If set, the message itself, which has not been stored.
  // If set, it is of no work request, and only reports this.
  const SignatureError* signature_error = nullptr;
  const ReceivedFrame* frame = nullptr;
  // Filled in on the way to the ring.
  Qpn qp{};
  uint32_t user_index = 0;
  uint8_t pkey_index = 0;
  uint32_t xrc_srq = 0;  // Its number, if the receive was an XRC SRQ's.
  uint64_t timestamp = 0;
};

}  // namespace vrnic::daemon
