#include "daemon/transport/ethernet/endpoint.h"

#include "daemon/verbs/device.h"

namespace vrnic::daemon {

EthernetEndpoint::EthernetEndpoint(QueuePair& qp, Scheduler& scheduler, CopyQueue& copies,
                                   Link& link)
    : QpTransport(scheduler),
      qp_(qp),
      link_(link),
      sender_(qp, copies, *this),
      receiver_(qp, copies, *this) {}

EthernetEndpoint::~EthernetEndpoint() {
  if (has_sent_) link_.ForgetStations();
}

void EthernetEndpoint::Run() {
  receiver_.CatchUp();
  Turn turn(link_, qp_.device().counters());
  sender_.Advance(turn);
  has_sent_ = has_sent_ || turn.sent_bytes() != 0;
  FollowState();
  if (turn.blocked()) {
    WakeBy(now() + Turn::kPauseWhenBlocked);
  } else if (!turn.open()) {
    Wake();
  }
}

void EthernetEndpoint::OnCopyFinished() {
  receiver_.CatchUp();
  Wake();
}

void EthernetEndpoint::FollowState() {
  const QpState state = qp_.state();
  if (state == QpState::kSqError || state == QpState::kError) sender_.Flush();
  if (qp_.state() == QpState::kError) receiver_.Flush();
  if (qp_.draining() && sender_.idle()) qp_.NoteDrained();
}

void EthernetEndpoint::OnModified(QpState previous) {
  const QpState state = qp_.state();
  if (state == QpState::kReset) {
    sender_.Reset();
    receiver_.Reset();
  } else if (previous == QpState::kSqError && state == QpState::kRts) {
    sender_.Flush();
  } else if (previous == QpState::kSqd) {
    sender_.Reread();
  }
  FollowState();
  if (state == QpState::kRts) Wake();
}

}  // namespace vrnic::daemon
