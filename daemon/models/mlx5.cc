#include "daemon/formats/formats.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {
namespace {

uint64_t OutOfBuffer(const DeviceCounters& counters) {
  return counters.rnr_naks_sent.value() + Drops<Drop::kNoReceive>(counters);
}

constexpr HardwareCounter kMlx5Counters[] = {
    {"counters/port_xmit_data", Total<&DeviceCounters::sent_bytes, 4>},
    {"counters/port_xmit_packets", Total<&DeviceCounters::sent_packets>},
    {"counters/port_rcv_data", Total<&DeviceCounters::received_bytes, 4>},
    {"counters/port_rcv_packets", Total<&DeviceCounters::received_packets>},
    {"hw_counters/local_ack_timeout_err", Total<&DeviceCounters::ack_timeouts>},
    {"hw_counters/out_of_buffer", OutOfBuffer},
    {"hw_counters/out_of_sequence", Drops<Drop::kOutOfSequence>},
    {"hw_counters/req_remote_access_errors", Faults<Fault::kPeerAccessError>},
    {"hw_counters/req_remote_invalid_request", Faults<Fault::kPeerInvalidRequest>},
    {"hw_counters/resp_local_length_error", Faults<Fault::kReceiveTooShort>},
    {"hw_counters/resp_remote_access_errors", kRemoteKeyFaults},
    {"hw_counters/rnr_nak_retry_err", Total<&DeviceCounters::rnr_naks_received>},
};

}  // namespace

constexpr Model kMlx5Model = {
    .name = "mlx5",
    .card = {.identity = {.card = "ConnectX-5",
                          .provider = "mlx5",
                          .vendor_id = 0x02c9,
                          .pci_vendor = 0x15b3,
                          .pci_device = 0x1017,
                          .hardware_version = 0,
                          .firmware_version = 16ULL << 32 | 35 << 16 | 1012},
             .limits =
                 {
                     // Half of each 24-bit space of numbers stays free, so that a freed number is
                     // slow to come back. Regions and windows share theirs.
                     .max_pd = 1 << 23,
                     .max_mr = 1 << 22,
                     .max_mw = 1 << 22,
                     // QPs and CQs share a context's doorbell slots.
                     .max_cq = 1 << 17,
                     .max_cqe = (1 << 22) - 1,
                     .max_qp = 1 << 17,
                     .max_qp_wr = 1 << 15,
                     // As Linux's driver counts: 512 bytes, less the control and address segments.
                     .max_sge = 30,
                     .max_recv_sge = 30,
                     .max_sge_rd = 30,
                     // A 1024-byte UD descriptor. libmlx5 leaves less for RC and UC.
                     .max_inline_data = 956,
                     .max_qp_rd_atom = 16,
                     .max_qp_init_rd_atom = 16,
                     .max_srq = 1 << 23,
                     .max_srq_wr = (1 << 15) - 1,
                     .max_srq_sge = 31,
                     .max_ah = 0x7fff'ffff,
                     .max_mcast_grp = 1 << 21,
                     .max_mcast_qp_attach = 240,
                     .max_message_bytes = 1 << 30,
                     .completion_vectors = 8,
                     // The widths of the fields in the card's CQ context.
                     .max_cq_moderation_count = 0xffff,
                     .max_cq_moderation_period = 0xfff,
                     .gid_table_length = 256,
                     .min_ack_timeout = kShortestSafeAckTimeout,
                     // Less than the card takes, since a list is read in one step of the engine.
                     .max_fast_reg_pages = 512,
                     .pkey_table_length = 128,
                     // Less than the card takes, since each frame is tried against every rule.
                     .max_flows = 4096,
                     .max_indirection_tables = 1024,
                     // Chosen, within what a command of Linux's can name.
                     .max_indirection_table_size = 2048,
                     .max_tso_bytes = 256 << 10,
                 },
             .features = {.uc = true,
                          .ud = true,
                          .srq = true,
                          .atomics = true,
                          .immediates = true,
                          .memory_windows = true,
                          .multicast = true,
                          .timestamps = true,
                          .fast_registration = true,
                          .reregistration = true,
                          .path_migration = true,
                          .xrc = true,
                          .dc = true,
                          .on_demand_paging = true,
                          .indirect_keys = true,
                          .block_signatures = true,
                          .dmabuf = true,
                          .masked_atomics = true,
                          .calc = true,
                          .cross_channel = true,
                          .wqe_signatures = true,
                          .scatter_to_cqe = true,
                          .cqe_compression = true,
                          .real_time_timestamps = true,
                          .raw_packet = true,
                          .flow_steering = true,
                          .rss = true,
                          .checksum_offload = true,
                          .vlan_offload = true,
                          .tso = true,
                          .multi_packet_wqes = true,
                          .striding_receives = true},
             .native_only = {.fast_registration = true, .calc = true},
             .rounds_read_depths = true,
             .max_ports = 2,
             .max_mtu = 4096,
             .lanes = 4,
             .lane_gbps = 25,
             .has_short_atomics = true,
             .ethernet = {.last_flow_priority = 15,
                          .priority_errno = ENOMEM,
                          .hashes_one_protocol = true,
                          .rss_starts_ready = true,
                          .programs_strip_vlans = true},
             .provider_doubles_srqs = true},
    .format = Mlx5Format,
    .infiniband = true,
    .counters = kMlx5Counters,
};

}  // namespace vrnic::daemon
