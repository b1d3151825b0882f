// Flow rules and indirection tables.
#include "daemon/control/ethernet_conversions.h"
#include "daemon/control/verbs.h"
#include "daemon/verbs/indirection_table.h"

namespace vrnic::daemon::verbs {

absl::Status CreateFlow(Client& client, const v1::CreateFlowRequest& request,
                        v1::CreateFlowResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const FlowRule rule, FromMessage(request.rule()));
  VRNIC_ASSIGN_OR_RETURN(const auto qp, Hold<QueuePair>(client, request.context(), request.qp()));
  VRNIC_ASSIGN_OR_RETURN(const Flow* flow, Flow::Create(qp.object, rule));
  response.set_handle(flow->handle());
  return absl::OkStatus();
}

absl::Status DestroyFlow(Client& client, const v1::ObjectRef& request, v1::Done& /*response*/) {
  return Destroy<Flow>(client, request).status();
}

absl::Status CreateIndirectionTable(Client& client,
                                    const v1::CreateIndirectionTableRequest& request,
                                    v1::CreateIndirectionTableResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  std::vector<QueuePair*> queues;
  for (const uint32_t handle : request.work_queues()) {
    VRNIC_ASSIGN_OR_RETURN(queues.emplace_back(), context->Find<QueuePair>(handle));
  }
  VRNIC_ASSIGN_OR_RETURN(const auto* table, IndirectionTable::Create(context.context, queues));
  response.set_handle(table->handle());
  return absl::OkStatus();
}

absl::Status DestroyIndirectionTable(Client& client, const v1::ObjectRef& request,
                                     v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(
      const auto table,
      Hold<IndirectionTable>(client, request.context(), request.handle(), Client::Purpose::kFree));
  if (table->has_qps()) return Error(EBUSY, "the indirection table is still in use by a QP");
  return table.context.Destroy(table.object).status();
}

}  // namespace vrnic::daemon::verbs
