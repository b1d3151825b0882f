#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/hns/rings.h"

namespace vrnic::daemon::hns {
namespace {

// Of every request.
constexpr BitField kOpcode{4, 0};
constexpr BitField kSignalled{8};
constexpr BitField kSolicited{11};
constexpr BitField kInline{12};
constexpr BitField kLength{63, 32};
constexpr BitField kTrailer{95, 64};  // The immediate, or the key to invalidate or bind.
constexpr BitField kSgeCount{127, 120};
constexpr BitField kFirstExtraSegment{151, 128};
constexpr BitField kInlineIsOutside{159};

// On RC. Newer libraries ask for a fence with the second bit, strong order.
constexpr BitField kFenceOrStrongOrder{10, 9};
constexpr BitField kRemoteKey{191, 160};
constexpr BitField kAddressLow{223, 192};
constexpr BitField kAddressHigh{255, 224};
constexpr BitField kWindowLengthLow{127, 96};
constexpr BitField kWindowLengthHigh{159, 128};
constexpr BitField kWindowAtomic{258};
constexpr BitField kWindowRead{259};
constexpr BitField kWindowWrite{260};
constexpr uint32_t kBodyOffset = 32;
constexpr uint32_t kInnerSges = 2;

// On UD, where up to eight inline bytes fill what fields they leave unused.
constexpr BitField kQkey{223, 192};
constexpr BitField kRemoteQp{247, 224};
constexpr BitField kHopLimit{279, 272};
constexpr BitField kTrafficClass{287, 280};
constexpr BitField kFlowLabel{307, 288};
constexpr BitField kServiceLevel{311, 308};
constexpr BitField kGidIndex{375, 368};
constexpr uint32_t kGidOffset = 48;
constexpr BitField kShortLength{47, 32};
constexpr uint8_t kOffsetsOfInlineBytes[] = {6, 7, 15, 16, 17, 18, 20, 21};

// A receive's list ends early at an entry of this length.
constexpr uint32_t kEndOfList = 0x8000'0000;

}  // namespace

Fault Sends::Decode(uint32_t position, uint32_t /*posted*/, WorkRequest& request) const {
  entries().Read(position, std::span(request.descriptor).first<kSendBytes>());
  const auto words = DescriptorReader(request.descriptor).Peek<Words>();
  const std::optional<Opcode> opcode = MeaningOf(kOpcodes, kOpcode.In(words));
  request.tag = position & kCounterMask16;
  request.slots = 1;
  request.opcode = opcode.value_or(Opcode::kNop);
  if (!opcode) return Fault::kUnsupportedOpcode;
  request.signalled = kSignalled.In(words) != 0;
  request.solicited = kSolicited.In(words) != 0;
  request.fence = kFenceOrStrongOrder.In(words) != 0;
  request.immediate = htobe32(kTrailer.In(words));
  request.invalidate = Key{kTrailer.In(words)};
  request.sges.Clear();
  return type_ == QpType::kUd ? DecodeDatagram(words, request) : DecodeConnected(words, request);
}

Fault Sends::DecodeConnected(const Words& words, WorkRequest& request) const {
  request.remote_key = Key{kRemoteKey.In(words)};
  request.remote_address = uint64_t{kAddressHigh.In(words)} << 32 | kAddressLow.In(words);
  const auto when = [&](BitField bit, Access access) {
    return bit.In(words) != 0 ? access : Access::kNone;
  };
  DescriptorReader body(std::span(request.descriptor).subspan(kBodyOffset));
  switch (request.opcode) {
    case Opcode::kLocalInvalidate:
      return Fault::kNone;
    case Opcode::kBindWindow:
      request.binding = {
          .window = request.invalidate,
          .access = when(kWindowRead, Access::kRemoteRead) |
                    when(kWindowWrite, Access::kRemoteWrite) |
                    when(kWindowAtomic, Access::kRemoteAtomic),
          .range = {request.remote_address, kWindowLengthLow.In(words), request.remote_key}};
      return kWindowLengthHigh.In(words) != 0 ? Fault::kBindOutOfBounds : Fault::kNone;
    case Opcode::kCompareSwap:
    case Opcode::kFetchAdd:
      request.sges.Add(body.Take<Segment>().ToSge());
      request.swap_or_add = le64toh(body.Take<uint64_t>());
      request.compare = le64toh(body.Take<uint64_t>());
      return request.sges.total() == kLength.In(words) ? Fault::kNone : Fault::kAtomicLength;
    default:
      break;
  }
  if (kInline.In(words) == 0 || kInlineIsOutside.In(words) != 0) {
    return DecodeData(words, kInnerSges, request);
  }
  request.sges.Add({kBodyOffset, kLength.In(words)}, /*is_inline=*/true);
  return kLength.In(words) > kSendBytes - kBodyOffset ? Fault::kMalformedDescriptor : Fault::kNone;
}

Fault Sends::DecodeDatagram(const Words& words, WorkRequest& request) const {
  request.qkey = kQkey.In(words);
  request.remote_qp = Qpn{kRemoteQp.In(words)};
  request.address = {.flow_label = kFlowLabel.In(words),
                     .global = true,
                     .source_gid_index = static_cast<uint8_t>(kGidIndex.In(words)),
                     .hop_limit = static_cast<uint8_t>(kHopLimit.In(words)),
                     .traffic_class = static_cast<uint8_t>(kTrafficClass.In(words)),
                     .service_level = static_cast<uint8_t>(kServiceLevel.In(words)),
                     .class_is_dscp = true};
  memcpy(request.address.destination.bytes.data(), &request.descriptor[kGidOffset], sizeof(Gid));
  if (kInline.In(words) == 0 || kInlineIsOutside.In(words) != 0) {
    return DecodeData(words, /*inner_sges=*/0, request);
  }
  uint32_t end = kSendBytes;
  for (const uint8_t from : kOffsetsOfInlineBytes) {
    request.descriptor[end++] = request.descriptor[from];
  }
  request.sges.Add({kSendBytes, kShortLength.In(words)}, /*is_inline=*/true);
  return request.sges.total() > end - kSendBytes ? Fault::kMalformedDescriptor : Fault::kNone;
}

// The extra segments are copied to just after the entry, where they continue its own list.
Fault Sends::DecodeData(const Words& words, uint32_t inner_sges, WorkRequest& request) const {
  const bool is_inline = kInline.In(words) != 0;
  const uint32_t length = kLength.In(words);
  const uint32_t count = kSgeCount.In(words);
  const size_t extra_bytes =
      is_inline ? length : (count - std::min(count, inner_sges)) * sizeof(Segment);
  const std::span<std::byte> copy = request.descriptor;
  if (extra_bytes != 0) {
    if (!segments_ || extra_bytes > copy.size() - kSendBytes ||
        extra_bytes > segments_->count() * sizeof(Segment)) {
      return Fault::kMalformedDescriptor;
    }
    segments_->Read(kFirstExtraSegment.In(words), copy.subspan(kSendBytes, extra_bytes));
  }
  if (is_inline) {
    request.sges.Add({kSendBytes, length}, /*is_inline=*/true);
    return Fault::kNone;
  }
  DescriptorReader reader(copy.subspan(kSendBytes - inner_sges * sizeof(Segment)));
  for (uint32_t i = 0; i < count; ++i) {
    if (!request.sges.Add(reader.Take<Segment>().ToSge())) return Fault::kTooManySges;
  }
  // The library adds the lengths up in 32 bits.
  return static_cast<uint32_t>(request.sges.total()) == length ? Fault::kNone
                                                               : Fault::kMalformedDescriptor;
}

Fault Receives::Decode(uint32_t position, ReceiveRequest& request) {
  const uint32_t index =
      indices_ ? le32toh(indices_->LoadWord(position, 0)) : position & kCounterMask16;
  if (indices_ && index >= size()) return Fault::kCorruptRing;
  std::array<std::byte, kMostReceiveBytes> storage;
  const std::span<std::byte> copy = std::span(storage).first(entries().stride());
  entries().Read(index, copy);
  request.tag = index;
  request.sges.Clear();
  for (DescriptorReader reader(copy); reader.remaining() != 0;) {
    const Sge sge = reader.Take<Segment>().ToSge();
    if (sge.length == kEndOfList && sge.key == Key{}) break;
    if (!request.sges.Add(sge)) return Fault::kTooManySges;
  }
  return Fault::kNone;
}

}  // namespace vrnic::daemon::hns
