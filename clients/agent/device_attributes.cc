#include "clients/agent/device_attributes.h"

#include <infiniband/verbs.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "proto/abi/verbs.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kVerbsMajor = 231;
constexpr uint32_t kFirstVerbsMinor = 192;

constexpr uint8_t kPhysicalStateDisabled = 3;
constexpr uint8_t kPhysicalStateLinkUp = 5;

struct Code {
  uint32_t value;
  uint8_t code;
  const char* name = "";
};
constexpr Code kWidthCodes[] = {{1, 1}, {4, 2}, {8, 4}, {12, 8}, {2, 16}};
constexpr Code kLaneSpeedCodes[] = {{5, 2, "DDR"},   {10, 4, "QDR"},  {14, 16, "FDR"},
                                    {25, 32, "EDR"}, {50, 64, "HDR"}, {100, 128, "NDR"}};

uint8_t CodeOf(std::span<const Code> codes, uint32_t value) {
  const auto found = std::ranges::find(codes, value, &Code::value);
  return found != codes.end() ? found->code : 1;
}

uint32_t CapabilityFlags(const v1::Device& device) {
  uint32_t flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID;
  if (device.protocol() != v1::PROTOCOL_IWARP) flags |= IBV_DEVICE_RC_RNR_NAK_GEN;
  if (HasFeature(device, v1::FEATURE_UD)) flags |= IBV_DEVICE_BAD_QKEY_CNTR;
  if (HasFeature(device, v1::FEATURE_MEMORY_WINDOWS)) {
    flags |= IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  }
  if (HasFeature(device, v1::FEATURE_PATH_MIGRATION)) flags |= IBV_DEVICE_AUTO_PATH_MIG;
  if (HasFeature(device, v1::FEATURE_XRC)) flags |= IBV_DEVICE_XRC;
  if (HasFeature(device, v1::FEATURE_CHECKSUM_OFFLOAD)) flags |= IBV_DEVICE_RAW_IP_CSUM;
  if (HasFeature(device, v1::FEATURE_FLOW_STEERING)) flags |= IBV_DEVICE_MANAGED_FLOW_STEERING;
  if (device.limits().pkey_table_length() != 0) flags |= IBV_DEVICE_BAD_PKEY_CNTR;
  return flags;
}

uint32_t CappedProduct(uint32_t a, uint32_t b) {
  return std::min<uint64_t>(uint64_t{a} * b, INT32_MAX);
}

}  // namespace

NodeKind NodeKindOf(const v1::Device& device) {
  if (device.protocol() == v1::PROTOCOL_IWARP) return {IBV_NODE_RNIC, "RNIC", "iw"};
  return {IBV_NODE_CA, "CA", device.protocol() == v1::PROTOCOL_INFINIBAND ? "ib" : "roce"};
}

std::string VerbsFileName(const v1::Device& device) {
  return absl::StrFormat("uverbs%u", device.index());
}

uint32_t VerbsDeviceNumber(const v1::Device& device) {
  return makedev(kVerbsMajor, kFirstVerbsMinor + device.index());
}

std::string FirmwareVersion(const v1::Device& device) {
  const uint64_t version = device.identity().firmware_version();
  return absl::StrFormat("%u.%u.%04u", version >> 32, version >> 16 & 0xffff, version & 0xffff);
}

bool HasFeature(const v1::Device& device, v1::Feature feature) {
  return std::ranges::count(device.features(), feature) != 0 &&
         std::ranges::count(device.native_only_features(), feature) == 0;
}

ib_uverbs_query_device_resp DeviceAttributes(const v1::Device& device) {
  const v1::Identity& identity = device.identity();
  const v1::Limits& limits = device.limits();
  return {
      .fw_ver = identity.firmware_version(),
      .node_guid = htobe64(device.node_guid()),
      .sys_image_guid = htobe64(device.node_guid()),
      .max_mr_size = limits.max_mr_pages() != 0 ? limits.max_mr_pages() * kPageBytes : UINT64_MAX,
      .page_size_cap = ~uint64_t{4095},
      .vendor_id = identity.vendor_id(),
      .vendor_part_id = identity.pci_device(),
      .hw_ver = identity.hardware_version(),
      .max_qp = limits.max_qp(),
      .max_qp_wr = limits.max_qp_wr(),
      .device_cap_flags = CapabilityFlags(device),
      .max_sge = std::min(limits.max_sge(), limits.max_recv_sge()),
      .max_sge_rd = limits.max_sge_rd(),
      .max_cq = limits.max_cq(),
      .max_cqe = limits.max_cqe(),
      .max_mr = limits.max_mr(),
      .max_pd = limits.max_pd(),
      .max_qp_rd_atom = limits.max_qp_rd_atom(),
      .max_res_rd_atom = CappedProduct(limits.max_qp(), limits.max_qp_rd_atom()),
      .max_qp_init_rd_atom = limits.max_qp_init_rd_atom(),
      .atomic_cap = HasFeature(device, v1::FEATURE_ATOMICS) ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
      .max_mw = HasFeature(device, v1::FEATURE_MEMORY_WINDOWS) ? limits.max_mw() : 0,
      .max_mcast_grp = limits.max_mcast_grp(),
      .max_mcast_qp_attach = limits.max_mcast_qp_attach(),
      .max_total_mcast_qp_attach =
          CappedProduct(limits.max_mcast_grp(), limits.max_mcast_qp_attach()),
      .max_ah = HasFeature(device, v1::FEATURE_UD) ? limits.max_ah() : 0,
      .max_srq = limits.max_srq(),
      .max_srq_wr = limits.max_srq_wr(),
      .max_srq_sge = limits.max_srq_sge(),
      .max_pkeys = static_cast<uint16_t>(device.ports().empty() ? 0 : device.ports(0).pkeys_size()),
      .local_ca_ack_delay = static_cast<uint8_t>(limits.min_ack_timeout()),
      .phys_port_cnt = static_cast<uint8_t>(device.ports_size()),
  };
}

ib_uverbs_query_port_resp PortAttributes(const v1::Device& device, const v1::Port& port) {
  const bool ethernet = port.link_layer() == v1::LINK_LAYER_ETHERNET;
  const bool roce = device.protocol() == v1::PROTOCOL_ROCE_V2;
  return {
      .port_cap_flags = (roce ? uint32_t{IBV_PORT_IP_BASED_GIDS} : 0) |
                        (ethernet ? uint32_t{IBV_PORT_CM_SUP} : 0),
      .max_msg_sz = device.limits().max_message_bytes(),
      .bad_pkey_cntr = port.pkey_violations(),
      .qkey_viol_cntr = port.qkey_violations(),
      .gid_tbl_len = device.limits().gid_table_length(),
      .pkey_tbl_len = static_cast<uint16_t>(port.pkeys_size()),
      .lid = static_cast<uint16_t>(port.lid()),
      .state = static_cast<uint8_t>(port.active() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN),
      .max_mtu = MtuCode(port.max_mtu()),
      .active_mtu = MtuCode(port.active_mtu()),
      .active_width = CodeOf(kWidthCodes, port.lanes()),
      .active_speed = CodeOf(kLaneSpeedCodes, port.lane_gbps()),
      .phys_state = port.active() ? kPhysicalStateLinkUp : kPhysicalStateDisabled,
      .link_layer =
          ethernet ? uint8_t{IBV_LINK_LAYER_ETHERNET} : uint8_t{IBV_LINK_LAYER_INFINIBAND},
      .flags = roce ? uint8_t{IBV_QPF_GRH_REQUIRED} : uint8_t{0},
  };
}

std::string RateOf(const v1::Port& port) {
  const auto* speed = std::ranges::find(kLaneSpeedCodes, port.lane_gbps(), &Code::value);
  return absl::StrFormat("%u Gb/sec (%uX %s)", port.lanes() * port.lane_gbps(), port.lanes(),
                         speed != std::end(kLaneSpeedCodes) ? speed->name : "SDR");
}

uint8_t MtuCode(uint32_t bytes) { return bytes < 256 ? 0 : std::bit_width(bytes / 256); }

uint32_t MtuBytes(uint8_t code) {
  return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0;
}

// As a ConnectX-5's: nothing on UC, and on UD only what is sent.
Paging PagingOf(const v1::Device& device) {
  if (!HasFeature(device, v1::FEATURE_ON_DEMAND_PAGING)) return {};
  constexpr uint32_t kReliable = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE |
                                 IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |
                                 IBV_ODP_SUPPORT_SRQ_RECV;
  return {.general = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
          .rc = kReliable | IBV_ODP_SUPPORT_RECV,
          .ud = IBV_ODP_SUPPORT_SEND,
          .xrc = HasFeature(device, v1::FEATURE_XRC) ? kReliable : 0,
          .dc = HasFeature(device, v1::FEATURE_DC) ? kReliable : 0};
}

}  // namespace vrnic::agent
