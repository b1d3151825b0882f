#include "daemon/lab/observatory.h"

#include <thread>

#include "daemon/lab/sentences.h"

namespace vrnic::daemon {

void Observatory::Close() {
  closed_ = true;
  const Instant give_up = Clock::now() + std::chrono::seconds(1);
  while ((tracing() || capturing() || checking_) && Clock::now() < give_up) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Observatory::OnModified(const QueuePair& qp) {
  const Roster::Member before = roster_.Update(qp);
  if (!checking_ || !qp.receiving()) return;
  if (const std::optional<Roster::Member> peer = roster_.PeerOf(qp)) {
    checks_.Compare(before, {Subject::Of(qp), qp.state(), qp.attributes()}, *peer);
  }
}

void Observatory::OnFault(const QueuePair& qp, Fault fault, const Evidence& evidence) {
  const std::string text = explainer_.OnFault(qp, fault, evidence);
  if (checking_ && !roster_.PeerOf(qp)) checks_.Infer(qp, fault, evidence, text);
}

void Observatory::OnDrop(Device& device, const QueuePair* qp, Drop drop, uint32_t packets,
                         const Evidence& evidence) {
  explainer_.OnDrop(device, qp, drop, packets, evidence);
  if (checking_ && evidence.refusal != Fault::kNone && !roster_.PeerOf(*qp)) {
    checks_.Infer(*qp, evidence.refusal, evidence, SayDrop(device, qp, drop, evidence));
  }
}

}  // namespace vrnic::daemon
