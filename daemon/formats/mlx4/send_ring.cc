#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/mellanox_segments.h"
#include "daemon/formats/mlx4/ethernet.h"
#include "daemon/formats/mlx4/rings.h"

namespace vrnic::daemon::mlx4 {
namespace {

constexpr uint32_t kSegmentBytes = 16;
constexpr uint32_t kFirstChunk = 64;

// Bits that <infiniband/mlx4dv.h> has no name for.
constexpr uint32_t kOwner = 1U << 31;
constexpr uint32_t kNoErrorCompletion = 1U << 29;
constexpr uint32_t kForceLoopback = 1U << 0;
constexpr uint32_t kSizeMask = 0x3f;
constexpr uint8_t kHasGrh = 0x80;

void DecodeDatagram(DescriptorReader& reader, LinkLayer link, WorkRequest& request) {
  const auto segment = reader.Take<mlx4_wqe_datagram_seg>();
  const uint32_t route = be32toh(segment.av.sl_tclass_flowlabel);
  request.qkey = be32toh(segment.qkey);
  request.remote_qp = Qpn{be32toh(segment.dqpn) & kMask24};
  request.address = {
      .flow_label = route & 0xf'ffff,
      .lid = be16toh(segment.av.dlid),
      .port = static_cast<uint8_t>(be32toh(segment.av.port_pd) >> 24 & 3),
      .global = (segment.av.g_slid & kHasGrh) != 0,
      .source_gid_index = segment.av.gid_index,
      .hop_limit = segment.av.hop_limit,
      .traffic_class = static_cast<uint8_t>(route >> 20),
      .service_level = static_cast<uint8_t>(route >> (link == LinkLayer::kEthernet ? 29 : 28))};
  std::ranges::copy(segment.av.dgid, request.address.destination.bytes.begin());
}

Fault DecodeBind(DescriptorReader& reader, WorkRequest& request) {
  const auto segment = reader.Take<mlx4_wqe_bind_seg>();
  const auto when = [](uint32_t flags, uint32_t bit, Access access) {
    return (be32toh(flags) & bit) != 0 ? access : Access::kNone;
  };
  const uint64_t length = be64toh(segment.length);
  request.binding = {
      .window = Key{be32toh(segment.new_rkey)},
      .access = when(segment.flags1, MLX4_WQE_MW_REMOTE_READ, Access::kRemoteRead) |
                when(segment.flags1, MLX4_WQE_MW_REMOTE_WRITE, Access::kRemoteWrite) |
                when(segment.flags1, MLX4_WQE_MW_ATOMIC, Access::kRemoteAtomic) |
                when(segment.flags2, MLX4_WQE_BIND_ZERO_BASED, Access::kZeroBased),
      .range = {be64toh(segment.addr), static_cast<uint32_t>(length), Key{be32toh(segment.lkey)}}};
  if (reader.overran()) return Fault::kMalformedDescriptor;
  return length > UINT32_MAX ? Fault::kBindOutOfBounds : Fault::kNone;
}

// Inline bytes come in several segments, since none may cross a multiple of 64 bytes.
Fault DecodeData(DescriptorReader& reader, WorkRequest& request) {
  while (reader.remaining() != 0) {
    const uint32_t count = be32toh(reader.Peek<mlx4_wqe_inline_seg>().byte_count);
    const bool is_inline = (count & MLX4_INLINE_SEG) != 0;
    Sge sge{reader.offset() + sizeof count, count & ~uint32_t{MLX4_INLINE_SEG}};
    if (!is_inline) {
      const auto segment = reader.Take<mlx4_wqe_data_seg>();
      sge = {be64toh(segment.addr), sge.length, Key{be32toh(segment.lkey)}};
    } else if (sge.address % MLX4_INLINE_ALIGN + sge.length > MLX4_INLINE_ALIGN) {
      return Fault::kMalformedDescriptor;
    } else {
      reader.Skip((sizeof count + sge.length + kSegmentBytes - 1) & ~size_t{kSegmentBytes - 1});
    }
    if (!request.sges.Add(sge, is_inline)) return Fault::kTooManySges;
  }
  return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
}

}  // namespace

Sends::Sends(RingView entries, QpType type, LinkLayer link)
    : SendRing(std::move(entries), UINT32_MAX), type_(type), link_(link) {
  Sends::OnRewind();
}

// The library takes the entries back only on the way to Init, and nothing is posted before that.
void Sends::OnRewind() {
  found_ = 0;
  entries().StoreWord(0, 0, htobe32(kOwner));
}

uint32_t Sends::LoadCounter() const {
  const auto is_posted = [this](uint32_t position) {
    return ((be32toh(entries().LoadWord(position, 0)) & kOwner) != 0) == ((position & size()) != 0);
  };
  for (uint32_t left = size(); left != 0 && is_posted(found_); --left) ++found_;
  return found_;
}

// The tag has the request's index, and whether it wants no completion in error.
bool Sends::Retire(const Completion& completion) {
  return completion.status == Status::kSuccess || (completion.tag & kNoErrorCompletion) == 0;
}

Fault Sends::Decode(uint32_t position, uint32_t /*posted*/, WorkRequest& request) const {
  const std::span<std::byte> copy = request.descriptor;
  entries().Read(position, copy.first<kFirstChunk>());
  const auto control = DescriptorReader(copy).Peek<mlx4_wqe_ctrl_seg>();
  const uint32_t owner_and_opcode = be32toh(control.owner_opcode);
  const uint32_t flags = be32toh(control.srcrb_flags);
  // libmlx4 offers as much inline data as fills the largest entry, whose size then overflows.
  const uint32_t bytes = (((control.fence_size - 1) & kSizeMask) + 1) * kSegmentBytes;

  request.tag = (position & kCounterMask16) | (owner_and_opcode & kNoErrorCompletion);
  request.slots = 1;
  const std::optional<Opcode> opcode = MeaningOf(kOpcodes, owner_and_opcode & MLX4_CQE_OPCODE_MASK);
  request.opcode = opcode.value_or(Opcode::kNop);
  const bool checksums = (flags & (MLX4_WQE_CTRL_IP_HDR_CSUM | MLX4_WQE_CTRL_TCP_UDP_CSUM)) != 0;
  if (!opcode || (checksums && type_ != QpType::kRawPacket)) return Fault::kUnsupportedOpcode;
  if (bytes > entries().stride()) return Fault::kMalformedDescriptor;
  if (bytes > kFirstChunk) entries().Read(position, copy.first(bytes));

  request.signalled = (flags & MLX4_WQE_CTRL_CQ_UPDATE) == MLX4_WQE_CTRL_CQ_UPDATE;
  request.solicited = (flags & MLX4_WQE_CTRL_SOLICIT) != 0;
  // Only READs and atomics can be overtaken, so strong order asks no more than a fence.
  request.fence =
      (control.fence_size & MLX4_WQE_CTRL_FENCE) != 0 || (flags & MLX4_WQE_CTRL_STRONG_ORDER) != 0;
  request.loopback = (flags & kForceLoopback) != 0;
  request.remote_srq = flags >> 8;
  request.immediate = control.imm;
  request.invalidate = Key{be32toh(control.imm)};
  request.sges.Clear();

  DescriptorReader reader(copy.first(bytes));
  reader.Skip(sizeof control);
  if (request.opcode == Opcode::kNop) return Fault::kNone;
  if (type_ == QpType::kRawPacket) {
    const Fault fault = DecodeEthernet(reader, control, request);
    return fault != Fault::kNone ? fault : DecodeData(reader, request);
  }
  if (type_ == QpType::kUd) {
    DecodeDatagram(reader, link_, request);
    return DecodeData(reader, request);
  }
  switch (request.opcode) {
    case Opcode::kBindWindow:
      return DecodeBind(reader, request);
    case Opcode::kLocalInvalidate:
      request.invalidate = Key{be32toh(reader.Take<mlx4_wqe_local_inval_seg>().mem_key)};
      return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
    case Opcode::kWrite:
    case Opcode::kWriteWithImmediate:
    case Opcode::kRead:
      DecodeRemoteAddress<mlx4_wqe_raddr_seg>(reader, request);
      break;
    case Opcode::kMaskedCompareSwap:
    case Opcode::kMaskedFetchAdd:
      DecodeRemoteAddress<mlx4_wqe_raddr_seg>(reader, request);
      DecodeMaskedAtomic<uint64_t>(reader, request);
      break;
    case Opcode::kCompareSwap:
    case Opcode::kFetchAdd:
      DecodeRemoteAddress<mlx4_wqe_raddr_seg>(reader, request);
      DecodeAtomic<mlx4_wqe_atomic_seg>(reader, request);
      break;
    default:
      break;
  }
  return DecodeData(reader, request);
}

}  // namespace vrnic::daemon::mlx4
