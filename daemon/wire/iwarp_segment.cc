#include "daemon/wire/iwarp_segment.h"

#include <algorithm>
#include <cstring>

#include "daemon/wire/byte_cursor.h"

namespace vrnic::daemon {
namespace {

// The DDP control byte, and then RDMAP's.
constexpr uint8_t kDdpTagged = 0x80;
constexpr uint8_t kDdpLast = 0x40;
constexpr uint8_t kDdpVersionMask = 0x03;
constexpr uint8_t kDdpVersion1 = 0x01;
constexpr uint8_t kRdmapVersionMask = 0xc0;
constexpr uint8_t kRdmapVersion1 = 0x40;
constexpr uint8_t kRdmapOpcodeMask = 0x0f;

constexpr uint32_t kForNextSend = 0x5345'4e44;  // "SEND"

// clang-format off
constexpr RdmapRule kRdmapRules[] = {
    // queue                    solicited invalidates
    {std::nullopt,              false,    false},
    {DdpQueue::kRequest,        false,    false, sizeof(ReadRequestHeader::Bytes)},
    {std::nullopt,              false,    false},
    {DdpQueue::kSend,           false,    false},
    {DdpQueue::kSend,           false,    true},
    {DdpQueue::kSend,           true,     false},
    {DdpQueue::kSend,           true,     true},
    {DdpQueue::kTerminate,      false,    false},
    {DdpQueue::kSend,           false,    false, sizeof(ImmediateData::Bytes)},
    {DdpQueue::kSend,           true,     false, sizeof(ImmediateData::Bytes)},
    {DdpQueue::kRequest,        false,    false, sizeof(AtomicRequestHeader::Bytes)},
    {DdpQueue::kAtomicResponse, false,    false, sizeof(AtomicResponseHeader::Bytes)},
};
// clang-format on

}  // namespace

const RdmapRule& RuleFor(RdmapOpcode opcode) { return kRdmapRules[static_cast<size_t>(opcode)]; }

Segment Segment::Part(size_t skipped, size_t most) const {
  Segment part = *this;
  part.payload.bytes = payload.bytes.subspan(skipped, std::min(most, bytes() - skipped));
  part.last = last && skipped + part.bytes() == bytes();
  part.count = 1;
  part.offset += skipped;
  return part;
}

void EncodeHeader(const Segment& segment, std::byte* header) {
  const std::optional<DdpQueue> queue = RuleFor(segment.opcode).queue;
  ByteWriter out(header);
  out.Put<uint8_t>((queue ? 0 : kDdpTagged) | (segment.last ? kDdpLast : 0) | kDdpVersion1)
      .Put<uint8_t>(kRdmapVersion1 | static_cast<uint8_t>(segment.opcode))
      .Put(segment.stag);
  if (queue) {
    out.Put(static_cast<uint32_t>(*queue))
        .Put(segment.number)
        .Put(static_cast<uint32_t>(segment.offset));
  } else {
    out.Put(segment.offset);
  }
}

Fault DecodeSegment(std::span<const std::byte> ulpdu, Segment& segment) {
  segment = {};
  if (ulpdu.size() < kTaggedHeaderBytes) return Fault::kSegmentLength;
  ByteReader in(ulpdu.data());
  const auto ddp = in.Take<uint8_t>();
  const auto rdmap = in.Take<uint8_t>();
  const bool tagged = (ddp & kDdpTagged) != 0;
  segment.opcode = tagged ? RdmapOpcode::kWrite : RdmapOpcode::kSend;
  if ((ddp & kDdpVersionMask) != kDdpVersion1) return Fault::kDdpVersion;
  if (ulpdu.size() < segment.header_bytes()) return Fault::kSegmentLength;
  if ((rdmap & kRdmapVersionMask) != kRdmapVersion1) return Fault::kRdmapVersion;
  const size_t opcode = rdmap & kRdmapOpcodeMask;
  if (opcode >= std::size(kRdmapRules) || kRdmapRules[opcode].queue.has_value() == tagged) {
    return Fault::kUnexpectedOpcode;
  }
  segment.opcode = static_cast<RdmapOpcode>(opcode);
  segment.last = (ddp & kDdpLast) != 0;
  segment.stag = in.Take<Key>();
  if (const std::optional<DdpQueue> queue = kRdmapRules[opcode].queue) {
    if (in.Take<uint32_t>() != static_cast<uint32_t>(*queue)) return Fault::kWrongQueue;
    segment.number = in.Take<uint32_t>();
    segment.offset = in.Take<uint32_t>();
  } else {
    segment.offset = in.Take<uint64_t>();
  }
  segment.payload.bytes = ulpdu.subspan(segment.header_bytes());
  return Fault::kNone;
}

ReadRequestHeader::Bytes ReadRequestHeader::Encode() const {
  Bytes bytes;
  ByteWriter out(bytes.data());
  out.Put(sink_stag).Put(sink_offset).Put(length).Put(source_stag).Put(source_offset);
  return bytes;
}

ReadRequestHeader ReadRequestHeader::Decode(std::span<const std::byte> bytes) {
  ByteReader in(bytes.data());
  return {in.Take<Key>(), in.Take<uint64_t>(), in.Take<uint32_t>(), in.Take<Key>(),
          in.Take<uint64_t>()};
}

AtomicRequestHeader::Bytes AtomicRequestHeader::Encode() const {
  Bytes bytes;
  ByteWriter out(bytes.data());
  out.Put(uint32_t{operation}).Put(identifier).Put(stag).Put(offset);
  out.Put(swap_or_add).Put(swap_or_add_mask).Put(compare).Put(compare_mask);
  return bytes;
}

AtomicRequestHeader AtomicRequestHeader::Decode(std::span<const std::byte> bytes) {
  ByteReader in(bytes.data());
  return {static_cast<uint8_t>(in.Take<uint32_t>() & 0xf),
          in.Take<uint32_t>(),
          in.Take<Key>(),
          in.Take<uint64_t>(),
          in.Take<uint64_t>(),
          in.Take<uint64_t>(),
          in.Take<uint64_t>(),
          in.Take<uint64_t>()};
}

AtomicResponseHeader::Bytes AtomicResponseHeader::Encode() const {
  Bytes bytes;
  ByteWriter(bytes.data()).Put(identifier).Put(original);
  return bytes;
}

AtomicResponseHeader AtomicResponseHeader::Decode(std::span<const std::byte> bytes) {
  ByteReader in(bytes.data());
  return {in.Take<uint32_t>(), in.Take<uint64_t>()};
}

ImmediateData::Bytes ImmediateData::Encode() const {
  Bytes bytes;
  memcpy(bytes.data(), &value, sizeof value);
  ByteWriter(&bytes[sizeof value]).Put(for_next_send ? kForNextSend : 0);
  return bytes;
}

ImmediateData ImmediateData::Decode(std::span<const std::byte> bytes) {
  ImmediateData data;
  memcpy(&data.value, bytes.data(), sizeof data.value);
  data.for_next_send = ByteReader(&bytes[sizeof data.value]).Take<uint32_t>() == kForNextSend;
  return data;
}

}  // namespace vrnic::daemon
