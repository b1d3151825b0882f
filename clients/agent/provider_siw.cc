// What libsiw and the siw driver tell each other. The driver allocates the rings, and the library
// maps them from the device's file.
#include <rdma/siw-abi.h>

#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

// The file is sparse. This is room for 16,384 QPs of 1024 sends and 1024 receives.
constexpr uint64_t kSiwFileBytes = uint64_t{1} << 32;
constexpr uint32_t kSiwMostEntries = 1 << 20;

static_assert(abi::kFirstRingInFile > SIW_INVAL_UOBJ_KEY);

class Siw : public Provider {
 public:
  std::string_view name() const override { return "siw"; }
  uint32_t driver() const override { return RDMA_DRIVER_SIW; }
  uint32_t abi_version() const override { return SIW_ABI_VERSION; }
  uint64_t FileBytes() const override { return kSiwFileBytes; }

  absl::StatusOr<QueueLayout> CqLayout(const Command& command, uint32_t cqe) const override {
    if (cqe == 0 || cqe > kSiwMostEntries) return Error(EINVAL, "no CQ holds %u completions", cqe);
    const Range entries{command.AllocatedAt(kBufferRole), RingBytes(cqe, sizeof(siw_cqe))};
    const Range arm{entries.address + entries.length, sizeof(siw_cq_ctrl)};
    return QueueLayout{.buffer = {entries.address, entries.length + arm.length},
                       .ring = {entries, sizeof(siw_cqe), arm},
                       .allocate_buffer = true};
  }

  absl::StatusOr<QueueLayout> QpLayout(const Command& command, const QpShape& qp) const override {
    if (qp.type != v1::QP_TYPE_RC) return Error(EOPNOTSUPP, "libsiw drives only RC QPs");
    if (std::max(qp.max_send_wr, qp.max_recv_wr) > kSiwMostEntries) {
      return Error(EINVAL, "no QP holds %u sends and %u receives", qp.max_send_wr, qp.max_recv_wr);
    }
    const uint64_t page = getpagesize();
    const Range sends{command.AllocatedAt(kBufferRole), RingBytes(qp.max_send_wr, sizeof(siw_sqe))};
    const uint64_t offset = (sends.length + page - 1) / page * page;
    const Range receives{sends.address + offset, RingBytes(qp.max_recv_wr, sizeof(siw_rqe))};
    return QueueLayout{.buffer = {sends.address, offset + receives.length},
                       .ring = {sends, sizeof(siw_sqe)},
                       .receive_ring = {receives, sizeof(siw_rqe)},
                       .allocate_buffer = true};
  }

  void AnswerContext(Command& command, const v1::Device& device) const override {
    command.RespondToProvider(siw_uresp_alloc_ctx{.dev_id = device.identity().pci_device()});
  }

  void AnswerCq(Command& command, const QueueLayout& layout, uint32_t number,
                ib_uverbs_create_cq_resp& /*response*/) const override {
    command.RespondToProvider(
        siw_uresp_create_cq{number, layout.ring.count(), layout.ring.entries.address});
  }

  void AnswerQp(Command& command, const QueueLayout& layout,
                ib_uverbs_create_qp_resp& response) const override {
    response.max_send_wr = layout.ring.count();
    response.max_recv_wr = layout.receive_ring.count();
    command.RespondToProvider(siw_uresp_create_qp{.qp_id = response.qpn,
                                                  .num_sqe = response.max_send_wr,
                                                  .num_rqe = response.max_recv_wr,
                                                  .sq_key = layout.ring.entries.address,
                                                  .rq_key = layout.receive_ring.entries.address});
  }
};

}  // namespace

const Provider& SiwProvider() {
  static const Siw provider;
  return provider;
}

}  // namespace vrnic::agent
