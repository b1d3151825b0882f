#include "daemon/transport/receive_cursor.h"

#include "daemon/transport/scatter_to_cqe.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

std::optional<Fault> ReceiveCursor::Hold() {
  if (holding_) return Fault::kNone;
  const std::optional<Fault> taken = qp_.TakeReceive(receive_);
  holding_ = taken && taken != Fault::kCorruptRing;
  Injector* injector = qp_.device().injector();
  if (injector != nullptr && taken == Fault::kNone) [[unlikely]]
    return Inject(*injector);
  return taken;
}

// The fault decides which NAK an RC peer gets.
Fault ReceiveCursor::Inject(Injector& injector) {
  injected_ = injector.FailureOfReceive(qp_);
  if (!injected_) return Fault::kNone;
  if (!IsReliable(qp_.type())) return Fault::kInjected;
  if (injected_ == Status::kLocalAccessError) return Fault::kInjectedAccessError;
  return injected_ == Status::kLocalLengthError || injected_ == Status::kRemoteInvalidRequest
             ? Fault::kInjectedRequestError
             : Fault::kInjected;
}

Fault ReceiveCursor::Translate(uint64_t offset, uint64_t length, SliceList& slices) const {
  const uint64_t end = offset + length;
  if (end > receive_.sges.total() || end > qp_.device().limits().max_message_bytes) {
    return Fault::kReceiveTooShort;
  }
  return qp_.device().keys().TranslateLocal(receive_.sges, nullptr, offset, length,
                                            Access::kLocalWrite, qp_.receive_domain(), slices);
}

bool ReceiveCursor::ScatterToCqe(std::span<const std::byte> message, const SliceList& slices) {
  if (message.size() > qp_.scattered_receive_bytes() || message.empty() ||
      !LibraryCanPlace(qp_, receive_.sges, slices)) {
    return false;
  }
  scattered_ = message.data();
  return true;
}

void ReceiveCursor::Complete(Completion completion) {
  injected_.reset();
  holding_ = false;
  completion.tag = receive_.tag;
  completion.received = true;
  completion.data = std::exchange(scattered_, nullptr);
  qp_.Complete(completion);
}

void ReceiveCursor::Fail(Fault fault) {
  qp_.FailReceiveQueue(fault);
  Reject(fault);
}

void ReceiveCursor::Reject(Fault fault) {
  Complete({.opcode = Opcode::kSend, .status = injected_.value_or(RuleFor(fault).status)});
}

void ReceiveCursor::Flush() {
  const Completion flushed{.opcode = Opcode::kSend, .status = Status::kFlushed};
  if (holding_) Complete(flushed);
  if (qp_.has_srq()) {
    if (!std::exchange(last_wqe_raised_, true)) qp_.Raise(EventType::kLastWqeReached);
    return;
  }
  ReceiveQueue& queue = qp_.receive_queue();
  for (uint32_t left = queue.Depth(); left != 0; --left) {
    if (queue.Take(receive_).value_or(Fault::kCorruptRing) == Fault::kCorruptRing) return;
    Complete(flushed);
  }
}

}  // namespace vrnic::daemon
