#include "daemon/lab/fault_effects.h"

#include "daemon/transport/iwarp/endpoint.h"
#include "daemon/verbs/completion_queue.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/shared_receive_queue.h"

namespace vrnic::daemon {
namespace {

enum class EventSource : uint8_t { kQp, kCq, kSrq, kPort, kDevice };

EventSource SourceOfEvent(const FaultSpec& spec) {
  if (spec.kind() == FaultKind::kReset) return EventSource::kQp;
  if (spec.kind() == FaultKind::kFatal) return EventSource::kDevice;
  switch (spec.event) {
    case EventType::kCqError:
      return EventSource::kCq;
    case EventType::kSrqError:
    case EventType::kSrqLimitReached:
      return EventSource::kSrq;
    case EventType::kPortActive:
    case EventType::kPortError:
    case EventType::kGidChange:
      return EventSource::kPort;
    case EventType::kDeviceFatal:
    case EventType::kDoorbellOverflow:
    case EventType::kEventQueueOverflow:
      return EventSource::kDevice;
    default:
      return EventSource::kQp;
  }
}

// The fault with which a QP fails, and raises `event`.
std::optional<Fault> FaultThatRaises(EventType event) {
  for (const Fault fault :
       {Fault::kInjected, Fault::kInjectedRequestError, Fault::kInjectedAccessError}) {
    if (RuleFor(fault).event == event) return fault;
  }
  return std::nullopt;
}

bool Hears(const Context& context, const FaultSpec& spec) {
  return spec.event < EventType::kDoorbellOverflow || context.format().is_native();
}

void StrikeQp(const FaultSpec& spec, QueuePair& qp) {
  if (spec.kind() == FaultKind::kReset) {
    static_cast<IwarpEndpoint&>(qp.transport()).Reset();
  } else if (const std::optional<Fault> fault = FaultThatRaises(spec.event)) {
    qp.Abort(*fault);
  } else if (spec.event != EventType::kPathMigrated || !qp.Migrate()) {
    qp.Raise(spec.event);
  }
}

void StrikeSrq(const FaultSpec& spec, SharedReceiveQueue& srq) {
  if (spec.event == EventType::kSrqLimitReached) return srq.ReachLimit();
  srq.Fail();
  for (const auto& [number, qp] : srq.context().device().qps()) {
    if (qp->srq() == &srq) qp->Abort(Fault::kInjected);
  }
}

void StrikeContext(const FaultSpec& spec, Context& context, const QueuePair* trigger) {
  Device& device = context.device();
  if (SourceOfEvent(spec) == EventSource::kPort) {
    const uint32_t only = trigger != nullptr ? trigger->attributes().port : spec.port;
    for (const Port& port : device.ports()) {
      if (only == 0 || only == port.number()) context.Raise(spec.event, port.number());
    }
  } else if (spec.kind() == FaultKind::kFatal || spec.event == EventType::kDeviceFatal) {
    for (const auto& [number, qp] : device.qps()) {
      if (&qp->context() != &context || qp->state() == QpState::kReset) continue;
      qp->FailReceiveQueue(Fault::kInjected);
    }
    context.Raise(EventType::kDeviceFatal, 0);
  } else {
    context.Raise(spec.event, 0);
  }
}

// Calls `strike` on `only`, or else on each of the table's objects that the fault covers.
template <typename T, typename Strike>
bool StrikeEach(const NumberTable<T>& table, const InjectedFault& fault, T* only, Strike strike) {
  bool struck = false;
  for (const auto& [number, object] : table) {
    if (only != nullptr ? object != only : !fault.Covers(&object->context().identity())) continue;
    struck = strike(*object) || struck;
  }
  return struck;
}

}  // namespace

std::optional<Gid> AddressToChange(const FaultSpec& spec, const Port& port) {
  for (const InterfaceAddress& address : port.addresses()) {
    if (address.gid == Gid::LinkLocal(port.mac())) continue;
    if (!spec.address || spec.address == address.gid) return address.gid;
  }
  return std::nullopt;
}

bool CanStrike(const FaultSpec& spec, const QueuePair& qp) {
  const Port& port = qp.device().port(static_cast<uint8_t>(qp.attributes().port));
  if (spec.kind() == FaultKind::kGidChange) return AddressToChange(spec, port).has_value();
  if (spec.family() == FaultFamily::kDevice) {
    return spec.kind() == FaultKind::kRemove || port.active();
  }
  const EventSource source = SourceOfEvent(spec);
  if (source == EventSource::kSrq) return qp.srq() != nullptr;
  if (source != EventSource::kQp) return Hears(qp.context(), spec);
  if (spec.kind() == FaultKind::kReset) return qp.state() == QpState::kRts;
  return !FaultThatRaises(spec.event) ||
         (qp.state() != QpState::kReset && qp.state() != QpState::kError);
}

bool StrikeObjects(Device& device, const InjectedFault& fault, QueuePair* trigger) {
  const FaultSpec& spec = fault.spec();
  if (trigger == nullptr && spec.qp) {
    trigger = device.qps().Find(static_cast<uint32_t>(*spec.qp));
    if (trigger == nullptr || !fault.Covers(FaultSubject::Of(*trigger))) return false;
  }
  if (trigger != nullptr && !CanStrike(spec, *trigger)) return false;

  switch (SourceOfEvent(spec)) {
    case EventSource::kQp:
      return StrikeEach(device.qps(), fault, trigger, [&](QueuePair& qp) {
        const bool on_port = spec.port == 0 || spec.port == qp.attributes().port;
        if (!on_port || !CanStrike(spec, qp)) return false;
        StrikeQp(spec, qp);
        return true;
      });
    case EventSource::kCq: {
      CompletionQueue* only = nullptr;
      if (trigger != nullptr) {
        const bool receives = spec.Names(FaultOpcode::kReceive);
        const CompletionQueue* cq = receives ? trigger->receive_cq() : trigger->send_cq();
        if (cq == nullptr) return false;
        only = device.cqs().Find(cq->number());
      }
      return StrikeEach(device.cqs(), fault, only, [](CompletionQueue& cq) {
        if (cq.overrun()) return false;
        cq.Fail(Fault::kInjected);
        return true;
      });
    }
    case EventSource::kSrq:
      return StrikeEach(device.srqs(), fault, trigger != nullptr ? trigger->srq() : nullptr,
                        [&](SharedReceiveQueue& srq) {
                          StrikeSrq(spec, srq);
                          return true;
                        });
    default:
      break;
  }
  bool struck = false;
  for (Context* context : device.contexts()) {
    if (spec.qp ? context != &trigger->context() : !fault.Covers(&context->identity())) continue;
    if (!Hears(*context, spec)) continue;
    StrikeContext(spec, *context, trigger);
    struck = true;
  }
  return struck;
}

void StrikePeer(Device& device, const FiredFault& fired) {
  constexpr std::pair<Status, Fault> kRefusals[] = {
      {Status::kRemoteInvalidRequest, Fault::kInjectedRequestError},
      {Status::kRemoteAccessError, Fault::kInjectedAccessError},
      {Status::kRemoteOperationError, Fault::kInjected}};
  QueuePair* peer = device.qps().Find(static_cast<uint32_t>(fired.peer_qp));
  if (peer == nullptr || !IsReliable(peer->type()) ||
      peer->attributes().destination_qp != fired.qp || !peer->path().LeadsToSourceOf(fired.path) ||
      !fired.path.LeadsToSourceOf(peer->path())) {
    return;
  }
  for (const auto& [status, fault] : kRefusals) {
    if (status == fired.fault->spec().status) peer->Abort(fault);
  }
}

}  // namespace vrnic::daemon
