#include "daemon/transport/notifier.h"

#include "daemon/verbs/device.h"

namespace vrnic::daemon {

void CongestionNotifier::OnMarked(const QueuePair& qp, const Path& path, const Burst& marked,
                                  Instant now) {
  qp.device().counters().ecn_marked_packets.Add(marked.packets);
  if (now < quiet_until_ || !qp.receiving() || path.destination.IsMulticast()) return;
  quiet_until_ = now + RateControl::kNoticeInterval;
  Notice notice{qp.path(), qp.attributes().destination_qp};
  if (qp.type() == QpType::kUd) {
    notice = {path.Reversed(static_cast<uint8_t>(qp.attributes().port)), marked.source_qp};
  }
  owed_ = std::make_unique<Notice>(notice);
}

void CongestionNotifier::Answer(const QueuePair& qp, Turn& turn) {
  const Burst notice{.service = qp.type(),
                     .operation = Operation::kCongestionNotice,
                     .destination_qp = owed_->qp,
                     .source_qp = qp.number()};
  if (!turn.Send(owed_->path, notice)) return;
  qp.device().counters().cnps_sent.Add();
  owed_.reset();
}

}  // namespace vrnic::daemon
