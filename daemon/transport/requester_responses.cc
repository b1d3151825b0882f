#include <endian.h>

#include "daemon/transport/requester.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

Handled Requester::OnResponse(const Burst& response, Instant now) {
  if (response.service == QpType::kDct &&
      (!connection_ || connection_->first_packet != response.connection)) {
    return Handled::kYes;
  }
  const Handled handled = Accept(response, now);
  if (handled == Handled::kYes) sink_.Cancel();
  return handled;
}

Handled Requester::Accept(const Burst& response, Instant now) {
  const int32_t distance = response.psn.DistanceFrom(Psn(unacknowledged_));
  const bool sending = qp_.state() == QpState::kRts || qp_.state() == QpState::kSqd;
  if (!sending || distance + int64_t{response.packets} <= 0 ||
      std::max(distance, 0) >= static_cast<int64_t>(sent_ - unacknowledged_)) {
    // An acknowledgement of a duplicate is expected, and nothing is lost with it.
    if (response.operation != Operation::kAcknowledge) {
      qp_.meter().CountDrop(Drop::kStaleResponse, response.packets);
    } else {
      peer_expects_ = response.psn + (response.syndrome == Syndrome::kAck ? 1 : 0);
    }
    return Handled::kYes;
  }
  if (distance < 0) {
    const auto seen = static_cast<uint32_t>(-distance);
    return Store(response.Part(seen, response.packets - seen), now);
  }
  const uint64_t packet = unacknowledged_ + distance;
  if (response.operation == Operation::kAcknowledge) {
    OnAcknowledge(response, packet, now);
  } else if (Acknowledge(packet, now)) {
    return Store(response, now);
  }
  return Handled::kYes;
}

void Requester::OnAcknowledge(const Burst& response, uint64_t packet, Instant now) {
  // An ACK names the last packet that arrived, and a NAK the first that did not.
  if (!Acknowledge(response.syndrome == Syndrome::kAck ? packet + 1 : packet, now)) return;
  switch (response.syndrome) {
    case Syndrome::kAck:
      return;
    case Syndrome::kSequenceError:
      return Retry();
    case Syndrome::kInvalidRequest:
      return FailOldest(Fault::kPeerInvalidRequest);
    case Syndrome::kAccessError:
      return FailOldest(Fault::kPeerAccessError);
    case Syndrome::kOperationError:
      return FailOldest(Fault::kPeerOperationError);
    case Syndrome::kReceiverNotReady:
      break;
  }
  if (waiting_for_receiver_) return;
  qp_.meter().Count(&QueueCounters::rnr_naks_received);
  const uint32_t allowed = qp_.attributes().rnr_retry;
  if (allowed != kEndlessRnrRetry && !response.paused && rnr_retries_++ >= allowed) {
    return FailOldest(Fault::kRnrRetryExceeded);
  }
  // The peer is alive, so the timeouts until now do not count against it.
  retries_ = 0;
  waiting_for_receiver_ = true;
  deadline_ = now + RnrDelay(response.rnr_timer);
  Seek(unacknowledged_);
}

// `response` starts at the oldest unacknowledged packet.
Handled Requester::Store(const Burst& response, Instant now) {
  const Flight& flight = flights_.front();
  const uint32_t mtu = qp_.attributes().path_mtu;
  const uint64_t offset = (unacknowledged_ - flight.first_packet) * mtu;
  const bool is_atomic = response.operation == Operation::kAtomicResponse;
  // The card leaves the result of a 4-byte atomic big-endian.
  const uint32_t short_original = htobe32(static_cast<uint32_t>(response.original));
  Payload payload = response.payload;
  if (is_atomic && flight.length == sizeof short_original) {
    payload = {std::as_bytes(std::span(&short_original, 1))};
  } else if (is_atomic) {
    payload = {std::as_bytes(std::span(&response.original, 1))};
  }
  const uint64_t expected = std::min(flight.length - offset, uint64_t{response.packets} * mtu);
  if (flight.rule->operation != (is_atomic ? Operation::kAtomic : Operation::kRead) ||
      payload.bytes.size() != expected || response.packets != PacketsFor(expected, mtu)) {
    FailOldest(Fault::kBadResponse);
    return Handled::kYes;
  }

  SliceList slices;
  Fault fault = sends_.TranslateSink(flight, offset, expected, slices);
  if (fault == Fault::kNone && !sends_.ScatterToCqe(flight, payload.bytes, slices)) {
    const Dma::Outcome outcome = sink_.Write(slices, payload, /*tail_last=*/response.last);
    if (outcome == Dma::Outcome::kPending) return Handled::kLater;
    if (outcome == Dma::Outcome::kFailed) fault = Fault::kLocalMemoryGone;
  }
  if (fault == Fault::kNone) {
    OnProgress(unacknowledged_ + response.packets, now);
  } else {
    FailOldest(fault);
  }
  return Handled::kYes;
}

bool Requester::Acknowledge(uint64_t packet, Instant now) {
  uint64_t reached = packet;
  for (uint64_t index = flights_.begin_index();
       sends_.fetching() != 0 && index != flights_.end_index(); ++index) {
    const Flight& flight = flights_[index];
    if (flight.first_packet >= packet) break;
    if (flight.rule->fetches()) {
      reached = std::max(flight.first_packet, unacknowledged_);
      break;
    }
  }
  if (reached > unacknowledged_) OnProgress(reached, now);
  if (qp_.state() == QpState::kError) return false;
  // The peer has gone past a READ or an atomic whose response never came: an implied NAK.
  if (reached != packet) Retry();
  return reached == packet;
}

void Requester::OnProgress(uint64_t packet, Instant now) {
  window_.OnAcknowledged(packet - unacknowledged_);
  unacknowledged_ = packet;
  retries_ = rnr_retries_ = 0;
  retrying_ = waiting_for_receiver_ = false;
  deadline_ = kNever;
  Retire();
  if (next_ < packet) Seek(packet);
  if (next_ > packet) StartAckTimer(now);
}

void Requester::OnDeadline() {
  deadline_ = kNever;
  if (std::exchange(waiting_for_receiver_, false)) return;
  qp_.meter().Count(&QueueCounters::ack_timeouts);
  retrying_ = false;
  Retry();
  window_.OnSilence();
}

void Requester::Retry() {
  if (retrying_ || waiting_for_receiver_) return;
  if (retries_++ >= qp_.attributes().retry_count && !qp_.Migrate()) {
    return FailOldest(Fault::kRetryExceeded);
  }
  if (qp_.TakePathChange()) retries_ = 0;
  retrying_ = true;
  window_.OnLoss();
  deadline_ = kNever;
  Seek(unacknowledged_);
}

void Requester::Resend() {
  retries_ = 0;
  if (waiting_for_receiver_ || next_ == unacknowledged_) return;
  retrying_ = true;
  deadline_ = kNever;
  Seek(unacknowledged_);
}

// `packet` lies in the oldest flight, or starts the next one.
void Requester::Seek(uint64_t packet) {
  source_.Cancel();
  piece_ends_.Clear();
  next_ = packet;
  cursor_ = flights_.begin_index();
}

void Requester::FailOldest(Fault fault) {
  flights_.front().fault = fault;
  const Psn first = qp_.attributes().send_psn;
  if (unacknowledged_ == first.raw() && peer_expects_ != first) {
    sends_.Explain(flights_.front(), {.peer_expects = peer_expects_});
  }
  Retire();
}

void Requester::StartAckTimer(Instant now) {
  const std::optional<Duration> timeout =
      AckTimeout(qp_.attributes().timeout, qp_.device().limits());
  deadline_ = timeout ? now + *timeout : kNever;
}

}  // namespace vrnic::daemon
