// What liberdma and the erdma driver tell each other.
#include <rdma/erdma-abi.h>

#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kErdmaEntryBytes = 32;
constexpr uint32_t kErdmaBlocksPerSend = 4;
constexpr uint32_t kErdmaRecordBytes = 16;
constexpr uint32_t kErdmaDoorbellPages = 3;

absl::Status CheckErdmaBuffer(const Range& buffer, uint32_t given_bytes) {
  if (buffer.length <= given_bytes) return absl::OkStatus();
  return Error(EINVAL, "the queue needs %u bytes, and its buffer has %u", buffer.length,
               given_bytes);
}

class Erdma : public Provider {
 public:
  std::string_view name() const override { return "erdma"; }
  uint32_t driver() const override { return RDMA_DRIVER_ERDMA; }
  uint32_t abi_version() const override { return ERDMA_ABI_VERSION; }
  uint64_t FileBytes() const override { return kErdmaDoorbellPages * getpagesize(); }

  absl::StatusOr<QueueLayout> CqLayout(const Command& command, uint32_t cqe) const override {
    const auto request = command.ProviderRequest<erdma_ureq_create_cq>();
    const Range entries{request.qbuf_va, RingBytes(cqe, kErdmaEntryBytes)};
    VRNIC_RETURN_IF_ERROR(CheckErdmaBuffer(entries, request.qbuf_len));
    return QueueLayout{.buffer = entries,
                       .ring = {entries, kErdmaEntryBytes, {request.db_record_va, sizeof(__u64)}}};
  }

  absl::StatusOr<QueueLayout> QpLayout(const Command& command, const QpShape& qp) const override {
    if (qp.type != v1::QP_TYPE_RC) return Error(EOPNOTSUPP, "liberdma drives only RC QPs");
    if (qp.max_send_wr == 0 || qp.max_recv_wr == 0) {
      return Error(EINVAL, "an erdma QP needs room for a send and for a receive");
    }
    const auto request = command.ProviderRequest<erdma_ureq_create_qp>();
    const Range record{request.db_record_va, kErdmaRecordBytes};
    const Range sends{request.qbuf_va,
                      RingBytes(qp.max_send_wr, kErdmaBlocksPerSend * kErdmaEntryBytes)};
    const Range receives{sends.address + InCardPages(sends.length),
                         RingBytes(qp.max_recv_wr, kErdmaEntryBytes)};
    const Range buffer{sends.address, InCardPages(sends.length) + receives.length};
    VRNIC_RETURN_IF_ERROR(CheckErdmaBuffer(buffer, request.qbuf_len));
    return QueueLayout{.buffer = buffer,
                       .ring = {sends, kErdmaEntryBytes, record},
                       .receive_ring = {receives, kErdmaEntryBytes, record}};
  }

  void AnswerContext(Command& command, const v1::Device& device) const override {
    const uint64_t page = getpagesize();
    command.RespondToProvider(erdma_uresp_alloc_ctx{
        .dev_id = device.identity().pci_device(), .sdb = 0, .rdb = page, .cdb = 2 * page});
  }

  void AnswerCq(Command& command, const QueueLayout& layout, uint32_t number,
                ib_uverbs_create_cq_resp& /*response*/) const override {
    command.RespondToProvider(erdma_uresp_create_cq{number, layout.ring.count()});
  }

  void AnswerQp(Command& command, const QueueLayout& layout,
                ib_uverbs_create_qp_resp& response) const override {
    command.RespondToProvider(erdma_uresp_create_qp{
        .qp_id = response.qpn,
        .num_sqe = layout.ring.count(),
        .num_rqe = layout.receive_ring.count(),
        .rq_offset = static_cast<uint32_t>(InCardPages(layout.ring.entries.length))});
  }
};

}  // namespace

const Provider& ErdmaProvider() {
  static const Erdma provider;
  return provider;
}

}  // namespace vrnic::agent
