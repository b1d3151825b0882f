#include "clients/agent/mlx5_devx.h"

#include <rdma/mlx5_user_ioctl_cmds.h>

#include <bit>

#include "clients/agent/commands.h"
#include "clients/agent/device_attributes.h"
#include "proto/abi/verbs.h"

namespace vrnic::agent {
namespace {

// Bits of a firmware command or of its answer, counted from the highest of the first byte.
struct DevxField {
  uint32_t In(Bytes mailbox) const {
    uint32_t value = 0;
    for (uint32_t bit = first; bit != first + width; ++bit) {
      const std::byte byte = bit / 8 < mailbox.size() ? mailbox[bit / 8] : std::byte{0};
      value = value << 1 | (static_cast<uint32_t>(byte) >> (7 - bit % 8) & 1);
    }
    return value;
  }
  // The field must still be zero. What does not fit the mailbox is left out.
  void Set(std::span<std::byte> mailbox, uint32_t value) const {
    for (uint32_t bit = first + width; bit-- != first; value >>= 1) {
      if (bit / 8 >= mailbox.size()) continue;
      mailbox[bit / 8] |= static_cast<std::byte>((value & 1) << (7 - bit % 8));
    }
  }

  uint32_t first;
  uint32_t width = 1;
};

// One firmware command. Its answer starts as zeros, which say that it succeeded.
struct DevxCall {
  Command& command;
  Bytes in;
  std::span<std::byte> out;
  uint32_t handle;  // Of the object that it is about, or has made.
};

constexpr DevxField kDevxOpcode{0, 16};
// Where a command or an answer has its body, and a QP's context.
constexpr uint32_t kDevxBody = 0x80;
constexpr uint32_t kDevxQpContext = 0xc0;

// A PSV is where the card keeps a signature's running value. The daemon keeps that with the key,
// so all share one handle, and it stands for nothing there.
constexpr uint32_t kPsvHandle = UINT32_MAX;

absl::Status RequireSignatures(Command& command) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, ListedDevice(command));
  if (HasFeature(device, v1::FEATURE_BLOCK_SIGNATURES)) return absl::OkStatus();
  return Error(EOPNOTSUPP, "%s has no block signatures", device.name());
}

void DescribePagingToDevx(const v1::Device& device, std::span<std::byte> out) {
  const Paging paging = PagingOf(device);
  uint32_t first = kDevxBody + 0x80;
  for (const uint32_t operations : {paging.rc, paging.uc, paging.ud, paging.xrc, paging.dc}) {
    // They come in the order of ibv_odp_transport_cap_bits.
    for (uint32_t bit = 0; bit < 6; ++bit) DevxField{first + bit}.Set(out, operations >> bit);
    first += 32;
  }
}

void DescribeCardToDevx(const v1::Device& device, std::span<std::byte> out) {
  const v1::Limits& limits = device.limits();
  const auto log = [](uint32_t count) -> uint32_t { return std::bit_width(count | 1) - 1; };
  const auto has = [&](v1::Feature feature) -> uint32_t { return HasFeature(device, feature); };
  const uint32_t signs = has(v1::FEATURE_BLOCK_SIGNATURES);
  const std::pair<DevxField, uint32_t> capabilities[] = {
      {{0x80, 8}, log(limits.max_srq_wr() + 1)},
      {{0x88, 8}, log(limits.max_qp_wr())},
      {{0x9b, 5}, log(limits.max_qp())},
      {{0xab, 5}, log(limits.max_srq())},
      {{0xc8, 8}, log(limits.max_cqe() + 1)},
      {{0xdb, 5}, log(limits.max_cq())},
      {{0xea, 6}, log(limits.max_mr())},
      {{0x100, 8}, has(v1::FEATURE_INDIRECT_KEYS) * kMaxKeyIndirection},
      {{0x148}, signs},  // CRC32C.
      {{0x14a, 6}, log(limits.max_qp_init_rd_atom())},
      {{0x15a, 6}, log(limits.max_qp_rd_atom())},
      {{0x1b8, 8}, static_cast<uint32_t>(device.ports_size())},
      {{0x1c3, 5}, log(limits.max_message_bytes())},
      {{0x20f}, signs},  // Draining after a signature error.
      {{0x212}, signs},  // The signature error CQE.
      {{0x217}, signs},  // Signature handover.
      {{0x21a}, has(v1::FEATURE_DC)},
      {{0x21e}, has(v1::FEATURE_ATOMICS)},
      {{0x227}, has(v1::FEATURE_ON_DEMAND_PAGING)},
      {{0x23c}, has(v1::FEATURE_XRC)},
      {{0x23d}, has(v1::FEATURE_UD)},
      {{0x23e}, has(v1::FEATURE_UC)},
      {{0x23f}, 1},  // RC.
      {{0x32b, 5}, log(limits.max_pd())},
      {{0x480}, signs},  // That CQE says which domain has the error.
  };
  for (const auto& [field, value] : capabilities) {
    DevxField{kDevxBody + field.first, field.width}.Set(out, value);
  }
}

// Every other page of capabilities is all zeros, which promise nothing.
absl::Status QueryCapabilities(DevxCall& call) {
  constexpr uint32_t kGeneralPage = 0;
  constexpr uint32_t kPagingPage = 2;
  const uint32_t page = DevxField{0x30, 15}.In(call.in);
  if (page != kGeneralPage && page != kPagingPage) return absl::OkStatus();
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, ListedDevice(call.command));
  (page == kGeneralPage ? DescribeCardToDevx : DescribePagingToDevx)(device, call.out);
  return absl::OkStatus();
}

absl::Status CreateKey(DevxCall& call) {
  const auto given = [&](uint32_t first, uint32_t width = 1) {
    return DevxField{kDevxBody + first, width}.In(call.in);
  };
  constexpr uint32_t kListMode = 2;
  const uint32_t mode = given(0x3, 3) << 2 | given(0x16, 2);
  const bool free = given(0x1) != 0;
  const bool configurable = given(0x10) != 0;
  const bool encrypts = given(0x1e3, 2) != 0;
  if (mode != kListMode || !free || !configurable || encrypts) {
    return Error(EOPNOTSUPP, "vrnic's DEVX makes only the keys that mlx5dv_create_mkey asks for");
  }
  auto request = call.command.About<v1::CreateIndirectKeyRequest>();
  request.set_tag(given(0x38, 8));
  request.set_signatures(given(0x61) != 0);
  request.set_remote_invalidation(given(0x67) != 0);
  request.set_pd_number(given(0x68, 24));
  request.set_max_entries(given(0x1a0, 32));
  VRNIC_ASSIGN_OR_RETURN(const auto keys,
                         call.command.exchange().Change(Verbs::kCreateIndirectKey, request));
  DevxField{0x48, 24}.Set(call.out, keys.local_key() >> 8);
  call.handle = keys.handle();
  return absl::OkStatus();
}

absl::Status CreatePsv(DevxCall& call) {
  call.handle = kPsvHandle;
  return RequireSignatures(call.command);
}

absl::Status ModifyQpInInit(DevxCall& call) {
  constexpr DevxField kChanged{kDevxBody, 32};
  constexpr DevxField kExtended{0x40};
  constexpr DevxField kDrains{kDevxQpContext + 0x25};
  constexpr uint32_t kDrainingChanged = 1 << 11;
  if (kChanged.In(call.in) != kDrainingChanged || kExtended.In(call.in) != 0 ||
      kDrains.In(call.in) == 0) {
    return Error(EOPNOTSUPP, "vrnic's DEVX changes a QP only to switch signature pipelining on");
  }
  return call.command.exchange()
      .Change(Verbs::kPipelineSignatures, call.command.About(call.handle))
      .status();
}

// Only the state and the place in the send queue, for cancelling posted requests.
absl::Status QueryQpContext(DevxCall& call) {
  // By QpState. The card calls SQD that only once it has drained.
  constexpr uint32_t kStates[] = {0, 0, 1, 2, 3, 5, 4, 6};
  constexpr uint32_t kDraining = 7;
  VRNIC_ASSIGN_OR_RETURN(
      const auto qp, call.command.exchange().Ask(Verbs::kQueryQp, call.command.About(call.handle)));
  DevxField{kDevxQpContext, 4}.Set(call.out,
                                   qp.draining() ? kDraining : kStates[qp.attributes().state()]);
  DevxField{kDevxQpContext + 0x5a0, 16}.Set(call.out, qp.send_position());
  return absl::OkStatus();
}

struct DevxCommand {
  uint16_t opcode;
  absl::Status (*handler)(DevxCall&);
};

absl::Status RunDevx(Command& command, const Attributes& attributes, uint16_t in_id,
                     uint16_t out_id, std::span<const DevxCommand> served, uint32_t& handle) {
  constexpr size_t kLeastMailbox = 16;
  VRNIC_RETURN_IF_ERROR(RequireContext(command.exchange()));
  VRNIC_ASSIGN_OR_RETURN(const Bytes in, attributes.Input(in_id));
  std::vector<std::byte> out(attributes.Output(out_id).length);
  const uint32_t opcode = kDevxOpcode.In(in);
  const auto known = std::ranges::find(served, opcode, &DevxCommand::opcode);
  if (known == served.end()) {
    return Error(EOPNOTSUPP, "vrnic does not support the DEVX command %#x", opcode);
  }
  if (in.size() < kLeastMailbox || out.size() < kLeastMailbox) {
    return Error(EINVAL, "a DEVX command and its answer have at least %u bytes", kLeastMailbox);
  }
  DevxCall call{command, in, out, handle};
  VRNIC_RETURN_IF_ERROR(known->handler(call));
  handle = call.handle;
  return attributes.Respond(out_id, out);
}

absl::Status DevxGeneral(Command& command, const Attributes& attributes) {
  static constexpr DevxCommand kServed[] = {{0x100, QueryCapabilities}};
  uint32_t none = 0;
  return RunDevx(command, attributes, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN,
                 MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, kServed, none);
}

absl::Status DevxCreate(Command& command, const Attributes& attributes) {
  static constexpr DevxCommand kServed[] = {{0x200, CreateKey}, {0x600, CreatePsv}};
  VRNIC_RETURN_IF_ERROR(attributes.Require({MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE}));
  uint32_t made = 0;
  VRNIC_RETURN_IF_ERROR(RunDevx(command, attributes, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN,
                                MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, kServed, made));
  return attributes.RespondWithHandle(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, made);
}

absl::Status DevxModify(Command& command, const Attributes& attributes) {
  static constexpr DevxCommand kServed[] = {{0x50e, ModifyQpInInit}};
  VRNIC_ASSIGN_OR_RETURN(uint32_t handle, attributes.Handle(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));
  return RunDevx(command, attributes, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN,
                 MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT, kServed, handle);
}

absl::Status DevxQuery(Command& command, const Attributes& attributes) {
  static constexpr DevxCommand kServed[] = {{0x50b, QueryQpContext}};
  VRNIC_ASSIGN_OR_RETURN(uint32_t handle, attributes.Handle(MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE));
  return RunDevx(command, attributes, MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN,
                 MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT, kServed, handle);
}

absl::Status DevxDestroy(Command& command, const Attributes& attributes) {
  VRNIC_RETURN_IF_ERROR(RequireContext(command.exchange()));
  VRNIC_ASSIGN_OR_RETURN(const uint32_t handle,
                         attributes.Handle(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE));
  if (handle == kPsvHandle) return absl::OkStatus();
  command.Destroyed(abi::ObjectId::kMr, handle);
  return command.exchange().Change(Verbs::kDeregisterMr, command.About(handle)).status();
}

constexpr uint16_t kDevxGeneralAttributes[] = {MLX5_IB_ATTR_DEVX_OTHER_CMD_IN,
                                               MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT};
constexpr uint16_t kDevxCreateAttributes[] = {MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
                                              MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN,
                                              MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT};
constexpr uint16_t kDevxModifyAttributes[] = {MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE,
                                              MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN,
                                              MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT};
constexpr uint16_t kDevxQueryAttributes[] = {MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE,
                                             MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN,
                                             MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT};
constexpr uint16_t kDevxDestroyAttributes[] = {MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE};

constexpr IoctlMethod kDevxMethods[] = {
    {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, kDevxGeneralAttributes, DevxGeneral},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, kDevxCreateAttributes, DevxCreate},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, kDevxModifyAttributes, DevxModify},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, kDevxQueryAttributes, DevxQuery},
    {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, kDevxDestroyAttributes, DevxDestroy},
};

}  // namespace

std::span<const IoctlMethod> DevxMethods() { return kDevxMethods; }

}  // namespace vrnic::agent
