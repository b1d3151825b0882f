#include <algorithm>
#include <bit>

#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/formats.h"
#include "daemon/verbs/key_configuration.h"
#include "proto/abi/native_ring.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace native {
namespace {

constexpr uint32_t kCounterMask = 0xffff'ffff;
// Flushing a ring is one step of the engine, so its length is bounded as a card's is.
constexpr uint32_t kMaxWorkEntries = 1 << 16;

Fault DecodeSges(DescriptorReader& reader, uint32_t count, SgeList& sges) {
  if (count > reader.remaining() / sizeof(abi::NativeSge)) return Fault::kMalformedDescriptor;
  for (uint32_t i = 0; i < count; ++i) {
    const auto sge = reader.Take<abi::NativeSge>();
    if (!sges.Add({sge.address, sge.length, Key{sge.key}})) return Fault::kTooManySges;
  }
  return Fault::kNone;
}

Fault DecodeMasks(DescriptorReader& reader, WorkRequest& request) {
  const auto masks = reader.Take<abi::NativeMasks>();
  request.swap_or_add_mask = masks.swap_or_add;
  request.compare_mask = masks.compare;
  return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
}

AddressVector ToAddress(const abi::NativeDestination& destination) {
  AddressVector address{.flow_label = destination.flow_label & 0xf'ffff,
                        .lid = destination.lid,
                        .port = destination.port,
                        .source_gid_index = destination.source_gid_index,
                        .hop_limit = destination.hop_limit,
                        .traffic_class = destination.traffic_class,
                        .service_level = destination.service_level};
  std::ranges::copy(destination.gid, address.destination.bytes.begin());
  address.global = address.destination != Gid();
  return address;
}

class Sends final : public SendRing {
 public:
  Sends(RingView entries, RecordWord posted)
      : SendRing(std::move(entries), kCounterMask), posted_(std::move(posted)) {}

  Fault Decode(uint32_t position, uint32_t /*posted*/, WorkRequest& request) const override {
    const std::span<std::byte> copy = std::span(request.descriptor).first(entries().stride());
    entries().Read(position, copy);
    DescriptorReader reader(copy);
    const auto send = reader.Take<abi::NativeSend>();
    request.tag = send.id;
    request.slots = 1;
    request.opcode = send.opcode;
    request.signalled = (send.flags & abi::kNativeSignalled) != 0;
    request.fence = (send.flags & abi::kNativeFence) != 0;
    request.solicited = (send.flags & abi::kNativeSolicited) != 0;
    request.immediate = send.immediate;
    request.invalidate = Key{send.immediate};
    request.remote_key = Key{send.remote_key};
    request.remote_address = send.remote_address;
    request.offloads = std::bit_cast<FrameOffloads>(send.remote_address);
    request.swap_or_add = send.swap_or_add;
    request.compare = send.compare;
    const bool calculates = (send.flags & abi::kNativeCalculates) != 0;
    request.calc = calculates ? static_cast<Calc>(send.compare) : Calc::kNone;
    request.mark = {send.remote_key, send.compare, UINT64_MAX};
    request.address = ToAddress(send.destination);
    request.remote_qp = Qpn{send.destination.qp_number & kMask24};
    request.qkey = send.destination.qkey;
    request.remote_srq = send.destination.srq_number & kMask24;
    request.dc_key = send.destination.dc_key;
    request.sges.Clear();

    if (send.opcode == Opcode::kBindWindow || send.opcode == Opcode::kRegister) {
      const auto range = send.count == 0 ? abi::NativeSge{} : reader.Take<abi::NativeSge>();
      request.binding = {
          Key{send.immediate}, send.window_access, {range.address, range.length, Key{range.key}}};
    } else if ((send.flags & abi::kNativeInline) != 0) {
      request.sges.Add({reader.offset(), send.count}, /*is_inline=*/true);
      reader.Skip(send.count);
    } else {
      const Fault fault = DecodeSges(reader, send.count, request.sges);
      return fault == Fault::kNone && IsMaskedAtomic(send.opcode) ? DecodeMasks(reader, request)
                                                                  : fault;
    }
    return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
  }

  Fault DecodeConfiguration(const WorkRequest& request, KeyConfiguration& to) const override {
    if (request.opcode != Opcode::kConfigureKey) return Fault::kBindUnknownKey;
    if (request.sges.has_inline()) return Fault::kMalformedDescriptor;
    if (request.swap_or_add > UINT32_MAX) return Fault::kConfigureLength;
    KeyLayout layout;
    if (request.swap_or_add != 0) layout.repeats = request.swap_or_add;
    uint64_t period = 0;
    for (const Sge& sge : request.sges.entries()) {
      layout.entries.push_back(
          layout.repeats ? KeyEntry{sge.address, sge.length & 0xffff, sge.key, sge.length >> 16}
                         : KeyEntry{sge.address, sge.length, sge.key});
      period += layout.entries.back().length;
    }
    to = {.key = request.invalidate,
          .tag = static_cast<uint8_t>(request.invalidate),
          .valid = true,
          .changed_access = Access::kLocalWrite | Access::kRemoteRead | Access::kRemoteWrite |
                            Access::kRemoteAtomic,
          .access = DescriptorReader(request.descriptor).Peek<abi::NativeSend>().window_access,
          .length = period * layout.repeats.value_or(1),
          .layout = layout};
    return Fault::kNone;
  }

 private:
  uint32_t LoadCounter() const override { return posted_.Load(); }

  RecordWord posted_;
};

class Receives final : public ReceiveRing {
 public:
  Receives(RingView entries, RecordWord posted)
      : ReceiveRing(std::move(entries), kCounterMask), posted_(std::move(posted)) {}

  Fault Decode(uint32_t position, ReceiveRequest& request) override {
    std::array<std::byte, abi::kNativeMaxStride> storage;
    const std::span<std::byte> copy = std::span(storage).first(entries().stride());
    entries().Read(position, copy);
    DescriptorReader reader(copy);
    const auto receive = reader.Take<abi::NativeReceive>();
    request.tag = receive.id;
    request.sges.Clear();
    return DecodeSges(reader, receive.count, request.sges);
  }
  uint32_t max_sges() const override {
    return (entries().stride() - sizeof(abi::NativeReceive)) / sizeof(abi::NativeSge);
  }

 private:
  uint32_t LoadCounter() const override { return posted_.Load(); }

  RecordWord posted_;
};

class Completions final : public CompletionRing {
 public:
  Completions(RingView entries, RecordWord consumed, RecordWord arm)
      : entries_(std::move(entries)), consumed_(std::move(consumed)), arm_(std::move(arm)) {}

  uint32_t size() const override { return entries_.count(); }
  uint32_t stride() const override { return entries_.stride(); }

  void Write(uint32_t produced, const Completion& completion) override {
    const bool has_grh = completion.header != NetworkHeader::kNone;
    entries_.Publish(
        produced,
        abi::NativeCompletion{
            .id = completion.tag,
            .timestamp = completion.timestamp,
            .position = completion.received ? completion.xrc_srq : completion.position,
            .user_index = completion.user_index,
            .qp_number = static_cast<uint32_t>(completion.qp),
            .source_qp = static_cast<uint32_t>(completion.source_qp),
            .length = completion.length,
            .immediate = completion.opcode == Opcode::kSendWithInvalidate
                             ? static_cast<uint32_t>(completion.invalidated)
                             : completion.immediate,
            .source_lid = completion.source_lid,
            .service_level = completion.service_level,
            .pkey_index = completion.pkey_index,
            .frame = completion.frame != nullptr ? completion.frame->report : FrameReport(),
            .opcode = completion.opcode,
            .status = completion.status,
            .flags = static_cast<uint8_t>((completion.received ? abi::kNativeReceived : 0) |
                                          (has_grh ? abi::kNativeHasGrh : 0)),
            .sequence = produced + 1});
  }

  uint32_t Unpolled(uint32_t produced) const override { return produced - consumed_.Load(); }
  bool HasArm() const override { return arm_.Load() != 0; }

  std::optional<Arm> TakeArm(uint32_t produced) override {
    if (!HasArm()) return std::nullopt;
    const abi::NativeArm arm{arm_.Exchange(0)};
    return Arm{.solicited_only = arm == abi::NativeArm::kSolicited, .unpolled = Unpolled(produced)};
  }

 private:
  RingView entries_;
  RecordWord consumed_;
  RecordWord arm_;
};

template <typename Base, typename Ring>
absl::StatusOr<std::unique_ptr<Base>> MakeWorkRing(RingMemory memory, size_t least_stride) {
  const RingView& entries = memory.entries;
  if (entries.stride() < least_stride || entries.stride() > abi::kNativeMaxStride ||
      entries.stride() % 16 != 0 || entries.count() > kMaxWorkEntries) {
    return Error(
        EINVAL,
        "this native ring has at most %d entries of %d to %d bytes, in steps of 16, not %d of %d",
        kMaxWorkEntries, least_stride, abi::kNativeMaxStride, entries.count(), entries.stride());
  }
  VRNIC_ASSIGN_OR_RETURN(RecordWord posted, RecordWord::Create(memory.record, 0));
  return std::make_unique<Ring>(std::move(memory.entries), std::move(posted));
}

class Format final : public RingFormat {
 public:
  bool is_native() const override { return true; }

  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType /*type*/,
                                                         LinkLayer /*link*/) const override {
    static_assert(abi::kNativeMaxStride <= WorkRequest::kMaxDescriptorBytes);
    return MakeWorkRing<SendRing, Sends>(std::move(memory), sizeof(abi::NativeSend));
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override {
    return MakeWorkRing<ReceiveRing, Receives>(std::move(memory), sizeof(abi::NativeReceive));
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const override {
    return MakeReceiveRing(std::move(memory));
  }

  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override {
    if (memory.entries.stride() != sizeof(abi::NativeCompletion)) {
      return Error(EINVAL, "a native CQ's stride is %d, not %d", sizeof(abi::NativeCompletion),
                   memory.entries.stride());
    }
    VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.record, 1));
    VRNIC_ASSIGN_OR_RETURN(RecordWord consumed, RecordWord::Create(memory.record, 0));
    return std::make_unique<Completions>(std::move(memory.entries), std::move(consumed),
                                         std::move(arm));
  }
};

}  // namespace
}  // namespace native

const RingFormat& NativeFormat() {
  static const native::Format format;
  return format;
}

}  // namespace vrnic::daemon
