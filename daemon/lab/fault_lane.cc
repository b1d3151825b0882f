#include "daemon/lab/fault_lane.h"

#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostLaneBytes = 64 << 20;
constexpr int kParcelsPerTurn = 32;
constexpr Duration kPauseWhenOnwardIsFull = std::chrono::microseconds(50);
// An unreliable send completes once it is here, so it must not run far ahead of a throttle.
constexpr Duration kLongestUnreliableBacklog = std::chrono::milliseconds(2);

PacketFaults WithoutKind(PacketFaults faults, FaultKind kind) {
  const auto is_it = [kind](const InjectedFault* fault) { return fault->spec().kind() == kind; };
  faults.erase(std::remove_if(faults.begin(), faults.end(), is_it), faults.end());
  return faults;
}

}  // namespace

FaultLane::FaultLane(Device& device, const InjectedFaults& faults, bool inbound, Onward onward)
    : Task(device.host().scheduler()),
      device_(device),
      faults_(faults),
      inbound_(inbound),
      onward_(std::move(onward)) {}

bool FaultLane::Take(uint8_t port, const Path& path, const Burst& burst) {
  const Qpn number = inbound_ ? burst.destination_qp : burst.source_qp;
  QueuePair* qp = device_.qps().Find(static_cast<uint32_t>(number));
  FaultSubject subject = qp != nullptr ? FaultSubject::Of(*qp) : FaultSubject{.qp = number};
  subject.port = port;
  subject.opcode =
      burst.destination_qp == kManagementQpn ? FaultOpcode::kCm : FaultOpcodeOf(burst.operation);
  subject.peer = inbound_ ? &path.source : &path.destination;
  PacketFaults faults = FaultsOnPacket(faults_, subject, inbound_, now());
  if (burst.ecn == Ecn::kNotCapable) faults = WithoutKind(faults, FaultKind::kEcn);

  if (burst.operation == Operation::kAcknowledge) lost_acknowledgements_.erase(number);
  const FlowName name{number, burst.is_request()};
  if (!device_.port(port).active() || (faults.empty() && !flows_by_name_.contains(name))) {
    return onward_(port, path, burst);
  }

  Flow& flow = FlowOf(name);
  if (!HasRoom(flow, burst)) return false;
  const std::span<const std::byte> bytes = burst.payload.bytes;
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  Parcel whole{port, path, burst, copy, now()};
  whole.burst.payload = {*copy};
  Sort(flow, whole, faults, qp);
  Wake();
  return true;
}

FaultLane::Flow& FaultLane::FlowOf(const FlowName& name) {
  const auto [found, is_new] = flows_by_name_.try_emplace(name);
  if (is_new) {
    found->second = flows_.insert(flows_.end(), {name});
    Wake();
  }
  return *found->second;
}

bool FaultLane::HasRoom(const Flow& flow, const Burst& burst) const {
  if (held_bytes_ > kMostLaneBytes) return burst.bytes() == 0 && flow.parcels.empty();
  return inbound_ || IsReliable(burst.service) || flow.backlog < kLongestUnreliableBacklog;
}

// Cuts the burst at each packet that a fault hits.
void FaultLane::Sort(Flow& flow, const Parcel& whole, const PacketFaults& faults, QueuePair* qp) {
  const Burst& burst = whole.burst;
  const auto part = [&](uint32_t from, uint32_t to) {
    Parcel parcel = whole;
    if (burst.packets > 1) parcel.burst = burst.Part(from, to - from);
    return parcel;
  };
  const PacketFaults in_order = WithoutKind(faults, FaultKind::kReorder);
  uint32_t sorted = 0;
  for (uint32_t index = 0; index < burst.packets; ++index) {
    const uint32_t bytes =
        index + 1 < burst.packets ? burst.mtu : burst.bytes() - index * burst.mtu;
    const PacketFate fate = PacketFate::Draw(flow.overtaken ? in_order : faults, bytes, now());
    if (fate == PacketFate() && !flow.overtaken) continue;
    if (sorted != index) Queue(flow, part(sorted, index));
    sorted = index + 1;
    Suffer(flow, part(index, sorted), fate, qp);
  }
  if (sorted != burst.packets) Queue(flow, part(sorted, burst.packets));
}

void FaultLane::Suffer(Flow& flow, Parcel packet, const PacketFate& fate, QueuePair* qp) {
  if (fate.by_chance && !inbound_ && packet.burst.operation == Operation::kAcknowledge) {
    lost_acknowledgements_.insert_or_assign(flow.name.first, packet);
  }
  if (fate.lost) {
    return qp != nullptr ? qp->NoteDrop(Drop::kInjected, 1) : device_.Count(Drop::kInjected, 1);
  }
  packet.burst.damaged |= fate.damaged;
  if (fate.marked) packet.burst.ecn = Ecn::kCongested;
  packet.due += fate.delay;
  packet.transmission = fate.transmission;
  // A long burst would otherwise outlast the ACK timeout on a slow link.
  if (fate.transmission != Duration() && packet.burst.is_request()) {
    packet.burst.ack_requested |= IsReliable(packet.burst.service);
  }

  for (uint32_t copy = 0; copy < fate.duplicates; ++copy) Queue(flow, packet);
  if (fate.overtaken) {
    packet.due += *fate.overtaken;
    flow.overtaken = std::move(packet);
    return;
  }
  Queue(flow, std::move(packet));
  if (flow.overtaken) {
    flow.overtaken->due = now();
    Queue(flow, *std::exchange(flow.overtaken, std::nullopt));
  }
}

void FaultLane::Queue(Flow& flow, Parcel parcel) {
  held_bytes_ += sizeof parcel + parcel.burst.bytes();
  flow.backlog += parcel.transmission;
  flow.parcels.push_back(std::move(parcel));
}

// Flows take turns, so that they share a throttled link.
void FaultLane::Run() {
  int left = kParcelsPerTurn;
  for (auto flow = flows_.begin(); flow != flows_.end();) {
    if (Release(*flow)) {
      if (--left == 0) Wake();
      const auto served = std::next(flow) == flows_.end() ? flow : flow++;
      flows_.splice(flows_.end(), flows_, served);
      if (left == 0) return;
    } else if (flow->parcels.empty() && !flow->overtaken) {
      flows_by_name_.erase(flow->name);
      flow = flows_.erase(flow);
    } else {
      ++flow;
    }
  }
}

bool FaultLane::Release(Flow& flow) {
  if (flow.overtaken && now() >= flow.overtaken->due) {
    Queue(flow, *std::exchange(flow.overtaken, std::nullopt));
  }
  if (flow.overtaken) WakeBy(flow.overtaken->due);
  if (flow.parcels.empty()) return false;

  Parcel& parcel = flow.parcels.front();
  const bool throttled = parcel.transmission != Duration();
  const Instant due =
      throttled ? std::max(parcel.due, link_free_at_) + parcel.transmission : parcel.due;
  parcel.burst.payload.owner = &parcel.bytes;
  if (now() < due || !onward_(parcel.port, parcel.path, parcel.burst)) {
    WakeBy(now() < due ? due : now() + kPauseWhenOnwardIsFull);
    return false;
  }
  if (throttled) link_free_at_ = due;
  held_bytes_ -= sizeof parcel + parcel.burst.bytes();
  flow.backlog -= parcel.transmission;
  flow.parcels.pop_front();
  return true;
}

void FaultLane::Hurry() {
  for (Flow& flow : flows_) {
    if (flow.overtaken) Queue(flow, *std::exchange(flow.overtaken, std::nullopt));
    for (Parcel& parcel : flow.parcels) {
      parcel.due = now();
      parcel.transmission = {};
    }
    flow.backlog = {};
  }
  lost_acknowledgements_.clear();
  Wake();
}

// No retry can make up for the last ACK of a QP that has gone. Were that one lost by chance, the
// peer of a correct program would fail at the end of one run in so many.
void FaultLane::OnDestroyed(Qpn qp) {
  if (auto lost = lost_acknowledgements_.extract(qp)) {
    Queue(FlowOf({qp, false}), std::move(lost.mapped()));
    Wake();
  }
}

}  // namespace vrnic::daemon
