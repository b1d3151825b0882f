#include "clients/cpp/shared_receive_queue.h"

#include "clients/cpp/completion_ring.h"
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
  std::vector parents = {HandleOf(domain)};
  std::shared_ptr<internal::CompletionRing> cq;
  if ((options.xrc_domain != nullptr) != (options.cq != nullptr)) {
    return Error(EINVAL, "an XRC SRQ needs an XRC domain and a CQ, and another SRQ neither");
  }
  if (options.xrc_domain != nullptr) {
    VRNIC_ASSIGN_OR_RETURN(uint32_t number,
                           NumberIn(*context, HandleOf(*options.xrc_domain), "XRC domain"));
    request.mutable_xrc()->set_xrc_domain(number);
    VRNIC_ASSIGN_OR_RETURN(number, NumberIn(*context, HandleOf(*options.cq), "CQ"));
    request.mutable_xrc()->set_cq(number);
    parents.insert(parents.end(), {HandleOf(*options.xrc_domain), HandleOf(*options.cq)});
    cq = options.cq->ring_;
  }
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::CreateSrq, request));
  srq.number_ = made.number();
  if (cq != nullptr) cq->TrackXrcSrq(srq.number_, srq.queue_);
  srq.handle_ =
      internal::Adopt(context, made.handle(), [cq, number = srq.number_](internal::Handle& self) {
        if (cq != nullptr) cq->TrackXrcSrq(number, nullptr);
        return self.Call(&internal::Verbs::DestroySrq).status();
      });
  srq.handle_->parents = std::move(parents);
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
