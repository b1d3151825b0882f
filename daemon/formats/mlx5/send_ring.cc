#include <algorithm>

#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/mellanox_segments.h"
#include "daemon/formats/mlx5/ethernet.h"
#include "daemon/formats/mlx5/key_update.h"
#include "daemon/formats/mlx5/rings.h"

namespace vrnic::daemon::mlx5 {
namespace {

constexpr uint32_t kLongestDescriptor = 16 * MLX5_SEND_WQE_BB;
constexpr uint32_t kSegmentBytes = 16;

void DecodeDatagram(DescriptorReader& reader, LinkLayer link, WorkRequest& request) {
  constexpr uint32_t kHasGrh = 1 << 30;
  // Without the extended bit the address is one segment long, and has only a LID.
  mlx5_wqe_av av{};
  const auto base = reader.Peek<std::array<std::byte, kSegmentBytes>>();
  memcpy(&av, base.data(), base.size());
  const bool extended = (be32toh(av.dqp_dct) & MLX5_EXTENDED_UD_AV) != 0;
  if (extended) {
    av = reader.Take<mlx5_wqe_av>();
  } else {
    reader.Skip(kSegmentBytes);
  }
  const uint32_t route = be32toh(av.grh_gid_fl);
  request.qkey = be32toh(av.key.qkey.qkey);
  request.dc_key = be64toh(av.key.dc_key);
  request.remote_qp = Qpn{be32toh(av.dqp_dct) & kMask24};
  request.address = {.flow_label = route & 0xf'ffff,
                     .lid = be16toh(av.rlid),
                     .global = extended && (link == LinkLayer::kEthernet || (route & kHasGrh) != 0),
                     .source_gid_index = static_cast<uint8_t>(route >> 20),
                     .hop_limit = av.hop_limit,
                     .traffic_class = av.tclass,
                     .service_level = static_cast<uint8_t>(av.stat_rate_sl & 0xf)};
  std::ranges::copy(av.rgid, request.address.destination.bytes.begin());
}

// On XRC and DC, whatever goes to a peer first says to whom.
void DecodeDestination(DescriptorReader& reader, QpType type, LinkLayer link,
                       WorkRequest& request) {
  constexpr Opcode kLocal[] = {Opcode::kNop,  Opcode::kBindWindow,  Opcode::kResetSignature,
                               Opcode::kWait, Opcode::kEnableSends, Opcode::kEnableReceives};
  if (std::ranges::count(kLocal, request.opcode) != 0) return;
  if (type == QpType::kDci) return DecodeDatagram(reader, link, request);
  request.remote_srq = be32toh(reader.Peek<uint32_t>()) & kMask24;
  reader.Skip(kSegmentBytes);
}

// Inline segments and pointers may be mixed.
Fault DecodeData(DescriptorReader& reader, WorkRequest& request) {
  while (reader.remaining() != 0) {
    const uint32_t count = be32toh(reader.Peek<mlx5_wqe_inl_data_seg>().byte_count);
    const bool is_inline = (count & MLX5_INLINE_SEG) != 0;
    Sge sge{reader.offset() + sizeof count, count & ~MLX5_INLINE_SEG};
    if (is_inline) {
      reader.Skip((sizeof count + sge.length + kSegmentBytes - 1) & ~size_t{kSegmentBytes - 1});
    } else {
      sge = ToSge(reader.Take<mlx5_wqe_data_seg>());
    }
    if (!request.sges.Add(sge, is_inline)) return Fault::kTooManySges;
  }
  return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
}

// The opcode's modifier has the operands' size. Without one they are as mlx4's.
Fault DecodeMasked(DescriptorReader& reader, uint32_t modifier, WorkRequest& request) {
  constexpr uint32_t kFourBytes = 8;
  constexpr uint32_t kEightBytes = 9;
  if (modifier != 0 && modifier != kFourBytes && modifier != kEightBytes) {
    return Fault::kAtomicLength;
  }
  const bool is_short = modifier == kFourBytes;
  DecodeRemoteAddress<mlx5_wqe_raddr_seg>(reader, request);
  (is_short ? DecodeMaskedAtomic<uint32_t> : DecodeMaskedAtomic<uint64_t>)(reader, request);
  const Fault fault = DecodeData(reader, request);
  const uint64_t bytes = is_short ? sizeof(uint32_t) : sizeof(uint64_t);
  return fault == Fault::kNone && request.sges.total() != bytes ? Fault::kAtomicLength : fault;
}

// A wait names the last CQE that it needs, and an enable the doorbell record's next value.
Fault DecodeMark(DescriptorReader& reader, WorkRequest& request) {
  reader.Skip(sizeof(uint64_t));
  const uint64_t index = be32toh(reader.Take<__be32>());
  const uint32_t number = be32toh(reader.Take<__be32>()) & kMask24;
  request.mark = request.opcode == Opcode::kWait ? QueueMark{number, index + 1, kMask24}
                                                 : QueueMark{number, index, kCounterMask16};
  return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
}

}  // namespace

Fault SendQueueRing::Decode(uint32_t position, uint32_t posted, WorkRequest& request) const {
  const std::span<std::byte> copy = std::span(request.descriptor).first<kLongestDescriptor>();
  entries().Read(position, copy.first<MLX5_SEND_WQE_BB>());
  const auto control = DescriptorReader(copy).Peek<mlx5_wqe_ctrl_seg>();
  const uint32_t index_and_opcode = be32toh(control.opmod_idx_opcode);
  const uint32_t bytes = (be32toh(control.qpn_ds) & 0xff) * kSegmentBytes;
  const uint32_t blocks = (bytes + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;

  request.tag = position & kCounterMask16;
  request.slots = 0;
  request.opcode = Opcode::kNop;
  if (bytes == 0 || bytes > copy.size() || blocks > posted ||
      (index_and_opcode >> 8 & kCounterMask16) != request.tag) {
    return Fault::kMalformedDescriptor;
  }
  request.slots = blocks;
  if (blocks > 1) {
    entries().Read(position + 1, copy.subspan(MLX5_SEND_WQE_BB, (blocks - 1) * MLX5_SEND_WQE_BB));
  }

  // For a descriptor that wraps round, libmlx5 signs whatever follows the ring.
  if (signed_ && position % size() + blocks <= size() && !IsSignedSend(copy.first(bytes))) {
    return Fault::kWqeSignature;
  }

  const std::optional<Opcode> opcode = MeaningOf(kOpcodes, index_and_opcode & 0xff);
  if (!opcode) return Fault::kUnsupportedOpcode;
  request.opcode = *opcode;
  request.signalled = (control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) == MLX5_WQE_CTRL_CQ_UPDATE;
  request.solicited = (control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) != 0;
  // The small fence only waits for key updates, which are over as soon as they start.
  request.fence = control.fm_ce_se >> 5 > MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE >> 5;
  request.immediate = control.imm;
  request.invalidate = Key{be32toh(control.imm)};
  request.sges.Clear();

  DescriptorReader reader(copy.first(bytes));
  reader.Skip(sizeof control);
  if (type_ == QpType::kXrcSend || type_ == QpType::kDci)
    DecodeDestination(reader, type_, link_, request);
  switch (request.opcode) {
    case Opcode::kNop:
    case Opcode::kResetSignature:  // Each block starts afresh from what its key was given.
      return Fault::kNone;
    case Opcode::kRegister:
      return Fault::kUnsupportedOpcode;
    case Opcode::kBindWindow:
    case Opcode::kLocalInvalidate:
    case Opcode::kConfigureKey:
      return DecodeKeyUpdate(reader, request);
    case Opcode::kWrite:
    case Opcode::kWriteWithImmediate:
    case Opcode::kRead:
      DecodeRemoteAddress<mlx5_wqe_raddr_seg>(reader, request);
      break;
    case Opcode::kMaskedCompareSwap:
    case Opcode::kMaskedFetchAdd:
      return DecodeMasked(reader, index_and_opcode >> 24, request);
    case Opcode::kWait:
    case Opcode::kEnableSends:
    case Opcode::kEnableReceives:
      return DecodeMark(reader, request);
    case Opcode::kCompareSwap:
    case Opcode::kFetchAdd:
      DecodeRemoteAddress<mlx5_wqe_raddr_seg>(reader, request);
      DecodeAtomic<mlx5_wqe_atomic_seg>(reader, request);
      break;
    case Opcode::kSend:
    case Opcode::kSendWithImmediate:
    case Opcode::kSendWithInvalidate:
    case Opcode::kSendSegmented:
    case Opcode::kSendFrames:
      if (type_ == QpType::kRawPacket) {
        const Fault fault = DecodeEthernet(reader, index_and_opcode >> 24, request);
        if (fault != Fault::kNone) return fault;
      }
      if (type_ == QpType::kUd) DecodeDatagram(reader, link_, request);
      break;
  }
  return DecodeData(reader, request);
}

}  // namespace vrnic::daemon::mlx5
