#include "daemon/verbs/cross_channel.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {
namespace {

// A send queue that is held for this long is explained, once.
constexpr Duration kSuspiciousStall = std::chrono::seconds(1);

}  // namespace

CompletionQueue* FindAwaitable(const QueuePair& qp, const QueueMark& mark) {
  CompletionQueue* cq = qp.device().cqs().Find(mark.number);
  return cq != nullptr && &cq->context() == &qp.context() && !cq->overrun() ? cq : nullptr;
}

Fault PerformAcrossChannels(const QueuePair& qp, const WorkRequest& request) {
  if (request.opcode == Opcode::kWait) {
    return FindAwaitable(qp, request.mark) != nullptr ? Fault::kNone : Fault::kWaitTarget;
  }
  QueuePair* target = qp.device().qps().Find(request.mark.number);
  if (target == nullptr || &target->context() != &qp.context()) return Fault::kEnableTarget;
  return target->cross_channel().Enable(request.opcode, request.mark);
}

CrossChannel::CrossChannel(QueuePair& qp, const QpOffloads& offloads) : qp_(qp) {
  if (offloads.managed_sends) enabled_sends_ = 0;
  if (offloads.managed_receives) enabled_receives_ = 0;
}

bool CrossChannel::HoldsWait(uint32_t position, const QueueMark& mark) {
  StopWaiting();
  CompletionQueue* cq = FindAwaitable(qp_, mark);
  const uint64_t missing = cq != nullptr ? mark.AheadOf(cq->produced()) : 0;
  if (missing == 0) return false;
  wait_ = {mark.number, cq->produced() + missing};
  cq->AddWaiter(wait_->count, qp_.number());
  NoteStall(position, &mark);
  return true;
}

Fault CrossChannel::Enable(Opcode opcode, QueueMark mark) {
  const bool sends = opcode == Opcode::kEnableSends;
  Limit& limit = sends ? enabled_sends_ : enabled_receives_;
  if (!limit) return Fault::kEnableTarget;
  // Positions have 32 bits, and Holds takes half of their range for the past.
  mark.mask &= INT32_MAX;
  const auto more = static_cast<uint32_t>(mark.AheadOf(*limit));
  *limit += more;
  if (sends && more != 0) {
    stalled_at_.reset();
    qp_.transport().Wake();
  }
  return Fault::kNone;
}

void CrossChannel::Rewind() {
  StopWaiting();
  stalled_at_.reset();
  for (Limit* limit : {&enabled_sends_, &enabled_receives_}) {
    if (*limit) *limit = 0;
  }
}

void CrossChannel::NoteStall(uint32_t position, const QueueMark* wait) {
  Task& task = qp_.transport();
  if (std::exchange(stalled_at_, position) != position) explain_at_ = task.now() + kSuspiciousStall;
  if (task.now() < explain_at_) return task.WakeBy(explain_at_);
  explain_at_ = kNever;
  qp_.device().observer().OnStalled(qp_, wait);
}

void CrossChannel::StopWaiting() {
  if (!wait_) return;
  if (CompletionQueue* cq = qp_.device().cqs().Find(wait_->cq)) {
    cq->RemoveWaiter(wait_->count, qp_.number());
  }
  wait_.reset();
}

}  // namespace vrnic::daemon
