// Commands about work queues, indirection tables, and the QPs that spread frames over them. To the
// daemon a work queue is a QP that only receives.
#include <infiniband/verbs.h>

#include "clients/agent/commands.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

// By ibv_wq_state.
constexpr v1::QpState kWqStates[] = {v1::QP_STATE_RESET, v1::QP_STATE_RTR, v1::QP_STATE_ERROR};

absl::Status CheckWqFlags(uint32_t flags) {
  if ((flags & ~IBV_WQ_FLAGS_CVLAN_STRIPPING) == 0) return absl::OkStatus();
  return Error(EOPNOTSUPP, "vrnic does not support the work queue flags %#x",
               flags & ~IBV_WQ_FLAGS_CVLAN_STRIPPING);
}

}  // namespace

absl::Status CreateWq(Command& command) {
  const auto given = command.Request<ib_uverbs_ex_create_wq>();
  if (given.comp_mask != 0 || given.wq_type != IBV_WQT_RQ) {
    return Error(EOPNOTSUPP, "a work queue can only be a receive queue");
  }
  VRNIC_RETURN_IF_ERROR(CheckWqFlags(given.create_flags));
  auto request = command.About<v1::CreateQpRequest>();
  VRNIC_ASSIGN_OR_RETURN(const QueueLayout layout,
                         command.provider().WqLayout(command, given, request));
  if (!command.prepared()) return layout.Share(command);

  request.mutable_ethernet()->set_strip_vlan(given.create_flags != 0);
  request.set_type(v1::QP_TYPE_WORK_QUEUE);
  request.set_pd(given.pd_handle);
  request.set_receive_cq(given.cq_handle);
  request.mutable_capacity()->set_max_recv_wr(given.max_wr);
  request.mutable_capacity()->set_max_recv_sge(given.max_sge);
  VRNIC_RETURN_IF_ERROR(layout.ring.Locate(command, *request.mutable_receive_ring()));
  request.set_cookie(given.user_handle);
  request.set_user_index(layout.user_index);
  VRNIC_ASSIGN_OR_RETURN(const auto wq, command.exchange().Change(Verbs::kCreateQp, request));
  command.Concerns(abi::ObjectId::kQp, wq.handle());
  command.answer().used_queues.Add({abi::ObjectId::kCq, given.cq_handle});
  return command.Respond(ib_uverbs_ex_create_wq_resp{
      .response_length = command.ResponseLength<ib_uverbs_ex_create_wq_resp>(),
      .wq_handle = wq.handle(),
      .max_wr = layout.ring.count(),
      .max_sge = given.max_sge,
      .wqn = wq.number()});
}

absl::Status ModifyWq(Command& command) {
  const auto given = command.Request<ib_uverbs_ex_modify_wq>();
  const auto has = [&](uint32_t attribute) { return (given.attr_mask & attribute) != 0; };
  if (given.attr_mask == 0 || given.attr_mask >= IBV_WQ_ATTR_RESERVED ||
      (has(IBV_WQ_ATTR_STATE) && given.wq_state > IBV_WQS_ERR) ||
      (has(IBV_WQ_ATTR_CURR_STATE) && given.curr_wq_state > IBV_WQS_ERR)) {
    return Error(EINVAL, "the change of the work queue is empty, or names no state");
  }
  auto request = command.About<v1::ModifyQpRequest>(given.wq_handle);
  v1::QpAttributes& change = *request.mutable_attributes();
  if (has(IBV_WQ_ATTR_STATE)) change.set_state(kWqStates[given.wq_state]);
  if (has(IBV_WQ_ATTR_CURR_STATE)) change.set_current_state(kWqStates[given.curr_wq_state]);
  if (has(IBV_WQ_ATTR_FLAGS) && given.flags_mask != 0) {
    VRNIC_RETURN_IF_ERROR(CheckWqFlags(given.flags_mask));
    change.set_strip_vlan((given.flags & IBV_WQ_FLAGS_CVLAN_STRIPPING) != 0);
  }
  return command.exchange().Change(Verbs::kModifyQp, request).status();
}

absl::Status DestroyWq(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_ex_destroy_wq>().wq_handle;
  VRNIC_ASSIGN_OR_RETURN(const auto read,
                         command.exchange().Change(Verbs::kDestroyQp, command.About(handle)));
  command.Destroyed(abi::ObjectId::kQp, handle);
  return command.Respond(ib_uverbs_ex_destroy_wq_resp{
      .response_length = command.ResponseLength<ib_uverbs_ex_destroy_wq_resp>(),
      .events_reported = read.async_events()});
}

absl::Status CreateIndirectionTable(Command& command) {
  using Given = ib_uverbs_ex_create_rwq_ind_table;
  const auto given = command.Request<Given>();
  const Bytes handles = command.RequestAfter<Given>();
  if (given.comp_mask != 0 || given.log_ind_tbl_size > IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE ||
      sizeof(uint32_t) << given.log_ind_tbl_size > handles.size()) {
    return Error(EINVAL, "the indirection table is malformed, or too long");
  }
  auto request = command.About<v1::CreateIndirectionTableRequest>();
  for (size_t i = 0; i < size_t{1} << given.log_ind_tbl_size; ++i) {
    request.add_work_queues(Decode<uint32_t>(handles.subspan(i * sizeof(uint32_t))));
  }
  VRNIC_ASSIGN_OR_RETURN(const auto table,
                         command.exchange().Change(Verbs::kCreateIndirectionTable, request));
  using Response = ib_uverbs_ex_create_rwq_ind_table_resp;
  return command.Respond(Response{.response_length = command.ResponseLength<Response>(),
                                  .ind_tbl_handle = table.handle(),
                                  .ind_tbl_num = table.handle()});
}

absl::Status DestroyIndirectionTable(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_ex_destroy_rwq_ind_table>().ind_tbl_handle;
  return command.exchange().Change(Verbs::kDestroyIndirectionTable, command.About(handle)).status();
}

absl::Status CreateRssQp(Command& command, const ib_uverbs_ex_create_qp& given) {
  if (given.qp_type != IBV_QPT_RAW_PACKET || given.max_send_wr != 0 || given.create_flags != 0) {
    return Error(EOPNOTSUPP, "only a raw packet QP with no send queue and no flags can have RSS");
  }
  if (given.max_recv_wr != 0 || given.max_recv_sge != 0 || given.is_srq != 0) {
    return Error(EINVAL, "a QP with RSS has no receive queue of its own");
  }
  auto request = command.About<v1::CreateQpRequest>();
  request.set_type(v1::QP_TYPE_RAW_PACKET);
  request.set_pd(given.pd_handle);
  request.set_cookie(given.user_handle);
  VRNIC_RETURN_IF_ERROR(command.provider().ReadRss(command, *request.mutable_ethernet()));
  request.mutable_ethernet()->mutable_rss()->set_table(given.rwq_ind_tbl_handle);
  VRNIC_ASSIGN_OR_RETURN(const auto qp, command.exchange().Change(Verbs::kCreateQp, request));
  return command.Respond(ib_uverbs_ex_create_qp_resp{
      .base = {qp.handle(), qp.number()},
      .response_length = command.ResponseLength<ib_uverbs_ex_create_qp_resp>()});
}

}  // namespace vrnic::agent
