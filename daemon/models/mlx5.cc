#include "daemon/formats/formats.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {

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
                     // 16.8 ms. A peer on another shard can lose its core for a shorter time.
                     .min_ack_timeout = 12,
                 },
             .features = {.uc = true,
                          .ud = true,
                          .srq = true,
                          .atomics = true,
                          .memory_windows = true,
                          .multicast = true,
                          .timestamps = true},
             .rounds_read_depths = true,
             .max_ports = 2,
             .max_mtu = 4096,
             .lanes = 4,
             .lane_gbps = 25},
    .format = Mlx5Format,
};

}  // namespace vrnic::daemon
