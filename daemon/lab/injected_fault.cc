#include "daemon/lab/injected_fault.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {
namespace {

// The finalizer of SplitMix64. A draw is a function of its ordinal, so no thread needs a generator.
constexpr uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
  bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
  return bits ^ bits >> 31;
}

bool FiresOnWork(const FaultSpec& spec) {
  const bool by_user = spec.qp || (!spec.client.empty() && spec.client != "all");
  return spec.after || spec.rate < 1 || spec.opcodes != 0 ||
         (spec.family() == FaultFamily::kDevice && by_user);
}

}  // namespace

FaultSubject FaultSubject::Of(const QueuePair& qp, std::optional<FaultOpcode> opcode) {
  return {&qp.context().identity(), qp.number(), qp.attributes().port, opcode};
}

InjectedFault::InjectedFault(uint32_t id, FaultSpec spec, const Terms& terms)
    : id_(id),
      spec_(std::move(spec)),
      run_(spec_.client.empty() ? terms.run : 0),
      owner_(terms.owner),
      begins_(terms.begins),
      ready_at_(terms.begins),
      ends_(terms.ends),
      awaits_work_(FiresOnWork(spec_)) {}

bool InjectedFault::Concerns(const DeviceDescription& device) const {
  const FaultProtocols excluded =
      device.protocol == Protocol::kIwarp ? FaultProtocols::kRoceOnly : FaultProtocols::kIwarpOnly;
  return (spec_.device.empty() || IsNameOrId(spec_.device, device.name, device.id)) &&
         spec_.port <= device.ports && spec_.rule->protocols != excluded;
}

bool InjectedFault::Covers(const ClientIdentity* client) const {
  if (run_ != 0) return client != nullptr && client->Within(run_);
  return spec_.client.empty() || spec_.client == "all" ||
         (client != nullptr && IsNameOrId(spec_.client, client->name, client->id));
}

bool InjectedFault::Covers(const FaultSubject& subject) const {
  // Receives would make `after` depend on the peer's timing, so they count only if they are named.
  const bool opcode = spec_.opcodes == 0 ? subject.opcode != FaultOpcode::kReceive
                                         : subject.opcode && spec_.Names(*subject.opcode);
  return opcode && (!spec_.qp || spec_.qp == subject.qp) &&
         (spec_.port == 0 || spec_.port == subject.port) &&
         (!spec_.peer || (subject.peer != nullptr && *spec_.peer == *subject.peer)) &&
         Covers(subject.client);
}

bool InjectedFault::CanFire(Instant now) const {
  return now >= ready_at() && now < ends() && hits_ < spec_.count;
}

bool InjectedFault::Draw(Instant now) {
  if (!CanFire(now)) return false;
  const uint64_t ordinal = seen_++;
  if (ordinal < spec_.after.value_or(0) || ChanceAt(ordinal) >= spec_.rate) return false;

  uint64_t earlier = hits_;
  do {
    if (earlier >= spec_.count) return false;
  } while (!hits_.compare_exchange_weak(earlier, earlier + 1));

  if (Instant end = ends(); earlier == 0 && spec_.lasts) {
    ends_.compare_exchange_strong(end, std::min(end, now + *spec_.lasts));
  }
  if (spec_.kind() == FaultKind::kPortFlap) ready_at_ = now + spec_.down + spec_.up;
  return true;
}

double InjectedFault::Chance() const { return ChanceAt(~hits()); }

// The kind is mixed in, or else two faults with one seed would choose the same packets.
double InjectedFault::ChanceAt(uint64_t ordinal) const {
  constexpr uint64_t kStep = 0x9e37'79b9'7f4a'7c15;
  const uint64_t stream = Scramble(spec_.seed + kStep * (1 + static_cast<uint64_t>(spec_.kind())));
  return static_cast<double>(Scramble(stream + kStep * ordinal) >> 11) * 0x1p-53;
}

InjectedFault::State InjectedFault::StateAt(Instant now) const {
  if (now >= ends() || (hits_ >= spec_.count && held_ == 0)) return State::kEnded;
  return now < begins_ ? State::kScheduled : State::kActive;
}

}  // namespace vrnic::daemon
