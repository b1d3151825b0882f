#include "daemon/formats/mlx4/ethernet.h"

namespace vrnic::daemon::mlx4 {

Fault DecodeEthernet(DescriptorReader& reader, const mlx4_wqe_ctrl_seg& control,
                     WorkRequest& request) {
  // The word that ends with the size starts with the tag.
  constexpr uint32_t kInsertsCustomerVlan = 1 << 14;
  constexpr uint32_t kInsertsServiceVlan = 1 << 15;
  const uint32_t vlan = be32toh(control.bf_qpn);
  const uint32_t flags = be32toh(control.srcrb_flags);
  FrameOffloads& offloads = request.offloads = {.vlan_tag = static_cast<uint16_t>(vlan >> 16)};
  offloads.Set(FrameOffloads::kIpChecksum, (flags & MLX4_WQE_CTRL_IP_HDR_CSUM) != 0);
  offloads.Set(FrameOffloads::kTransportChecksum, (flags & MLX4_WQE_CTRL_TCP_UDP_CSUM) != 0);
  offloads.Set(FrameOffloads::kInsertVlan,
               (vlan & (kInsertsCustomerVlan | kInsertsServiceVlan)) != 0);
  offloads.Set(FrameOffloads::kServiceVlan, (vlan & kInsertsServiceVlan) != 0);
  if (request.opcode != Opcode::kSendSegmented) return Fault::kNone;

  const uint32_t sizes = be32toh(reader.Peek<uint32_t>());
  offloads.segment_bytes = static_cast<uint16_t>(sizes >> 16);
  offloads.header_bytes = static_cast<uint16_t>(sizes);
  const Sge header{reader.offset() + sizeof sizes, offloads.header_bytes};
  constexpr size_t kUnit = sizeof(mlx4_wqe_data_seg);
  reader.Skip((sizeof sizes + header.length + kUnit - 1) / kUnit * kUnit);
  if (reader.overran()) return Fault::kMalformedDescriptor;
  request.sges.Add(header, /*is_inline=*/true);
  return Fault::kNone;
}

void EncodeFrame(const FrameReport& report, mlx4_cqe& cqe) {
  static constexpr std::pair<FrameReport::Flag, uint32_t> kStatusBits[] = {
      {FrameReport::kIpv4, MLX4_CQE_STATUS_IPV4_PKT},
      {FrameReport::kIpv6, 1 << 24},
      {FrameReport::kTcp, 1 << 26},
      {FrameReport::kUdp, 1 << 27},
      {FrameReport::kIpGood, MLX4_CQE_STATUS_IP_HDR_CSUM_OK},
      {FrameReport::kTransportGood, MLX4_CQE_STATUS_TCP_UDP_CSUM_OK}};
  constexpr uint32_t kIpv4Fragment = 1 << 23;
  uint32_t status =
      report.Has(FrameReport::kFragment) && report.Has(FrameReport::kIpv4) ? kIpv4Fragment : 0;
  for (const auto& [flag, bit] : kStatusBits) status |= report.Has(flag) ? bit : 0;
  cqe.status = htobe32(status);
  cqe.immed_rss_invalid = htobe32(report.hash);
  cqe.sl_vid = htobe16(report.vlan_tag);
  if (report.Has(FrameReport::kVlanStripped))
    cqe.vlan_my_qpn |= htobe32(MLX4_CQE_VLAN_PRESENT_MASK);
}

}  // namespace vrnic::daemon::mlx4
