// What libhns and the hns_roce driver tell each other.
#include <rdma/hns-abi.h>

#include <bit>

#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kHnsCqeBytes = 64;
constexpr uint32_t kHnsSegment = 16;
constexpr uint32_t kHnsMostSges = 32;
constexpr uint32_t kHnsInnerSges = 2;
constexpr uint32_t kHnsLogSendBytes = 6;
constexpr uint32_t kHnsLogMostEntries = 15;
constexpr uint32_t kHnsNumbers = 1 << 24;

// In FileState::provider_flags: the library gives every UD QP at least one extra segment for each
// send, as those do that fill in `config`.
constexpr uint32_t kHnsAlwaysExtendsUd = 1;

Range HnsRecord(uint64_t address) { return {address, sizeof(uint32_t)}; }

absl::StatusOr<RingLayout> HnsReceives(uint64_t address, uint32_t count, uint32_t sges,
                                       uint64_t record) {
  if (sges == 0 || sges > kHnsMostSges) return Error(EINVAL, "no hns receive has %u SGEs", sges);
  const uint32_t stride = std::bit_ceil(sges) * kHnsSegment;
  return RingLayout{{address, RingBytes(count, stride)}, stride, HnsRecord(record)};
}

uint32_t HnsExtraSegmentsPerSend(const Command& command, const QpShape& qp) {
  if (qp.type != v1::QP_TYPE_UD) return qp.max_send_sge - std::min(qp.max_send_sge, kHnsInnerSges);
  return std::max(qp.max_send_sge, command.provider_flags() == kHnsAlwaysExtendsUd ? 1U : 0U);
}

class Hns : public Provider {
 public:
  std::string_view name() const override { return "hns"; }
  uint32_t driver() const override { return RDMA_DRIVER_HNS; }
  uint32_t abi_version() const override { return 1; }
  abi::NewQueue::Kind queue_kind() const override { return abi::NewQueue::kExtendedLater; }

  absl::StatusOr<QueueLayout> CqLayout(const Command& command, uint32_t cqe) const override {
    const auto request = command.ProviderRequest<hns_roce_ib_create_cq>();
    if (request.cqe_size != kHnsCqeBytes) return Error(EINVAL, "a CQE has %u bytes", kHnsCqeBytes);
    const Range entries{request.buf_addr, RingBytes(cqe, kHnsCqeBytes)};
    const Range arm = HnsRecord(command.AllocatedAt(kExtraRole));
    return QueueLayout{.buffer = entries,
                       .ring = {entries, kHnsCqeBytes, HnsRecord(request.db_addr), arm},
                       .allocate_extra = true,
                       .wrappers_record = arm.address};
  }

  // The library has a record for each SRQ, but leaves it alone unless it is told to use it, and
  // older ones cannot be.
  absl::StatusOr<QueueLayout> SrqLayout(const Command& command, uint32_t max_wr,
                                        uint32_t max_sge) const override {
    const auto request = command.ProviderRequest<hns_roce_ib_create_srq>();
    VRNIC_ASSIGN_OR_RETURN(RingLayout ring,
                           HnsReceives(request.buf_addr, max_wr, max_sge, request.db_addr));
    ring.extra = {request.que_addr, RingBytes(max_wr, sizeof(uint32_t))};
    return QueueLayout{.buffer = ring.entries, .ring = ring, .wrappers_record = request.db_addr};
  }

  // The sends, their extra segments and the receives each start a page.
  absl::StatusOr<QueueLayout> QpLayout(const Command& command, const QpShape& qp) const override {
    if (qp.type == v1::QP_TYPE_UC) return Error(EOPNOTSUPP, "libhns does not drive UC QPs");
    if (qp.type == v1::QP_TYPE_XRC_SEND) return Error(EOPNOTSUPP, "this card has no XRC");
    const auto request = command.ProviderRequest<hns_roce_ib_create_qp>();
    if (request.log_sq_stride != kHnsLogSendBytes || request.log_sq_bb_count > kHnsLogMostEntries ||
        qp.max_send_sge > kHnsMostSges) {
      return Error(EINVAL, "an hns send queue has at most %u entries of %u bytes and %u SGEs",
                   1U << kHnsLogMostEntries, 1U << kHnsLogSendBytes, kHnsMostSges);
    }
    const uint32_t stride = 1U << kHnsLogSendBytes;
    QueueLayout layout{.ring = {{request.buf_addr, stride << request.log_sq_bb_count},
                                stride,
                                HnsRecord(request.sdb_addr)}};
    uint64_t end = request.buf_addr + InCardPages(layout.ring.entries.length);
    if (const uint32_t each = HnsExtraSegmentsPerSend(command, qp); each != 0) {
      layout.ring.extra = {end, InCardPages(RingBytes(layout.ring.count() * each, kHnsSegment))};
      end += layout.ring.extra.length;
    }
    if (!qp.has_srq && qp.max_recv_wr != 0) {
      VRNIC_ASSIGN_OR_RETURN(layout.receive_ring,
                             HnsReceives(end, qp.max_recv_wr, qp.max_recv_sge, request.db_addr));
      end += layout.receive_ring.entries.length;
    }
    layout.buffer = {request.buf_addr, end - request.buf_addr};
    return layout;
  }

  void AnswerContext(Command& command, const v1::Device& /*device*/) const override {
    if (command.ProviderRequest<hns_roce_ib_alloc_ucontext>().config != 0) {
      command.answer().file.provider_flags = kHnsAlwaysExtendsUd;
    }
    command.RespondToProvider(hns_roce_ib_alloc_ucontext_resp{
        .qp_tab_size = kHnsNumbers, .cqe_size = kHnsCqeBytes, .srq_tab_size = kHnsNumbers});
  }

  void AnswerPd(Command& command, uint32_t number) const override {
    command.RespondToProvider(hns_roce_ib_alloc_pd_resp{number});
  }

  // The library uses the CQ's size as a mask.
  void AnswerCq(Command& command, const QueueLayout& layout, uint32_t number,
                ib_uverbs_create_cq_resp& response) const override {
    response.cqe = layout.ring.count() - 1;
    command.RespondToProvider(hns_roce_ib_create_cq_resp{number, HNS_ROCE_CQ_FLAG_RECORD_DB});
  }

  void AnswerSrq(Command& command, uint32_t number) const override {
    command.RespondToProvider(hns_roce_ib_create_srq_resp{.srqn = number});
  }

  void AnswerQp(Command& command, const QueueLayout& /*layout*/,
                ib_uverbs_create_qp_resp& /*response*/) const override {
    command.RespondToProvider(hns_roce_ib_create_qp_resp{
        .cap_flags = HNS_ROCE_QP_CAP_RQ_RECORD_DB | HNS_ROCE_QP_CAP_SQ_RECORD_DB});
  }

  // Newer libraries have room for the MAC, which saves them a look-up.
  void AnswerAh(Command& command, const std::string& mac) const override {
    std::array<char, 6> response{};
    mac.copy(response.data(), response.size());
    command.RespondToProvider(response);
  }
};

}  // namespace

const Provider& HnsProvider() {
  static const Hns provider;
  return provider;
}

}  // namespace vrnic::agent
