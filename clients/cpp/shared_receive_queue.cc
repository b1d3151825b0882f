#include "clients/cpp/shared_receive_queue.h"

#include "clients/cpp/narration.h"

namespace vrnic {

absl::StatusOr<SharedReceiveQueue> SharedReceiveQueue::Create(const ProtectionDomain& domain,
                                                              const SrqOptions& options) {
  const auto& context = HandleOf(domain)->context;
  SharedReceiveQueue srq;
  VRNIC_ASSIGN_OR_RETURN(srq.queue_,
                         internal::WorkQueue::Create(*context, {options.max_wr, options.max_sge},
                                                     sizeof(abi::NativeReceive)));
  v1::CreateSrqRequest request;
  request.set_pd(HandleOf(domain)->number);
  *request.mutable_ring() = srq.queue_->ring().Describe();
  request.set_cookie(options.cookie);
  request.set_max_wr(options.max_wr);
  request.set_max_sge(options.max_sge);
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::CreateSrq, request));
  srq.handle_ = internal::Adopt(context, made.handle(), &internal::Verbs::DestroySrq);
  srq.handle_->parents = {HandleOf(domain)};
  srq.handle_->memory = {srq.queue_->ring().block};
  return srq;
}

absl::Status SharedReceiveQueue::PostReceives(std::span<const ReceiveRequest> requests) const {
  VRNIC_RETURN_IF_ERROR(handle_->context->session->CheckDaemon());
  // An SRQ never flushes, so it has no doorbell.
  return internal::Post(*handle_->context, *queue_, handle_->number, requests,
                        abi::Note::kSharedReceive);
}

absl::Status SharedReceiveQueue::ArmLimit(uint32_t limit) const {
  v1::ModifySrqRequest request;
  request.set_limit(limit);
  return handle_->Call(&internal::Verbs::ModifySrq, request).status();
}

absl::StatusOr<SharedReceiveQueue::Attributes> SharedReceiveQueue::Query() const {
  VRNIC_ASSIGN_OR_RETURN(const auto found, handle_->Call(&internal::Verbs::QuerySrq));
  return Attributes{found.max_wr(), found.max_sge(), found.limit()};
}

}  // namespace vrnic
