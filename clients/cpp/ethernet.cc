#include "clients/cpp/ethernet.h"

#include "clients/cpp/session.h"

namespace vrnic {

absl::StatusOr<Flow> Flow::Create(const QueuePair& qp, const v1::FlowRule& rule) {
  const auto& context = HandleOf(qp)->context;
  v1::CreateFlowRequest request;
  request.set_qp(HandleOf(qp)->number);
  *request.mutable_rule() = rule;
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::CreateFlow, request));
  Flow flow;
  flow.handle_ = internal::Adopt(context, made.handle(), &internal::Verbs::DestroyFlow);
  flow.handle_->parents = {HandleOf(qp)};
  return flow;
}

absl::StatusOr<IndirectionTable> IndirectionTable::Create(
    std::span<const QueuePair* const> work_queues) {
  if (work_queues.empty()) return Error(EINVAL, "an indirection table needs a work queue");
  const auto& context = HandleOf(*work_queues.front())->context;
  v1::CreateIndirectionTableRequest request;
  std::vector<std::shared_ptr<internal::Handle>> parents;
  for (const QueuePair* queue : work_queues) {
    VRNIC_ASSIGN_OR_RETURN(const uint32_t number,
                           NumberIn(*context, HandleOf(*queue), "work queue"));
    request.add_work_queues(number);
    parents.push_back(HandleOf(*queue));
  }
  VRNIC_ASSIGN_OR_RETURN(const auto made,
                         context->Call(&internal::Verbs::CreateIndirectionTable, request));
  IndirectionTable table;
  table.handle_ =
      internal::Adopt(context, made.handle(), &internal::Verbs::DestroyIndirectionTable);
  table.handle_->parents = std::move(parents);
  return table;
}

}  // namespace vrnic
