#include "clients/cpp/observe.h"

#include "clients/cpp/rpc.h"
#include "vrnic/v1/observe.grpc.pb.h"

namespace vrnic {

using ObserveStub = v1::Observe::Stub;

struct Observe::Service {
  explicit Service(const std::shared_ptr<grpc::Channel>& channel) : stub(channel) {}

  ObserveStub stub;
};

template <typename Response>
struct Observation<Response>::Call {
  ~Call() {
    if (outcome) return;
    context.TryCancel();
    for (Response unread; reader->Read(&unread);) {
    }
    reader->Finish();
  }

  std::shared_ptr<ObserveStub> stub;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<Response>> reader;
  v1::StopRequest stop;
  std::optional<absl::Status> outcome;
};

template <typename Response>
absl::StatusOr<std::optional<Response>> Observation<Response>::Next() const {
  if (!call_->outcome) {
    if (Response response; call_->reader->Read(&response)) return response;
    call_->outcome = v1::OutcomeOf(call_->context, call_->reader->Finish());
  }
  VRNIC_RETURN_IF_ERROR(*call_->outcome);
  return std::nullopt;
}

template <typename Response>
absl::Status Observation<Response>::Stop() const {
  return internal::Call(*call_->stub, &ObserveStub::Stop, call_->stop).status();
}

template class Observation<v1::TraceResponse>;
template class Observation<v1::CaptureResponse>;
template class Observation<v1::CheckResponse>;

Observe::Observe(const Admin& admin) : service_(std::make_shared<Service>(admin.channel())) {}

absl::StatusOr<std::vector<v1::Explanation>> Observe::Explanations(const v1::Scope& scope,
                                                                   uint32_t limit) const {
  v1::ListExplanationsRequest request;
  *request.mutable_scope() = scope;
  request.set_limit(limit);
  VRNIC_ASSIGN_OR_RETURN(const auto list,
                         internal::Call(service_->stub, &ObserveStub::ListExplanations, request));
  return std::vector(list.explanations().begin(), list.explanations().end());
}

template <typename Response, typename Method, typename Request>
absl::StatusOr<Observation<Response>> Observe::Start(Method method, const Request& request) const {
  Observation<Response> observation;
  auto& call = observation.call_ = std::make_shared<typename Observation<Response>::Call>();
  call->stub = {service_, &service_->stub};
  call->reader = (service_->stub.*method)(&call->context, request);
  VRNIC_ASSIGN_OR_RETURN(const std::optional<Response> first, observation.Next());
  if (!first) return Error(EIO, "vrnicd is stopping");
  call->stop.set_stream(first->stream());
  return observation;
}

absl::StatusOr<Observation<v1::TraceResponse>> Observe::Trace(
    const v1::TraceRequest& request) const {
  return Start<v1::TraceResponse>(&ObserveStub::Trace, request);
}

absl::StatusOr<Observation<v1::CaptureResponse>> Observe::Capture(
    const v1::CaptureRequest& request) const {
  return Start<v1::CaptureResponse>(&ObserveStub::Capture, request);
}

absl::StatusOr<Observation<v1::CheckResponse>> Observe::Check(
    const v1::CheckRequest& request) const {
  return Start<v1::CheckResponse>(&ObserveStub::Check, request);
}

}  // namespace vrnic
