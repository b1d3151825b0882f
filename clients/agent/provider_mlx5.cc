// What libmlx5 and the mlx5_ib driver tell each other.
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <bit>
#include <chrono>

#include "clients/agent/mlx5_devx.h"
#include "clients/agent/mlx5_ethernet.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kMlx5BasicBlock = 64;
constexpr uint32_t kMlx5Segment = 16;
constexpr uint32_t kMlx5LargestSend = 1024;
constexpr uint32_t kMlx5LargestReceive = 512;
constexpr uint32_t kMlx5RecordBytes = 8;
constexpr uint32_t kMlx5CqIndices = 1 << 24;

// Doorbell registers. Thread domains take dynamic ones.
constexpr uint32_t kMlx5MostStaticRegisters = 512;
constexpr uint32_t kMlx5DynamicRegisters = 1024;
constexpr uint32_t kMlx5RegistersPerPage = 2;

constexpr MissingFeature kMlx5MissingFeatures[] = {
    {"DEVX's events and UARs", MLX5_IB_OBJECT_DEVX},
    {"asynchronous DEVX commands", MLX5_IB_OBJECT_DEVX_OBJ},
    {"asynchronous DEVX commands", MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD},
    {"DEVX's memory", MLX5_IB_OBJECT_DEVX_UMEM},
    // UCX asks for such a channel first, and without one keeps to the verbs.
    {nullptr, MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD},
    {"virtio access regions", MLX5_IB_OBJECT_VAR},
    {"DEVX's events and UARs", MLX5_IB_OBJECT_UAR},
    {"mlx5dv flow matchers", MLX5_IB_OBJECT_FLOW_MATCHER},
    {"mlx5dv flow matchers", UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_CREATE_FLOW},
    {"packet pacing", MLX5_IB_OBJECT_PP},
    {"mlx5dv_query_port", UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT},
};

constexpr uint32_t kMlx5QpFlags =
    MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE |
    MLX5_QP_FLAG_BFREG_INDEX | MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT | kMlx5LoopbackFlags;

constexpr uint32_t kMlx5CqFlags =
    MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD | MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS;
constexpr uint32_t kMlx5MostCompressed = 64;

// An mmap offset counts pages, and has a command above an 8-bit index. Higher bits of the index of
// a dynamic register page come above both.
uint64_t Mlx5MapOffset(uint32_t command, uint32_t index) {
  return uint64_t{(index >> 8) << 16 | command << 8 | (index & 0xff)} * getpagesize();
}

template <typename Clock>
uint64_t NanosecondsOn() {
  return Clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

absl::StatusOr<QueueLayout> Mlx5CqLayout(uint64_t address, uint32_t cqe, uint32_t stride) {
  if (stride != 64 && stride != 128) return Error(EINVAL, "a CQE has 64 or 128 bytes");
  // The library's arithmetic overflows on such a size, so that no ring is there to be shared.
  if (cqe >= kMlx5CqIndices) return Error(EINVAL, "no mlx5 CQ holds %u completions", cqe);
  const Range entries{address, std::bit_ceil(cqe + uint64_t{1}) * stride};
  return QueueLayout{.buffer = entries, .ring = {entries, stride}};
}

// A QP's request and a work queue's have the same names for these.
template <typename Request>
absl::StatusOr<RingLayout> Mlx5ReceiveRing(const Request& request) {
  if (request.rq_wqe_shift >= 32 || 1U << request.rq_wqe_shift > kMlx5LargestReceive) {
    return Error(EINVAL, "a receive has at most %u bytes", kMlx5LargestReceive);
  }
  return RingLayout{{request.buf_addr, uint64_t{request.rq_wqe_count} << request.rq_wqe_shift},
                    1U << request.rq_wqe_shift,
                    {request.db_addr, kMlx5RecordBytes}};
}

class Mlx5 : public Provider {
 public:
  std::string_view name() const override { return "mlx5"; }
  uint32_t driver() const override { return RDMA_DRIVER_MLX5; }
  uint32_t abi_version() const override { return MLX5_IB_UVERBS_ABI_VERSION; }
  abi::NewQueue::Kind queue_kind() const override { return abi::NewQueue::kExtended; }
  std::span<const IoctlMethod> Methods() const override { return DevxMethods(); }
  std::span<const MissingFeature> MissingFeatures() const override { return kMlx5MissingFeatures; }

  uint64_t FileBytes() const override {
    return Mlx5MapOffset(MLX5_IB_MMAP_ALLOC_WC, kMlx5DynamicRegisters / kMlx5RegistersPerPage + 1);
  }

  // The page from which the library turns the device's clock into the time of day.
  absl::Status FillRegisters(int file) const override {
    const mlx5_ib_clock_info clock{.nsec = NanosecondsOn<std::chrono::system_clock>(),
                                   .cycles = NanosecondsOn<std::chrono::steady_clock>(),
                                   .mult = 1,
                                   .mask = UINT64_MAX,
                                   .overflow_period = INT64_MAX};
    const uint64_t offset = Mlx5MapOffset(MLX5_IB_MMAP_CLOCK_INFO, MLX5_IB_CLOCK_INFO_V1);
    if (pwrite(file, &clock, sizeof clock, static_cast<off_t>(offset)) != sizeof clock) {
      return SystemError("writing the clock page");
    }
    return absl::OkStatus();
  }

  absl::Status CheckContext(const Command& command) const override {
    const auto request = command.ProviderRequest<mlx5_ib_alloc_ucontext_req_v2>();
    if ((request.flags & ~MLX5_IB_ALLOC_UCTX_DEVX) != 0 || request.comp_mask != 0 ||
        request.max_cqe_version < 1) {
      return Error(EOPNOTSUPP, "this version of libmlx5 is not supported");
    }
    if (request.total_num_bfregs > kMlx5MostStaticRegisters) {
      return Error(ENOMEM, "a context has at most %u registers", kMlx5MostStaticRegisters);
    }
    if (request.num_low_latency_bfregs >= request.total_num_bfregs) {
      return Error(EINVAL, "a context needs a register that is not for low latency");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<QueueLayout> CqLayout(const Command& command, uint32_t cqe) const override {
    const auto request = command.ProviderRequest<mlx5_ib_create_cq>();
    if ((request.flags & ~kMlx5CqFlags) != 0) {
      return Error(EINVAL, "the mlx5 CQ flags %#x are unknown", request.flags & ~kMlx5CqFlags);
    }
    VRNIC_ASSIGN_OR_RETURN(auto layout, Mlx5CqLayout(request.buf_addr, cqe, request.cqe_size));
    layout.ring.record = {request.db_addr, kMlx5RecordBytes};
    return layout;
  }

  absl::StatusOr<QueueLayout> ResizedCqLayout(const Command& command, uint32_t cqe) const override {
    const auto request = command.ProviderRequest<mlx5_ib_resize_cq>();
    return Mlx5CqLayout(request.buf_addr, cqe, request.cqe_size);
  }

  // Each entry starts with a segment that links it to the next.
  absl::StatusOr<QueueLayout> SrqLayout(const Command& command, uint32_t max_wr,
                                        uint32_t max_sge) const override {
    const auto request = command.ProviderRequest<mlx5_ib_create_srq>();
    // The library asks for signatures, but signs no receive of an SRQ. So there is none to check.
    if ((request.flags & ~MLX5_SRQ_FLAG_SIGNATURE) != 0) {
      return Error(EINVAL, "the mlx5 SRQ flags %#x are unknown", request.flags);
    }
    if (max_sge >= kMlx5LargestReceive / kMlx5Segment) {
      return Error(EINVAL, "max_sge is %u, which a receive has no room for", max_sge);
    }
    const uint32_t stride = std::bit_ceil((1 + std::max(max_sge, 1U)) * kMlx5Segment);
    const Range entries{request.buf_addr, std::bit_ceil(max_wr + uint64_t{1}) * stride};
    return QueueLayout{.buffer = entries,
                       .ring = {entries, stride, {request.db_addr, kMlx5RecordBytes}},
                       .user_index = request.uidx};
  }

  absl::StatusOr<v1::QpType> DriverQpType(const Command& command) const override {
    const uint32_t type = command.ProviderRequest<mlx5_ib_create_qp>().flags &
                          (MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT);
    if (type == MLX5_QP_FLAG_TYPE_DCI) return v1::QP_TYPE_DCI;
    if (type == MLX5_QP_FLAG_TYPE_DCT) return v1::QP_TYPE_DCT;
    return Error(EINVAL, "a QP of the driver's type is a DCI or a DCT");
  }

  absl::StatusOr<QueueLayout> QpLayout(const Command& command, const QpShape& qp) const override {
    const auto request = command.ProviderRequest<mlx5_ib_create_qp>();
    if ((request.flags & ~kMlx5QpFlags) != 0) {
      return Error(EOPNOTSUPP, "vrnic does not support the mlx5 QP flags %#x",
                   request.flags & ~kMlx5QpFlags);
    }
    if (qp.type == v1::QP_TYPE_DCT) {
      return QueueLayout{.user_index = request.uidx, .dc_key = request.access_key};
    }
    VRNIC_ASSIGN_OR_RETURN(const RingLayout receives, Mlx5ReceiveRing(request));
    // The send ring of a raw packet QP has a buffer of its own.
    const bool apart = qp.type == v1::QP_TYPE_RAW_PACKET;
    const Range sends{apart ? request.sq_buf_addr : request.buf_addr + receives.entries.length,
                      uint64_t{request.sq_wqe_count} * kMlx5BasicBlock};
    return QueueLayout{
        .buffer = {request.buf_addr, receives.entries.length + (apart ? 0 : sends.length)},
        .second_buffer = apart ? sends : Range(),
        .ring = {sends, kMlx5BasicBlock, receives.record},
        .receive_ring = receives,
        .user_index = request.uidx};
  }

  absl::StatusOr<QueueLayout> WqLayout(const Command& command,
                                       const ib_uverbs_ex_create_wq& /*given*/,
                                       v1::CreateQpRequest& wq) const override {
    const auto request = command.ProviderRequest<mlx5_ib_create_wq>();
    VRNIC_RETURN_IF_ERROR(ReadMlx5WorkQueue(request, wq));
    VRNIC_ASSIGN_OR_RETURN(const RingLayout ring, Mlx5ReceiveRing(request));
    return QueueLayout{.buffer = ring.entries, .ring = ring, .user_index = request.user_index};
  }

  absl::Status ReadRss(const Command& command, v1::EthernetOptions& options) const override {
    return ReadMlx5Rss(command.ProviderRequest<mlx5_ib_create_qp_rss>(), options);
  }

  FlowFieldUse UseOf(v1::FlowField field) const override {
    return field == v1::FLOW_FIELD_HOP_LIMIT || field == v1::FLOW_FIELD_IPV4_FLAGS
               ? FlowFieldUse::kRefused
               : FlowFieldUse::kMatched;
  }

  absl::Status AddCqOptions(const Command& command, v1::CreateCqRequest& cq) const override {
    const auto request = command.ProviderRequest<mlx5_ib_create_cq>();
    cq.set_padded((request.flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD) != 0);
    cq.set_real_time((request.flags & MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS) != 0);
    if (request.cqe_comp_en == 0) return absl::OkStatus();
    switch (request.cqe_comp_res_format) {
      case MLX5_IB_CQE_RES_FORMAT_HASH:
        cq.set_compression(v1::MINI_CQE_HASH);
        break;
      case MLX5_IB_CQE_RES_FORMAT_CSUM:
        cq.set_compression(v1::MINI_CQE_CHECKSUM);
        break;
      case MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX:
        cq.set_compression(v1::MINI_CQE_CHECKSUM_AND_STRIDE);
        break;
      default:
        return Error(EINVAL, "a CQ has one format of mini-CQEs, not %#x",
                     request.cqe_comp_res_format);
    }
    return absl::OkStatus();
  }

  void AddQpOffloads(const Command& command, v1::CreateQpRequest& qp) const override {
    const uint32_t flags = command.ProviderRequest<mlx5_ib_create_qp>().flags;
    const bool scatters = (flags & MLX5_QP_FLAG_SCATTER_CQE) != 0;
    qp.set_wqe_signatures((flags & MLX5_QP_FLAG_SIGNATURE) != 0);
    if ((flags & kMlx5LoopbackFlags) != 0) ReadMlx5Loopback(flags, *qp.mutable_ethernet());
    qp.set_scatter_receives(scatters);
    qp.set_scatter_responses(scatters &&
                             (qp.signal_all() || (flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE) != 0));
  }

  // Static registers keep the library from asking for them by ioctl. Every QP gets the first, for
  // which the library does not copy descriptors to the register as well.
  void AnswerContext(Command& command, const v1::Device& device) const override {
    const auto request = command.ProviderRequest<mlx5_ib_alloc_ucontext_req_v2>();
    const v1::Limits& limits = device.limits();
    command.RespondToProvider(mlx5_ib_alloc_ucontext_resp{
        .qp_tab_size = limits.max_qp(),
        .bf_reg_size = 512,
        .tot_bfregs = request.total_num_bfregs + request.total_num_bfregs % kMlx5RegistersPerPage,
        .cache_line_size = 64,
        .max_sq_desc_sz = kMlx5LargestSend,
        .max_rq_desc_sz = kMlx5LargestReceive,
        .max_send_wqebb = limits.max_qp_wr(),
        .max_recv_wr = limits.max_qp_wr(),
        .max_srq_recv_wr = limits.max_srq_wr() + 1,
        .num_ports = static_cast<uint16_t>(device.ports_size()),
        .comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_REAL_TIME_TS |
                     MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_SQD2RTS |
                     MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_MKEY_UPDATE_TAG,
        .response_length = command.ProviderResponseLength<mlx5_ib_alloc_ucontext_resp>(),
        .cqe_version = 1,
        .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
        .eth_min_inline = MLX5_USER_INLINE_MODE_NONE,
        .clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
        .log_uar_size = static_cast<uint32_t>(std::countr_zero<uint32_t>(getpagesize())),
        .num_uars_per_page = 1,
        .num_dyn_bfregs = kMlx5DynamicRegisters});
  }

  void AnswerDevice(Command& command, const v1::Device& device,
                    ib_uverbs_ex_query_device_resp& response) const override {
    mlx5_ib_query_device_resp own{
        .response_length = command.ProviderResponseLength<mlx5_ib_query_device_resp>(),
        .cqe_comp_caps = {kMlx5MostCompressed, MLX5_IB_CQE_RES_FORMAT_HASH |
                                                   MLX5_IB_CQE_RES_FORMAT_CSUM |
                                                   MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX},
        .flags =
            MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_COMP | MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD};
    DescribeMlx5Ethernet(device, response, own);
    command.RespondToProvider(own);
  }

  void AnswerPd(Command& command, uint32_t number) const override {
    command.RespondToProvider(mlx5_ib_alloc_pd_resp{.pdn = number});
  }

  void AnswerCq(Command& command, const QueueLayout& /*layout*/, uint32_t number,
                ib_uverbs_create_cq_resp& /*response*/) const override {
    command.RespondToProvider(mlx5_ib_create_cq_resp{.cqn = number});
  }

  void AnswerSrq(Command& command, uint32_t number) const override {
    command.RespondToProvider(mlx5_ib_create_srq_resp{.srqn = number});
  }

  // A program learns the number of a DCT only once that is in RTR.
  void AnswerQp(Command& command, const QueueLayout& /*layout*/,
                ib_uverbs_create_qp_resp& response) const override {
    if ((command.ProviderRequest<mlx5_ib_create_qp>().flags & MLX5_QP_FLAG_TYPE_DCT) != 0) {
      response.qpn = 0;
    }
  }

  void AnswerModifiedQp(Command& command, const v1::QueryQpResponse& qp) const override {
    if (qp.type() != v1::QP_TYPE_DCT) return;
    command.RespondToProvider(mlx5_ib_modify_qp_resp{
        .response_length = command.ProviderResponseLength<mlx5_ib_modify_qp_resp>(),
        .dctn = qp.number()});
  }

  void AnswerAh(Command& command, const std::string& mac) const override {
    mlx5_ib_create_ah_resp response{.response_length = offsetof(mlx5_ib_create_ah_resp, reserved)};
    mac.copy(reinterpret_cast<char*>(response.dmac), sizeof response.dmac);
    command.RespondToProvider(response);
  }
};

}  // namespace

const Provider& Mlx5Provider() {
  static const Mlx5 provider;
  return provider;
}

}  // namespace vrnic::agent
