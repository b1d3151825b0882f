#include "daemon/transport/ethernet/steering.h"

#include "absl/container/inlined_vector.h"
#include "daemon/transport/ethernet/endpoint.h"
#include "daemon/verbs/flow.h"
#include "daemon/wire/rss_hash.h"

namespace vrnic::daemon {
namespace {

// It bounds how long one frame can keep the shard.
constexpr size_t kMostCopiesOfFrame = 64;

// One frame on its way through a port's rules.
class Steerer {
 public:
  Steerer(Device& device, uint8_t port, const Path& path, const Burst& frame)
      : device_(device),
        port_(device.port(port)),
        path_(path),
        frame_(frame),
        destination_(DestinationMacOf(frame.payload.bytes)),
        returned_(frame.source_qp != Qpn{} && path.source == Gid::LinkLocal(port_.mac())),
        sender_(returned_ ? device.qps().Find(static_cast<uint32_t>(frame.source_qp)) : nullptr),
        layout_(FrameLayout::Of(frame.payload.bytes)) {}

  void Sniff() {
    for (Flow* flow : device_.flows()) {
      if (flow->rule().type != FlowRule::Type::kSniffer) return;
      if (flow->rule().port == port_.number()) Deliver(*flow);
    }
  }

  void Steer() {
    // Sniffers have seen such a frame leave.
    if (!returned_) Sniff();
    const bool expected = TryRules();
    if (!returned_ || !takers_.empty()) {
      device_.counters().CountArrival(port_.number(), 1, frame_.bytes());
    }
    if (device_.observer().capturing()) [[unlikely]] {
      Burst shown = frame_;
      if (!takers_.empty()) shown.destination_qp = takers_.front()->number();
      device_.observer().OnArrival(device_, path_, shown);
    }
    if (!matched_ && (expected || destination_ == port_.mac())) {
      device_.Count(Drop::kNoFlowRule, 1, {&path_, &frame_});
    }
  }

 private:
  // The first rule that traps the frame ends the search, but those just like it get a copy too.
  // Returns whether any rule is there for such frames as this might have been.
  bool TryRules() {
    const FlowKey key = FlowKeyOf(frame_.payload.bytes, layout_);
    const FlowRule* trap = nullptr;
    bool expected = false;
    for (Flow* flow : device_.flows()) {
      const FlowRule& rule = flow->rule();
      if (trap != nullptr && rule.rank() != trap->rank()) break;
      if (rule.port != port_.number() || rule.type == FlowRule::Type::kSniffer) continue;
      expected = expected || !IsOfSender(flow->qp());
      if (!(trap != nullptr ? rule.match == trap->match : rule.match.Covers(key)) ||
          (rule.type == FlowRule::Type::kMulticastDefault && !IsGroup(destination_))) {
        continue;
      }
      if (IsOfSender(flow->qp()) && !LoopsBackTo(flow->qp())) {
        matched_ = true;
        if (&flow->qp() != sender_) flow->qp().NoteDrop(Drop::kOwnContext, 1, {&path_, &frame_});
        continue;
      }
      Deliver(*flow);
      if (!rule.dont_trap) trap = &rule;
    }
    return expected;
  }

  bool IsOfSender(const QueuePair& qp) const {
    return sender_ != nullptr && &qp.context() == &sender_->context();
  }

  bool LoopsBackTo(const QueuePair& qp) const {
    if (path_.destination == path_.source) return true;
    if (IsGroup(destination_)) {
      return qp.ethernet().loopback_multicast && !(&qp == sender_ && qp.blocks_own_multicast());
    }
    return qp.ethernet().loopback_unicast && destination_ == port_.mac();
  }

  void Deliver(Flow& flow) {
    matched_ = true;
    flow.CountFrame();
    QueuePair* qp = &flow.qp();
    if (flow.rule().drop || std::ranges::count(takers_, qp) != 0) return;
    if (takers_.size() == kMostCopiesOfFrame) {
      return qp->NoteDrop(Drop::kCongestion, 1, {&path_, &frame_});
    }
    if (takers_.empty()) findings_ = InspectFrame(frame_.payload.bytes, layout_);
    takers_.push_back(qp);

    FrameReport report = findings_;
    report.Set(FrameReport::kFlowTagged, flow.rule().tag.has_value());
    report.flow_tag = flow.rule().tag.value_or(0);
    if (const Rss* rss = qp->ethernet().rss.get(); rss != nullptr && qp->receiving()) {
      HashFrame(*rss, frame_.payload.bytes, layout_, report);
      qp = (*rss->queues)[report.hash & (rss->queues->size() - 1)];
    }
    static_cast<EthernetEndpoint&>(qp->transport()).receiver().Receive(path_, frame_, report);
  }

  Device& device_;
  const Port& port_;
  const Path& path_;
  const Burst& frame_;
  const Mac destination_;
  const bool returned_;  // It was sent from this very port.
  const QueuePair* const sender_;
  const FrameLayout layout_;
  FrameReport findings_;
  bool matched_ = false;
  absl::InlinedVector<const QueuePair*, 8> takers_;
};

}  // namespace

// The switch floods, so a port is given many frames that are none of its business.
void SteerFrame(Device& device, uint8_t port, const Path& path, const Burst& frame) {
  const bool addressed = DestinationMacOf(frame.payload.bytes) == device.port(port).mac();
  if (device.flows().empty() && !addressed) return;
  if (!device.port(port).active()) return device.Count(Drop::kPortDown, 1, {&path, &frame});
  if (frame.damaged) return device.Count(Drop::kBadIcrc, 1, {&path, &frame});
  Steerer(device, port, path, frame).Steer();
}

void ShowToSniffers(Device& device, const Path& path, const Burst& frame) {
  const std::vector<Flow*>& flows = device.flows();
  if (flows.empty() || flows.front()->rule().type != FlowRule::Type::kSniffer) return;
  Steerer(device, path.port, path, frame).Sniff();
}

}  // namespace vrnic::daemon
