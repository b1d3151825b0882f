#include "daemon/transport/congestion.h"
#include "daemon/transport/responder.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

void Responder::Answer(Turn& turn) {
  while (!responses_.empty() && qp_.state() != QpState::kError) {
    if (!turn.open() || !SendResponse(responses_.front(), turn)) return;
  }
  if (!owed_) return;
  Burst acknowledgement = Reply(Operation::kAcknowledge, owed_->psn);
  acknowledgement.syndrome = owed_->syndrome;
  acknowledgement.paused = owed_->paused;
  acknowledgement.rnr_timer =
      owed_->paused ? kPausedRnrTimer : static_cast<uint8_t>(qp_.attributes().min_rnr_timer);
  if (turn.Send(path(), acknowledgement)) owed_.reset();
}

// Returns false if it has to wait.
bool Responder::SendResponse(Response& response, Turn& turn) {
  Burst burst = Reply(response.is_atomic ? Operation::kAtomicResponse : Operation::kReadResponse,
                      response.psn);
  burst.original = response.original;
  Sge& range = response.range;
  if (!response.is_atomic && range.length != 0) {
    // The key is checked again for each burst, since the region may have gone meanwhile.
    Slice slice;
    Verdict verdict =
        Translate({range.address, std::min(range.length, turn.burst_bytes()), range.key},
                  response.srq, Access::kRemoteRead, slice);
    if (verdict.kind == Verdict::kAccepted) {
      verdict = {source_.Read({&slice, 1}, burst.mtu, burst.payload), Fault::kRemoteMemoryGone};
    }
    if (verdict.kind == Verdict::kPending) return false;
    if (verdict.kind == Verdict::kRefused) {
      const Burst read{.operation = Operation::kRead,
                       .remote_key = range.key,
                       .remote_length = range.length,
                       .remote_address = range.address,
                       .srq = response.srq};
      Refuse(verdict.fault, response.psn, {.burst = &read});
      source_.Cancel();
      responses_.Clear();
      return true;
    }
    burst.packets = PacketsFor(burst.bytes(), burst.mtu);
    burst.ecn = EcnOf(qp_.congestion());
    burst.first = !response.started;
    burst.last = burst.bytes() == range.length;
  }
  const bool sent = turn.Send(path(), burst);
  source_.Release();
  if (!sent) return false;
  response.started = true;
  response.psn = response.psn + burst.packets;
  range.address += burst.bytes();
  range.length -= burst.bytes();
  if (burst.last) responses_.Pop();
  return true;
}

Burst Responder::Reply(Operation operation, Psn psn) const {
  return {.service = qp_.type(),
          .operation = operation,
          .destination_qp = peer(),
          .psn = psn,
          .mtu = qp_.attributes().path_mtu,
          .migrated = qp_.migrated(),
          .source_qp = qp_.number(),
          .message_count = message_count_ & kMask24,
          .connection = caller_ != nullptr ? caller_->connection : 0};
}

// The QP fails only once the requests before this one have been answered.
void Responder::Refuse(Fault fault, Psn psn, Evidence evidence) {
  if (caller_ != nullptr) evidence.caller = {&caller_->path, caller_->qp};
  qp_.Explain(fault, evidence);
  if (caller_ != nullptr) qp_.Survive(fault);
  failure_ = fault;
  owed_ = {RuleFor(fault).nak, psn};
}

void Responder::Conclude() {
  if (failure_ == Fault::kNone || owes() || qp_.state() == QpState::kError) return;
  if (caller_ != nullptr) {
    if (receives_.holding()) receives_.Reject(failure_);
    return;
  }
  // A completion would reach only one of those who share an XRC QP.
  if (!receives_.holding() || qp_.type() == QpType::kXrcReceive) qp_.Abort(failure_);
  if (receives_.holding()) receives_.Fail(failure_);
}

void Responder::Abandon() {
  if (receives_.holding() && qp_.state() == QpState::kError) {
    receives_.Complete({.opcode = Opcode::kSend, .status = Status::kFlushed});
  } else if (receives_.holding()) {
    if (!failed()) Refuse(Fault::kAbandoned, expected_, receives_.With({}));
    receives_.Reject(failure_);
  }
  Reset();
}

void Responder::Flush() {
  sink_.Cancel();
  source_.Cancel();
  responses_.Clear();
  receives_.Flush();
}

}  // namespace vrnic::daemon
