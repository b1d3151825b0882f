#include <algorithm>

#include "clients/agent/commands.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

template <typename Request, typename Response = void>
constexpr CommandEntry Plain(uint32_t number, absl::Status (*handler)(Command&)) {
  CommandEntry entry{number, handler, sizeof(Request), 0, sizeof(Request)};
  if constexpr (!std::is_void_v<Response>) entry.response_bytes = sizeof(Response);
  return entry;
}

template <typename Request>
constexpr CommandEntry Extended(uint32_t number, absl::Status (*handler)(Command&),
                                uint32_t response_bytes, uint32_t request_bytes = sizeof(Request)) {
  return {number | IB_USER_VERBS_CMD_FLAG_EXTENDED, handler, request_bytes, response_bytes,
          sizeof(Request)};
}

// Its request ends with a list.
constexpr CommandEntry OpenEnded(CommandEntry entry) {
  entry.newest_request_bytes = UINT32_MAX;
  return entry;
}

// clang-format off
constexpr CommandEntry kCommands[] = {
    Plain<ib_uverbs_get_context, ib_uverbs_get_context_resp>(
        IB_USER_VERBS_CMD_GET_CONTEXT, GetContext),
    Plain<ib_uverbs_query_device, ib_uverbs_query_device_resp>(
        IB_USER_VERBS_CMD_QUERY_DEVICE, QueryDevice),
    Plain<ib_uverbs_query_port, ib_uverbs_query_port_resp>(IB_USER_VERBS_CMD_QUERY_PORT, QueryPort),

    Plain<ib_uverbs_alloc_pd, ib_uverbs_alloc_pd_resp>(IB_USER_VERBS_CMD_ALLOC_PD, AllocatePd),
    Plain<ib_uverbs_dealloc_pd>(IB_USER_VERBS_CMD_DEALLOC_PD, DeallocatePd),
    Plain<ib_uverbs_reg_mr, ib_uverbs_reg_mr_resp>(IB_USER_VERBS_CMD_REG_MR, RegisterMr),
    Plain<ib_uverbs_rereg_mr, ib_uverbs_rereg_mr_resp>(IB_USER_VERBS_CMD_REREG_MR, ReregisterMr),
    Plain<ib_uverbs_dereg_mr>(IB_USER_VERBS_CMD_DEREG_MR, DeregisterMr),
    Plain<ib_uverbs_alloc_mw, ib_uverbs_alloc_mw_resp>(IB_USER_VERBS_CMD_ALLOC_MW, AllocateMw),
    Plain<ib_uverbs_dealloc_mw>(IB_USER_VERBS_CMD_DEALLOC_MW, DeallocateMw),

    Plain<ib_uverbs_create_comp_channel, ib_uverbs_create_comp_channel_resp>(
        IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, CreateCompletionChannel),
    Plain<ib_uverbs_create_cq, ib_uverbs_create_cq_resp>(IB_USER_VERBS_CMD_CREATE_CQ, CreateCq),
    Plain<ib_uverbs_resize_cq, ib_uverbs_resize_cq_resp>(IB_USER_VERBS_CMD_RESIZE_CQ, ResizeCq),
    Plain<ib_uverbs_destroy_cq, ib_uverbs_destroy_cq_resp>(IB_USER_VERBS_CMD_DESTROY_CQ, DestroyCq),

    Plain<ib_uverbs_create_srq, ib_uverbs_create_srq_resp>(IB_USER_VERBS_CMD_CREATE_SRQ, CreateSrq),
    Plain<ib_uverbs_create_xsrq, ib_uverbs_create_srq_resp>(
        IB_USER_VERBS_CMD_CREATE_XSRQ, CreateTypedSrq),
    Plain<ib_uverbs_modify_srq>(IB_USER_VERBS_CMD_MODIFY_SRQ, ModifySrq),
    Plain<ib_uverbs_query_srq, ib_uverbs_query_srq_resp>(IB_USER_VERBS_CMD_QUERY_SRQ, QuerySrq),
    Plain<ib_uverbs_destroy_srq, ib_uverbs_destroy_srq_resp>(
        IB_USER_VERBS_CMD_DESTROY_SRQ, DestroySrq),

    Plain<ib_uverbs_create_qp, ib_uverbs_create_qp_resp>(IB_USER_VERBS_CMD_CREATE_QP, CreateQp),
    Plain<ib_uverbs_modify_qp>(IB_USER_VERBS_CMD_MODIFY_QP, ModifyQp),
    Plain<ib_uverbs_query_qp, ib_uverbs_query_qp_resp>(IB_USER_VERBS_CMD_QUERY_QP, QueryQp),
    Plain<ib_uverbs_destroy_qp, ib_uverbs_destroy_qp_resp>(IB_USER_VERBS_CMD_DESTROY_QP, DestroyQp),
    Plain<ib_uverbs_create_ah, ib_uverbs_create_ah_resp>(IB_USER_VERBS_CMD_CREATE_AH, CreateAh),
    Plain<ib_uverbs_destroy_ah>(IB_USER_VERBS_CMD_DESTROY_AH, DestroyAh),
    Plain<ib_uverbs_attach_mcast>(IB_USER_VERBS_CMD_ATTACH_MCAST, AttachMulticast),
    Plain<ib_uverbs_detach_mcast>(IB_USER_VERBS_CMD_DETACH_MCAST, DetachMulticast),

    Plain<ib_uverbs_open_xrcd, ib_uverbs_open_xrcd_resp>(
        IB_USER_VERBS_CMD_OPEN_XRCD, OpenXrcDomain),
    Plain<ib_uverbs_close_xrcd>(IB_USER_VERBS_CMD_CLOSE_XRCD, CloseXrcDomain),
    Plain<ib_uverbs_open_qp, ib_uverbs_create_qp_resp>(IB_USER_VERBS_CMD_OPEN_QP, OpenQp),

    Extended<ib_uverbs_ex_query_device>(IB_USER_VERBS_EX_CMD_QUERY_DEVICE, QueryDeviceExtended,
        offsetof(ib_uverbs_ex_query_device_resp, odp_caps)),
    Extended<ib_uverbs_ex_create_cq>(IB_USER_VERBS_EX_CMD_CREATE_CQ, CreateCqExtended,
        sizeof(ib_uverbs_ex_create_cq_resp)),
    Extended<ib_uverbs_ex_modify_cq>(IB_USER_VERBS_EX_CMD_MODIFY_CQ, ModerateCq, 0),
    Extended<ib_uverbs_ex_create_qp>(IB_USER_VERBS_EX_CMD_CREATE_QP, CreateQpExtended,
        sizeof(ib_uverbs_ex_create_qp_resp), offsetof(ib_uverbs_ex_create_qp, create_flags)),
    Extended<ib_uverbs_ex_modify_qp>(IB_USER_VERBS_EX_CMD_MODIFY_QP, ModifyQpExtended,
        sizeof(ib_uverbs_ex_modify_qp_resp), sizeof(ib_uverbs_modify_qp)),

    OpenEnded(Extended<ib_uverbs_create_flow>(IB_USER_VERBS_EX_CMD_CREATE_FLOW, CreateFlow,
        sizeof(ib_uverbs_create_flow_resp))),
    Extended<ib_uverbs_destroy_flow>(IB_USER_VERBS_EX_CMD_DESTROY_FLOW, DestroyFlow, 0),
    Extended<ib_uverbs_ex_create_wq>(IB_USER_VERBS_EX_CMD_CREATE_WQ, CreateWq,
        sizeof(ib_uverbs_ex_create_wq_resp), offsetof(ib_uverbs_ex_create_wq, create_flags)),
    Extended<ib_uverbs_ex_modify_wq>(IB_USER_VERBS_EX_CMD_MODIFY_WQ, ModifyWq, 0,
        offsetof(ib_uverbs_ex_modify_wq, flags)),
    Extended<ib_uverbs_ex_destroy_wq>(IB_USER_VERBS_EX_CMD_DESTROY_WQ, DestroyWq,
        sizeof(ib_uverbs_ex_destroy_wq_resp)),
    OpenEnded(Extended<ib_uverbs_ex_create_rwq_ind_table>(IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL,
        CreateIndirectionTable, sizeof(ib_uverbs_ex_create_rwq_ind_table_resp))),
    Extended<ib_uverbs_ex_destroy_rwq_ind_table>(IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL,
        DestroyIndirectionTable, 0),
};
// clang-format on

}  // namespace

absl::StatusOr<const CommandEntry*> FindCommand(uint32_t number) {
  if ((number & ~(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK)) != 0) {
    return Error(EINVAL, "%#x is no uverbs command", number);
  }
  const auto* entry = std::ranges::find(kCommands, number, &CommandEntry::number);
  if (entry != std::end(kCommands)) return entry;
  return Error(EOPNOTSUPP, "vrnic does not have the uverbs command %#x", number);
}

absl::Status RequireContext(const Exchange& exchange) {
  if (exchange.call().file.has_context != 0) return absl::OkStatus();
  return Error(EINVAL, "the file has no context yet");
}

absl::Status RunCommand(Exchange& exchange, const CommandEntry& entry,
                        const CommandBuffers& buffers) {
  if (buffers.request.size() < entry.request_bytes ||
      buffers.response.length < entry.response_bytes) {
    // libibverbs asks in this way whether INVOKE_WRITE exists, so there is nothing to explain.
    return ErrnoError(ENOSPC, "");
  }
  const Bytes unknown =
      buffers.request.subspan(std::min<size_t>(entry.newest_request_bytes, buffers.request.size()));
  if (std::ranges::any_of(unknown, [](std::byte byte) { return byte != std::byte{0}; })) {
    return Error(EOPNOTSUPP, "the command %#x has fields that vrnic does not know", entry.number);
  }
  if (entry.handler != GetContext) VRNIC_RETURN_IF_ERROR(RequireContext(exchange));
  VRNIC_ASSIGN_OR_RETURN(const Provider* provider, FindProvider(exchange.call().file.driver));
  Command command(exchange, *provider, buffers);
  VRNIC_RETURN_IF_ERROR(entry.handler(command));
  return command.Finish();
}

}  // namespace vrnic::agent
