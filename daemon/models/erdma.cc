// "Driver" is drivers/infiniband/hw/erdma of Linux 6.1. It reads the figures marked "chosen" from
// the firmware.
#include "daemon/formats/formats.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {
namespace {

constexpr Card kErdmaOnIwarp = {
    .identity = {.card = "Elastic RDMA Adapter",
                 .provider = "erdma",
                 .vendor_id = 0x1ded,
                 .pci_vendor = 0x1ded,
                 .pci_device = 0x107f,
                 .hardware_version = 0,
                 .firmware_version = 2 << 16},
    .limits =
        {
            .max_pd = 128 * 1024,           // ERDMA_MAX_PD.
            .max_mr = 128 * 1024,           // The driver has twice as many as QPs.
            .max_cq = 128 * 1024 - 1,       // Likewise, less one.
            .max_cqe = 1 << 20,             // Chosen.
            .max_qp = 64 * 1024 - 1,        // Chosen: 64 blocks of ERDMA_NQP_PER_QBLOCK, less one.
            .max_qp_wr = 8192,              // ERDMA_MAX_SEND_WR.
            .max_sge = 6,                   // ERDMA_MAX_SEND_SGE.
            .max_recv_sge = 1,              // ERDMA_MAX_RECV_SGE.
            .max_sge_rd = 1,                // ERDMA_MAX_SGE_RD.
            .max_inline_data = 96,          // ERDMA_MAX_INLINE.
            .max_qp_rd_atom = 128,          // ERDMA_MAX_IRD.
            .max_qp_init_rd_atom = 128,     // ERDMA_MAX_ORD.
            .max_message_bytes = 1U << 31,  // As many as a region has.
            .completion_vectors = 31,       // ERDMA_NUM_MSIX_VEC, less one for commands.
            .gid_table_length = 1,          // erdma_query_port.
            .max_fast_reg_pages = 512,      // ERDMA_MAX_FRMR_PA.
            .max_mr_pages = 524288,         // ERDMA_MR_MAX_MTT_CNT.
        },
    .features = {.atomics = true,
                 .immediates = true,
                 .fast_registration = true,
                 .congestion_choice = true},
    .native_only = {.fast_registration = true, .congestion_choice = true},
    .max_ports = 1,
    .max_mtu = 4096,
    .lanes = 4,
    .lane_gbps = 25,
    .gids = GidScheme::kMacAlone,
    .qp_number_bits = 20,  // ERDMA_SQE_HDR_QPN_MASK.
};

constexpr Card kErdmaOnRoce = [] {
  Card card = kErdmaOnIwarp;
  card.limits.max_ah = 64 * 1024;     // Chosen.
  card.limits.gid_table_length = 16;  // Chosen.
  card.limits.min_ack_timeout = kShortestSafeAckTimeout;
  card.features.ud = card.native_only.ud = true;
  card.gids = GidScheme::kRoceV2;
  return card;
}();

// Later drivers have these.
constexpr HardwareCounter kErdmaCounters[] = {
    {"hw_counters/hw_tx_reqs_cnt", Total<&DeviceCounters::sent_messages>},
    {"hw_counters/hw_tx_packets_cnt", Total<&DeviceCounters::sent_packets>},
    {"hw_counters/hw_tx_bytes_cnt", Total<&DeviceCounters::sent_bytes>},
    {"hw_counters/hw_disable_drop_cnt", Drops<Drop::kPortDown>},
    {"hw_counters/hw_rx_packets_cnt", Total<&DeviceCounters::received_packets>},
    {"hw_counters/hw_rx_bytes_cnt", Total<&DeviceCounters::received_bytes>},
    {"hw_counters/hw_rx_pps_limit_drop_cnt", Drops<Drop::kCongestion>},
};

}  // namespace

constexpr Model kErdmaModel = {.name = "erdma",
                               .card = kErdmaOnIwarp,
                               .format = ErdmaFormat,
                               .protocol = Protocol::kIwarp,
                               .card_on_roce = &kErdmaOnRoce,
                               .counters = kErdmaCounters};

}  // namespace vrnic::daemon
