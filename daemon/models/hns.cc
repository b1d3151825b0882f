// The limits are those of HiSilicon's first engine, HIP06, which are the tighter ones; the identity
// is HIP09's, since libhns has UD only there. V1_ and V2_ stand for HNS_ROCE_V1_ and HNS_ROCE_V2_
// in the headers of Linux's driver.
#include "daemon/formats/formats.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {
namespace {

constexpr Card kHiSilicon = {
    .identity = {.card = "HiSilicon RoCE",
                 .provider = "hns",
                 .vendor_id = 0x19e5,
                 .pci_vendor = 0x19e5,
                 .pci_device = 0xa228,
                 .hardware_version = 0x130,
                 .firmware_version = 1ULL << 32},
    .limits =
        {
            .max_pd = 1 << 15,      // V1_MAX_PD_NUM.
            .max_mr = 1 << 19,      // V1_MAX_MTPT_NUM.
            .max_mw = 1 << 19,      // The driver says 0, and takes windows from the same table.
            .max_cq = 1 << 16,      // V1_MAX_CQ_NUM.
            .max_cqe = 1 << 15,     // V1_MAX_CQE_NUM.
            .max_qp = 1 << 18,      // V1_MAX_QP_NUM.
            .max_qp_wr = 1 << 14,   // V1_MAX_WQE_NUM.
            .max_sge = 2,           // V1_SG_NUM.
            .max_recv_sge = 2,      // Likewise.
            .max_sge_rd = 2,        // As for a send, in hns_roce_query_device.
            .max_inline_data = 32,  // V1_INLINE_SIZE.
            .max_qp_rd_atom = 128,  // V1_MAX_QP_DEST_RDMA.
            .max_qp_init_rd_atom = 128,          // V1_MAX_QP_INIT_RDMA.
            .max_srq = 1 << 20,                  // V2_MAX_SRQ_NUM.
            .max_srq_wr = 1 << 15,               // V2_MAX_SRQ_WR.
            .max_srq_sge = 2,                    // As for any receive.
            .max_ah = 1 << 20,                   // Chosen: the driver says 0, and has no limit.
            .max_message_bytes = 1U << 31,       // HNS_ROCE_MAX_MSG_LEN.
            .completion_vectors = 32,            // HIP06's completion event queues.
            .max_cq_moderation_count = 0xffff,   // All that ibv_modify_cq can ask for.
            .max_cq_moderation_period = 0xffff,  // Likewise.
            .gid_table_length = 16,              // V1_GID_NUM.
            .min_ack_timeout = kShortestSafeAckTimeout,
            .max_fast_reg_pages = 512,  // HNS_ROCE_FRMR_MAX_PA.
        },
    .features = {.uc = true,
                 .ud = true,
                 .srq = true,
                 .atomics = true,
                 .immediates = true,
                 .memory_windows = true,
                 .fast_registration = true,
                 .reregistration = true,
                 .path_migration = true},
    .native_only = {.uc = true, .fast_registration = true, .path_migration = true},
    .rounds_read_depths = true,
    .max_ports = 6,
    .max_mtu = 4096,
    .lanes = 4,
    .lane_gbps = 50,
    .has_sq_error = false,
    .provider_least_depth = 64,
};

// Later drivers have these.
constexpr HardwareCounter kHnsCounters[] = {
    {"hw_counters/rx_pkt", Total<&DeviceCounters::received_packets>},
    {"hw_counters/tx_pkt", Total<&DeviceCounters::sent_packets>},
    {"hw_counters/cq_cqe", Total<&DeviceCounters::completions>},
    {"hw_counters/trp_get_mpt_err_pkt", kRemoteKeyFaults},
    {"hw_counters/rx_err_pkt", Drops<Drop::kUnknownQp, Drop::kQpNotReady, Drop::kWrongService,
                                     Drop::kWrongSource, Drop::kWrongQkey, Drop::kOutOfSequence>},
    {"hw_counters/tx_err_pkt", Drops<Drop::kNoRoute, Drop::kPortDown>},
};

}  // namespace

constexpr Model kHnsModel = {
    .name = "hns", .card = kHiSilicon, .format = HnsFormat, .counters = kHnsCounters};

}  // namespace vrnic::daemon
