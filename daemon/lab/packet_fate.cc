#include "daemon/lab/packet_fate.h"

namespace vrnic::daemon {

FaultOpcode FaultOpcodeOf(Operation operation) {
  switch (operation) {
    case Operation::kSend:
      return FaultOpcode::kSend;
    case Operation::kWrite:
      return FaultOpcode::kWrite;
    case Operation::kRead:
      return FaultOpcode::kRead;
    case Operation::kAtomic:
      return FaultOpcode::kAtomic;
    case Operation::kReadResponse:
      return FaultOpcode::kReadResponse;
    case Operation::kCongestionNotice:
      return FaultOpcode::kCnp;
    default:
      return FaultOpcode::kAck;
  }
}

PacketFaults FaultsOnPacket(const InjectedFaults& faults, const FaultSubject& packet, bool inbound,
                            Instant now) {
  PacketFaults found;
  for (const std::shared_ptr<InjectedFault>& fault : faults) {
    const FaultSpec& spec = fault->spec();
    if (spec.family() == FaultFamily::kPacket && (inbound ? spec.inbound : spec.outbound) &&
        fault->CanFire(now) && fault->Covers(packet)) {
      found.push_back(fault.get());
    }
  }
  return found;
}

PacketFate PacketFate::Draw(const PacketFaults& faults, uint32_t bytes, Instant now) {
  PacketFate fate;
  for (InjectedFault* fault : faults) {
    const FaultSpec& spec = fault->spec();
    if ((spec.kind() == FaultKind::kThrottle && bytes == 0) || !fault->Draw(now)) continue;
    switch (spec.kind()) {
      case FaultKind::kDuplicate:
        ++fate.duplicates;
        break;
      case FaultKind::kReorder:
        fate.overtaken = spec.time;
        break;
      case FaultKind::kCorrupt:
        fate.damaged = true;
        fate.by_chance = spec.rate < 1;
        break;
      case FaultKind::kDelay:
        fate.delay += spec.time + duration_cast<Duration>(spec.jitter * (2 * fault->Chance() - 1));
        break;
      case FaultKind::kThrottle: {
        const std::chrono::duration<double> seconds(8.0 * bytes / spec.bits_per_second);
        fate.transmission = std::max(fate.transmission, std::chrono::ceil<Duration>(seconds));
        break;
      }
      case FaultKind::kEcn:
        fate.marked = true;
        break;
      default:
        return {.lost = true, .by_chance = spec.rate < 1};
    }
  }
  return fate;
}

}  // namespace vrnic::daemon
