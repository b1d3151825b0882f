// What a signature error does to the QP whose transfer found it.
#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

absl::Status QueuePair::PipelineSignatures() {
  VRNIC_RETURN_IF_ERROR(context().Require(&Features::block_signatures, "signature pipelining"));
  if (state_ != QpState::kInit) return Error(EINVAL, "signature pipelining is switched on in Init");
  pipelines_signatures_ = true;
  return absl::OkStatus();
}

// The transfer itself goes on, and succeeds.
void QueuePair::NoteSignatureError(const SignatureError& error, bool received) {
  device_.counters().signature_errors.Add();
  device_.observer().OnSignatureError(*this, error);
  CompletionQueue* cq = (received ? receive_cq_ : send_cq_).get();
  Completion report{.signature_error = &error, .qp = number_};
  if (cq != nullptr && !cq->Push(report)) return Abort(Fault::kCqOverrun);
  if (!pipelines_signatures_ || state_ != QpState::kRts) return;
  Enter(QpState::kSqd);
  draining_ = notify_when_drained_ = true;
  transport_->Wake();
}

}  // namespace vrnic::daemon
