// Seeds for uverbs: commands as libibverbs and each provider would send them.
#include <infiniband/verbs.h>
#include <rdma/erdma-abi.h>
#include <rdma/hns-abi.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx4-abi.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "clients/agent/commands.h"
#include "daemon/models/model.h"
#include "tests/fuzz/program.h"

namespace vrnic::daemon::fuzz {
namespace {

// The handles that a context gives first.
constexpr uint32_t kPd = abi::kDoorbellSlots;
constexpr uint32_t kMr = kPd + 1;
constexpr uint32_t kQp = 1;  // Its CQ has 0.

constexpr uint64_t kResponseAt = 0x8000;
constexpr uint64_t kRecordAt = 0x9000;
constexpr uint64_t kCqAt = 0x1'0000;
constexpr uint64_t kQpAt = 0x2'0000;
constexpr uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

std::string Verb(uint32_t number, const std::string& core, const std::string& own = "") {
  constexpr uint16_t kRoom = 256;
  const auto words = [](size_t bytes, size_t unit) { return static_cast<uint16_t>(bytes / unit); };
  if ((number & kExtended) == 0) {
    const ib_uverbs_cmd_hdr header{number, words(8 + core.size() + own.size(), 4), kRoom};
    return Step(Call::kWrite, Raw(header) + core + own);
  }
  const std::string body = Padded(core, 8);
  return Step(Call::kWrite,
              Raw(ib_uverbs_cmd_hdr{number, words(body.size(), 8), kRoom}) +
                  Raw(ib_uverbs_ex_cmd_hdr{kResponseAt, words(own.size(), 8), kRoom}) + body + own);
}

// An attribute of an ioctl. With no bytes it is an output, or if it has no length a handle.
struct Argument {
  uint16_t id;
  std::string bytes;
  uint16_t length = 0;
  uint64_t data = kResponseAt;
};

std::string Ioctl(uint16_t object, uint16_t method, const std::vector<Argument>& arguments) {
  const size_t length = sizeof(ib_uverbs_ioctl_hdr) + arguments.size() * sizeof(ib_uverbs_attr);
  std::string head = Little(length, 2) + Little(object, 2) + Little(method, 2) +
                     Little(arguments.size(), 2) + Little(0, 8) + Little(RDMA_DRIVER_MLX5, 8);
  std::string tail;
  for (const Argument& argument : arguments) {
    ib_uverbs_attr attribute{.attr_id = argument.id, .len = argument.length};
    attribute.data = argument.data;
    if (!argument.bytes.empty()) {
      attribute.len = argument.bytes.size();
      attribute.data = attribute.len <= 8 ? Reader(argument.bytes).Take<uint64_t>()
                                          : kStepAddress + length + tail.size();
      tail += argument.bytes;
    }
    head += Raw(attribute);
  }
  return Step(Call::kIoctl, head + tail);
}

// What a provider adds to three commands.
struct Extras {
  const Model* model;
  std::string context;
  std::string cq;
  std::string qp;
};

std::vector<Extras> ExtrasOfProviders() {
  mlx5_ib_create_qp mlx5{kQpAt, kRecordAt + 64, 64, 64, 4};
  mlx5.sq_buf_addr = kQpAt + 0x8000;
  return {
      {&kMlx5Model, Raw(mlx5_ib_alloc_ucontext_req_v2{.total_num_bfregs = 4, .max_cqe_version = 1}),
       Raw(mlx5_ib_create_cq{kCqAt, kRecordAt, 64}), Raw(mlx5)},
      {&kMlx4Model, "", Raw(mlx4_ib_create_cq{kCqAt, kRecordAt}),
       Raw(mlx4_ib_create_qp{kQpAt, kRecordAt + 64, 6, 6})},
      {&kHnsModel, "", Raw(hns_roce_ib_create_cq{kCqAt, kRecordAt, 64}),
       Raw(hns_roce_ib_create_qp{kQpAt, kRecordAt + 64, 6, 6, 0, {}, kRecordAt + 128})},
      {&kErdmaModel, "", Raw(erdma_ureq_create_cq{kRecordAt, kCqAt, 0x1'0000}),
       Raw(erdma_ureq_create_qp{kRecordAt + 64, kQpAt, 0x1'0000})},
      {&kCxgb3Model}};
}

// Makes a context, a PD, an MR, a CQ and a QP.
std::string Opening(const Extras& extras, uint8_t type = IBV_QPT_RC) {
  const auto index = std::ranges::find(AllModels(), extras.model) - AllModels().begin();
  const ib_uverbs_reg_mr mr{kResponseAt, 0xa000, 0x2000, 0xa000, kPd, IBV_ACCESS_LOCAL_WRITE};
  const ib_uverbs_create_cq cq{.response = kResponseAt, .cqe = 63, .comp_channel = -1};
  const ib_uverbs_create_qp qp{kResponseAt, 1, kPd, 0, 0, 0, 64, 64, 1, 1, 0, 0, type};
  return Step(Call::kOpen, "uverbs" + std::to_string(index)) +
         Verb(IB_USER_VERBS_CMD_GET_CONTEXT, Raw(kResponseAt), extras.context) +
         Verb(IB_USER_VERBS_CMD_ALLOC_PD, Raw(kResponseAt)) +
         Verb(IB_USER_VERBS_CMD_REG_MR, Raw(mr)) +
         Verb(IB_USER_VERBS_CMD_CREATE_CQ, Raw(cq), extras.cq) +
         Verb(IB_USER_VERBS_CMD_CREATE_QP, Raw(qp), extras.qp);
}

// Each command with a request of zeros, or of the PD's handle. Few succeed, but all are framed
// well.
void AddEveryCommand(const Extras& extras, Seeds& seeds) {
  for (const uint32_t word : {0U, kPd}) {
    size_t count = 0;
    for (uint32_t index = 0; index < 128; ++index) {
      const auto entry = agent::FindCommand(index / 2 | (index % 2 == 0 ? 0 : kExtended));
      if (!entry.ok()) continue;
      if (count++ % 12 == 0) seeds.push_back(Opening(extras));
      std::string request;
      while (request.size() < (*entry)->request_bytes) request += Raw(word);
      seeds.back() += Doubtful(Verb((*entry)->number, request, extras.cq));
    }
  }
}

std::string Connecting() {
  ib_uverbs_modify_qp change{.dest = {.sgid_index = 3, .is_global = 1, .port_num = 1},
                             .qp_handle = kQp,
                             .path_mtu = IBV_MTU_1024,
                             .port_num = 1};
  std::ranges::copy(Gid::FromIpv4({198, 51, 100, 1}).bytes, change.dest.dgid);
  const uint32_t masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                            IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                IBV_QP_MAX_QP_RD_ATOMIC};
  std::string steps;
  for (const uint32_t mask : masks) {
    change.attr_mask = IBV_QP_STATE | mask;
    ++change.qp_state;
    steps += Verb(IB_USER_VERBS_CMD_MODIFY_QP, Raw(change));
  }
  ibv_ah_attr address{.grh = {.sgid_index = 3}, .is_global = 1, .port_num = 1};
  std::ranges::copy(change.dest.dgid, address.grh.dgid.raw);
  return steps + Step(Call::kResolve, Raw(address));
}

std::string FlowSteering() {
  const auto spec = [](uint32_t type, size_t bytes) {
    return Padded(Little(type, 4) + Little(bytes, 2), bytes);
  };
  const std::string specs = spec(IBV_FLOW_SPEC_ETH, sizeof(ib_uverbs_flow_spec_eth)) +
                            spec(IBV_FLOW_SPEC_IPV4, sizeof(ib_uverbs_flow_spec_ipv4)) +
                            spec(IBV_FLOW_SPEC_UDP, sizeof(ib_uverbs_flow_spec_tcp_udp)) +
                            spec(IBV_FLOW_SPEC_ACTION_TAG, sizeof(ib_uverbs_flow_spec_action_tag));
  ib_uverbs_create_flow flow{.qp_handle = kQp};
  flow.flow_attr.size = specs.size();
  flow.flow_attr.num_of_specs = 4;
  flow.flow_attr.port = 1;
  const ib_uverbs_ex_create_wq wq{.pd_handle = kPd, .max_wr = 64, .max_sge = 1};
  return Verb(IB_USER_VERBS_EX_CMD_CREATE_FLOW | kExtended, Raw(flow) + specs) +
         Verb(IB_USER_VERBS_EX_CMD_CREATE_WQ | kExtended, Raw(wq),
              Raw(mlx5_ib_create_wq{0x3'0000, kRecordAt + 256, 64, 4})) +
         Verb(IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL | kExtended,
              Little(0, 8) + Little(kQp + 1, 4));
}

std::string Methods() {
  const auto mailbox = [](uint16_t opcode, const std::string& body = "") {
    return Padded(Padded(Big(opcode, 2), 16) + body, 96);
  };
  const std::string key = Padded(Big(0x4000'8200, 4), 12) + Padded(Big(1, 4), 40) + Big(4, 4);
  return Ioctl(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
               {{UVERBS_ATTR_WRITE_CMD, Little(IB_USER_VERBS_CMD_QUERY_PORT, 8)},
                {UVERBS_ATTR_CORE_IN, Raw(ib_uverbs_query_port{kResponseAt, 1})},
                {UVERBS_ATTR_CORE_OUT, "", 256}}) +
         Ioctl(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY,
               {{UVERBS_ATTR_QUERY_GID_ENTRY_PORT, Little(1, 8)},
                {UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, Little(0, 8)},
                {UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, "", 32}}) +
         Ioctl(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE,
               {{UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, Little(32, 8)},
                {UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, "", 1024},
                {UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, "", 8}}) +
         Ioctl(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER,
               {{MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, mailbox(0x100)},
                {MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, "", 256}}) +
         Ioctl(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY,
               {{MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE, "", 0, kQp},
                {MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN, mailbox(0x50b)},
                {MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT, "", 256}}) +
         Doubtful(Ioctl(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE,
                        {{MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE},
                         {MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, mailbox(0x200, key)},
                         {MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, "", 16}})) +
         Doubtful(Ioctl(UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR,
                        {{UVERBS_ATTR_ADVISE_MR_PD_HANDLE, "", 0, kPd},
                         {UVERBS_ATTR_ADVISE_MR_ADVICE, Little(0, 8)},
                         {UVERBS_ATTR_ADVISE_MR_FLAGS, Little(1, 4)},
                         {UVERBS_ATTR_ADVISE_MR_SGE_LIST, Raw(ib_uverbs_sge{0xa000, 64})}}));
}

}  // namespace

std::string OpenMlx5() { return Opening(ExtrasOfProviders().front()); }

Seeds VerbsSeeds() {
  const std::vector<Extras> providers = ExtrasOfProviders();
  const std::string closing =
      Verb(IB_USER_VERBS_CMD_QUERY_QP, Raw(kResponseAt) + Raw(kQp) + Raw(0)) +
      Verb(IB_USER_VERBS_CMD_DESTROY_QP, Raw(ib_uverbs_destroy_qp{kResponseAt, kQp})) +
      Verb(IB_USER_VERBS_CMD_DEREG_MR, Raw(kMr)) + Step(Call::kClose);
  Seeds seeds;
  seeds.reserve(providers.size());
  for (const Extras& extras : providers) seeds.push_back(Opening(extras) + closing);
  const ib_uverbs_create_srq srq{kResponseAt, 1, kPd, 63, 1};
  seeds.push_back(OpenMlx5() + Connecting() +
                  Verb(IB_USER_VERBS_CMD_CREATE_SRQ, Raw(srq),
                       Raw(mlx5_ib_create_srq{0x3'0000, kRecordAt + 256})));
  seeds.push_back(Opening(providers.front(), IBV_QPT_RAW_PACKET) + FlowSteering());
  seeds.push_back(OpenMlx5() + Methods());
  AddEveryCommand(providers.front(), seeds);
  return seeds;
}

}  // namespace vrnic::daemon::fuzz
