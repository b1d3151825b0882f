#include "daemon/transport/endpoint.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {
namespace {

constexpr uint32_t kPacedShareBytes = 32 << 10;

double LineGbps(const Card& card) { return card.lanes * card.lane_gbps; }

}  // namespace

Endpoint::Endpoint(QueuePair& qp, Scheduler& scheduler, CopyQueue& copies, Link& link)
    : QpTransport(scheduler),
      qp_(qp),
      copies_(copies),
      link_(link),
      requester_(qp, copies, *this),
      responder_(qp, copies, *this),
      rate_(LineGbps(qp.device().description().card)) {}

Endpoint::~Endpoint() {
  DropWaiting();
  Disconnect();
}

void Endpoint::Disconnect() {
  Turn turn(link_, qp_.device().counters());
  requester_.Disconnect(turn);
}

void Endpoint::Receive(const Path& path, const Burst& burst) {
  if (burst.operation == Operation::kCongestionNotice) return OnCongestionNotice();
  if (burst.ecn == Ecn::kCongested) notifier_.OnMarked(qp_, path, burst, now());
  if (IsReliable(qp_.type()) || !qp_.receiving() || (!qp_.paused() && paused_inbox_.empty())) {
    Take(path, burst);
  } else if (!paused_inbox_.Hold(path, burst)) {
    qp_.NoteDrop(Drop::kCongestion, burst.packets);
  }
}

void Endpoint::TakeWhatCameWhilePaused() {
  // One burst for each turn. One that waits for a copy brings the next turn when that finishes.
  if (qp_.paused() || !waiting_requests_.empty()) return;
  const HeldBurst held = paused_inbox_.Take();
  Take(held.path(), held.burst());
  Wake();
}

void Endpoint::Take(const Path& path, const Burst& burst) {
  Fifo<HeldBurst>& waiting = burst.is_response() ? waiting_responses_ : waiting_requests_;
  uint32_t& count = qp_.context().waiting_bursts();
  if (count >= Context::kMostWaitingBursts) {
    qp_.NoteDrop(Drop::kCongestion, burst.packets);
  } else if (!waiting.empty() || Offer(path, burst) == Handled::kLater) {
    waiting.Push(HeldBurst(path, burst, copies_.buffers()));
    ++count;
  }
  if (burst.is_response() || responder_.owes() || notifier_.owes()) Wake();
}

void Endpoint::OnCongestionNotice() {
  qp_.device().counters().cnps_received.Add();
  if (qp_.congestion() == Congestion::kDcqcn && qp_.receiving()) rate_.OnNotice(now());
}

Handled Endpoint::Offer(const Path& path, const Burst& burst) {
  return burst.is_response() ? requester_.OnResponse(burst, now())
                             : responder_.OnRequest(path, burst);
}

void Endpoint::OnCopyFinished() {
  for (Fifo<HeldBurst>* waiting : {&waiting_requests_, &waiting_responses_}) {
    while (!waiting->empty() &&
           Offer(waiting->front().path(), waiting->front().burst()) == Handled::kYes) {
      waiting->Pop();
      --qp_.context().waiting_bursts();
    }
  }
  Wake();
}

void Endpoint::DropWaiting() {
  qp_.context().waiting_bursts() -= Endpoint::waiting_bursts();
  waiting_requests_.Clear();
  waiting_responses_.Clear();
  paused_inbox_.Clear();
}

Turn Endpoint::NewTurn() {
  DeviceCounters& counters = qp_.device().counters();
  if (rate_.limiting()) {
    return {link_, counters, now() < rate_.ready_at() ? 0 : kPacedShareBytes, kPacedShareBytes};
  }
  return {link_, counters, Turn::kShareBytes, capacity_ ? kMaxWireBurstBytes : kMaxBurstBytes};
}

void Endpoint::Run() {
  if (qp_.state() < QpState::kRtr) return;
  if (!paused_inbox_.empty()) TakeWhatCameWhilePaused();
  // Each half has a share of its own, so that a peer's READs cannot starve this QP's sends.
  Turn answering = NewTurn();
  if (notifier_.owes()) notifier_.Answer(qp_, answering);
  responder_.Answer(answering);
  responder_.Conclude();
  Turn requesting = NewTurn();
  if (qp_.state() == QpState::kRts || qp_.state() == QpState::kSqd) {
    requester_.Advance(now(), requesting);
  }
  FollowState();
  if (requester_.connected() && requester_.idle()) requester_.Disconnect(requesting);

  if (rate_.limiting()) rate_.OnSent(answering.sent_bytes() + requesting.sent_bytes(), now());
  if (answering.blocked() || requesting.blocked()) {
    WakeBy(now() + Turn::kPauseWhenBlocked);
  } else if (!answering.open() || !requesting.open()) {
    rate_.limiting() ? WakeBy(rate_.ready_at()) : Wake();
  }
  WakeBy(requester_.deadline());
}

void Endpoint::FollowState() {
  const QpState state = qp_.state();
  if (state == QpState::kSqError || state == QpState::kError) requester_.Flush();
  if (qp_.state() == QpState::kError) {
    DropWaiting();
    responder_.Flush();
  }
  if (qp_.draining() && requester_.idle()) qp_.NoteDrained();
}

bool Endpoint::HasNewWork() { return qp_.HasNewPosts(); }

void Endpoint::Settle() {
  if (qp_.state() < QpState::kRtr) return;
  Turn turn(link_, qp_.device().counters(), Turn::kShareBytes,
            capacity_ ? kMaxWireBurstBytes : kMaxBurstBytes);
  responder_.Answer(turn);
}

void Endpoint::OnModified(QpState previous) {
  const QpState state = qp_.state();
  if (state == QpState::kReset || state == QpState::kError) Disconnect();
  if (state == QpState::kReset) {
    DropWaiting();
    requester_.Reset();
    responder_.Reset();
    notifier_ = {};
    rate_.Reset();
  } else if (previous == QpState::kInit && state == QpState::kRtr) {
    capacity_ = IsConnected(qp_.type()) ? link_.Capacity(qp_.path()) : std::nullopt;
    responder_.Begin(qp_.attributes().receive_psn);
  } else if (previous == QpState::kRtr && state == QpState::kRts) {
    requester_.Begin(qp_.attributes().send_psn, capacity_);
  } else if (previous == QpState::kSqError && state == QpState::kRts) {
    requester_.Flush();
  } else if (previous == QpState::kSqd) {
    requester_.Reread();
  }
  FollowState();
  if (state == QpState::kRts && (previous == QpState::kSqd || HasNewWork())) Wake();
}

}  // namespace vrnic::daemon
