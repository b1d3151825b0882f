#include "daemon/formats/mlx5/ethernet.h"

#include "proto/ipc/status.h"

namespace vrnic::daemon::mlx5 {
namespace {

// The start of an mlx5_wqe_eth_seg.
struct EthernetSegment {
  uint32_t parser_offsets;
  uint8_t checksums;
  uint8_t parser_flags;
  uint16_t mss;
  uint32_t metadata;
  uint16_t header_bytes;  // Or kInsertsVlan, and perhaps kInsertsServiceVlan.
  uint16_t vlan_tag;      // Or the header's first bytes.
};

constexpr uint16_t kInsertsVlan = 1 << 15;
constexpr uint16_t kInsertsServiceVlan = 1 << 0;
// It turns TSO into the older kind of multi-packet WQE, whose frames have one length.
constexpr uint8_t kEqualFramesModifier = 1;

constexpr Geometry kStridingQueue{"an mlx5 striding receive queue", sizeof(mlx5_mprq_wqe),
                                  kMaxReceiveStride, kMostEntries16};

uint8_t TransportKindOf(const FrameReport& report) {
  if (report.Has(FrameReport::kUdp)) return 2;
  if (!report.Has(FrameReport::kTcp)) return 0;
  if (!report.Has(FrameReport::kTcpAck)) return 1;
  return report.Has(FrameReport::kTcpData) ? 4 : 3;
}

uint8_t HashKindOf(const FrameReport& report) {
  const int addresses = report.Has(FrameReport::kIpv4) ? 1 : 2;
  const int ports = report.Has(FrameReport::kTcp) ? 1 : 2;
  return (report.Has(FrameReport::kHashedAddresses) ? addresses << 2 : 0) |
         (report.Has(FrameReport::kHashedPorts) ? ports << 6 : 0);
}

}  // namespace

Fault DecodeEthernet(DescriptorReader& reader, uint8_t opcode_modifier, WorkRequest& request) {
  const size_t header_offset = reader.offset() + offsetof(EthernetSegment, vlan_tag);
  const auto segment = reader.Take<EthernetSegment>();
  const uint16_t word = be16toh(segment.header_bytes);
  const uint16_t header_bytes = (word & kInsertsVlan) != 0 ? 0 : word;
  FrameOffloads& offloads = request.offloads = {.header_bytes = header_bytes};
  offloads.Set(FrameOffloads::kIpChecksum, (segment.checksums & MLX5_ETH_WQE_L3_CSUM) != 0);
  offloads.Set(FrameOffloads::kTransportChecksum, (segment.checksums & MLX5_ETH_WQE_L4_CSUM) != 0);
  if ((word & kInsertsVlan) != 0) {
    offloads.Set(FrameOffloads::kInsertVlan);
    offloads.Set(FrameOffloads::kServiceVlan, (word & kInsertsServiceVlan) != 0);
    offloads.vlan_tag = be16toh(segment.vlan_tag);
  }
  if (request.opcode == Opcode::kSendSegmented) {
    offloads.segment_bytes = be16toh(segment.mss);
    if (opcode_modifier == kEqualFramesModifier) request.opcode = Opcode::kSendFrames;
  }
  if (request.opcode == Opcode::kSendFrames && header_bytes != 0)
    return Fault::kMalformedDescriptor;

  // What the segment itself has no room for fills as many more as it needs.
  constexpr size_t kUnit = sizeof segment;
  reader.Skip((header_bytes + kUnit - 1 - sizeof segment.vlan_tag) / kUnit * kUnit);
  if (reader.overran()) return Fault::kMalformedDescriptor;
  request.sges.Add({header_offset, header_bytes}, /*is_inline=*/true);
  return Fault::kNone;
}

void EncodeFrame(const ReceivedFrame& frame, const Completion& completion, mlx5_cqe64& cqe) {
  constexpr size_t kHashOffset = 12;
  constexpr int kFragmentBit = 1 << 7;
  constexpr uint32_t kFillerBit = 1U << 31;
  const FrameReport& report = frame.report;
  const auto when = [&](FrameReport::Flag flag, int bits) { return report.Has(flag) ? bits : 0; };

  const uint32_t hash = htobe32(report.hash);
  auto* bytes = reinterpret_cast<uint8_t*>(&cqe);
  memcpy(bytes + kHashOffset, &hash, sizeof hash);
  bytes[kHashOffset + sizeof hash] = HashKindOf(report);
  cqe.hds_ip_ext = MLX5_CQE_L2_OK | when(FrameReport::kIpGood, MLX5_CQE_L3_OK) |
                   when(FrameReport::kTransportGood, MLX5_CQE_L4_OK);
  cqe.l4_hdr_type_etc = when(FrameReport::kFragment, kFragmentBit) | TransportKindOf(report) << 4 |
                        when(FrameReport::kIpv4, MLX5_CQE_L3_HDR_TYPE_IPV4 << 2) |
                        when(FrameReport::kIpv6, MLX5_CQE_L3_HDR_TYPE_IPV6 << 2) |
                        when(FrameReport::kVlanStripped, 1);
  cqe.vlan_info = htobe16(report.vlan_tag);
  if (report.Has(FrameReport::kFlowTagged)) cqe.sop_drop_qpn = htobe32(report.flow_tag);
  if (frame.strides == 0) return;
  cqe.wqe_id = cqe.wqe_counter;
  cqe.wqe_counter = htobe16(frame.first_stride);
  cqe.byte_cnt = htobe32((completion.length == 0 ? kFillerBit : 0) | uint32_t{frame.strides} << 16 |
                         completion.length);
}

absl::StatusOr<std::unique_ptr<ReceiveRing>> StridingRing::Create(RingMemory memory) {
  VRNIC_RETURN_IF_ERROR(kStridingQueue.Check(memory.entries));
  VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, MLX5_RCV_DBR));
  return std::make_unique<StridingRing>(std::move(memory.entries), std::move(counter));
}

Fault StridingRing::Decode(uint32_t position, ReceiveRequest& request) {
  request.tag = position & kCounterMask16;
  request.sges.Clear();
  request.sges.Add(ToSge(entries().Copy<mlx5_mprq_wqe>(position).dseg));
  return Fault::kNone;
}

}  // namespace vrnic::daemon::mlx5
