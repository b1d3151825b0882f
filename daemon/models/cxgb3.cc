// The figures are from iw_cxgb3, which left Linux after 5.4. T3's provider has left rdma-core too,
// so the rings are libsiw's.
#include <cerrno>

#include "daemon/formats/siw/format.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {
namespace {

constexpr Card kChelsioT3 = {
    .identity = {.card = "Chelsio T3",
                 .provider = "siw",
                 .vendor_id = 0x1425,
                 .pci_vendor = 0x1425,
                 .pci_device = 0x0023,  // A T320X.
                 .hardware_version = 2,
                 .firmware_version = 7ULL << 32 | 12 << 16},
    .limits =
        {
            .max_pd = (1 << 15) - 1,   // T3_MAX_NUM_PD, less one.
            .max_mr = 1 << 15,         // T3_MAX_NUM_STAG.
            .max_mw = (1 << 15) - 1,   // rnic_init.
            .max_cq = (1 << 15) - 1,   // T3_MAX_NUM_CQ, less one.
            .max_cqe = 65536,          // T3_MAX_CQ_DEPTH.
            .max_qp = (1 << 15) - 32,  // T3_MAX_NUM_QP, less 32.
            .max_qp_wr = 1023,         // T3_MAX_QP_DEPTH.
            .max_sge = 4,              // T3_MAX_SGE.
            .max_recv_sge = 4,
            .max_sge_rd = 1,        // iwch_query_device.
            .max_inline_data = 64,  // T3_MAX_INLINE.
            .max_qp_rd_atom = 8,    // rnic_init.
            .max_qp_init_rd_atom = 8,
            .max_message_bytes = 1U << 31,  // vrnic's longest; the driver says 4 GiB.
            .completion_vectors = 1,        // iwch_register_device.
            .gid_table_length = 1,          // iwch_query_port.
            .max_fast_reg_pages = 10,       // T3_MAX_FASTREG_DEPTH.
            .max_mr_pages = 1 << 20,        // T3_MAX_MR_SIZE.
        },
    .features = {.memory_windows = true,
                 .fast_registration = true,
                 .reregistration = true,
                 .stag_rules = true},
    .native_only = {.memory_windows = true,
                    .fast_registration = true,
                    .reregistration = true,
                    .stag_rules = true},
    .max_ports = 2,  // iwch_query_gid.
    .max_mtu = 4096,
    .lanes = 4,  // iwch_query_port.
    .lane_gbps = 5,
    .gids = GidScheme::kMacAlone,
    // The defaults of iwch_cm.c.
    .iwarp = {.mpa = {.revision = 1, .crc = true, .peer_to_peer = false},
              .strict_states = true,
              .access_switches = true,
              .read_sink_needs_remote_write = true,
              .only_fatal_events = false,
              .reports_resets = true,
              .rejection_errno = ECONNREFUSED},
};

const RingFormat& T3Format() {
  static constexpr SiwFormat kFormat(
      {.sges = kChelsioT3.limits.max_sge, .inline_bytes = kChelsioT3.limits.max_inline_data});
  return kFormat;
}

// The card counts TCP segments, and these count FPDUs.
constexpr HardwareCounter kT3Counters[] = {
    {"hw_counters/tcpInSegs", Total<&DeviceCounters::received_packets>, true},
    {"hw_counters/tcpOutSegs", Total<&DeviceCounters::sent_packets>, true},
    {"hw_counters/tcpInErrs", Faults<Fault::kBadCrc, Fault::kBadMarker>, true},
    {"hw_counters/tcpEstabResets", Faults<Fault::kConnectionLost>, true},
};

}  // namespace

constexpr Model kCxgb3Model = {.name = "cxgb3",
                               .card = kChelsioT3,
                               .format = T3Format,
                               .protocol = Protocol::kIwarp,
                               .counters = kT3Counters};

}  // namespace vrnic::daemon
