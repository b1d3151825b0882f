#include "daemon/lab/device_faults.h"

#include "daemon/lab/fault_effects.h"
#include "daemon/transport/dispatch.h"
#include "daemon/transport/iwarp/endpoint.h"
#include "daemon/transport/request_rules.h"
#include "daemon/verbs/context.h"

namespace vrnic::daemon {
namespace {

std::optional<FaultOpcode> ClassOfRequest(Opcode opcode) {
  switch (opcode) {
    case Opcode::kBindWindow:
      return FaultOpcode::kBind;
    case Opcode::kLocalInvalidate:
      return FaultOpcode::kInvalidate;
    case Opcode::kRegister:
      return FaultOpcode::kRegister;
    default:
      break;
  }
  const std::optional<Operation> operation = FindRule(opcode)->operation;
  return operation ? std::optional(FaultOpcodeOf(*operation)) : std::nullopt;
}

}  // namespace

DeviceFaults::DeviceFaults(Device& device, LocalLink& link, Switchboard& switchboard)
    : device_(device),
      link_(link),
      switchboard_(switchboard),
      outbound_(device, faults_, /*inbound=*/false,
                [&link](uint8_t /*port*/, const Path& path, const Burst& burst) {
                  return link.Carry(path, burst);
                }),
      inbound_(device, faults_, /*inbound=*/true,
               [&device](uint8_t port, const Path& path, const Burst& burst) {
                 Dispatch(device, port, path, burst);
                 return true;
               }) {}

void DeviceFaults::Arm(const InjectedFaults& all, std::shared_ptr<FaultInbox> inbox) {
  inbox_ = std::move(inbox);
  faults_ = all;
  std::erase_if(faults_, [this](const auto& fault) {
    return fault->spec().family() == FaultFamily::kVerb || !fault->Concerns(device_.description());
  });
  on_packets_ = std::ranges::any_of(
      faults_, [](const auto& fault) { return fault->spec().family() == FaultFamily::kPacket; });

  device_.set_injector(faults_.empty() ? nullptr : this);
  if (faults_.empty()) {
    while (!waiting_.empty()) {
      const Qpn qp = waiting_.begin()->first;
      waiting_.erase(qp);
      device_.qps().Find(static_cast<uint32_t>(qp))->transport().Wake();
    }
    failing_.clear();
  }
  if (device_.description().protocol == Protocol::kIwarp) {
    for (const auto& [number, qp] : device_.qps()) OnConnected(*qp);
    return;
  }
  link_.set_detour(on_packets_ ? this : nullptr);
  switchboard_.SetDetour(device_, on_packets_ ? this : nullptr);
  if (on_packets_) return;
  outbound_.Hurry();
  inbound_.Hurry();
}

bool DeviceFaults::MayStart(QueuePair& qp, Opcode opcode) {
  if (const auto found = waiting_.find(qp.number()); found != waiting_.end()) {
    if (found->second != 0) return false;
    waiting_.erase(found);
    return true;
  }
  const uint32_t fired = Trigger(qp, FaultSubject::Of(qp, ClassOfRequest(opcode)));
  if (fired != 0) waiting_[qp.number()] = fired;
  return fired == 0;
}

void DeviceFaults::Resume(Qpn number) {
  const auto found = waiting_.find(number);
  if (found == waiting_.end() || found->second == 0 || --found->second != 0) return;
  QueuePair& qp = *device_.qps().Find(static_cast<uint32_t>(number));
  if (qp.state() == QpState::kError) waiting_.erase(found);
  qp.transport().Wake();
}

bool DeviceFaults::StopsFrame(uint8_t port, const Gid& peer) {
  const FaultSubject frame{.port = port, .opcode = FaultOpcode::kCm, .peer = &peer};
  const bool stopped = std::ranges::any_of(faults_, [&](const auto& fault) {
    return fault->spec().kind() == FaultKind::kPartition && fault->Covers(frame) &&
           fault->Draw(Clock::now());
  });
  if (stopped) device_.Count(Drop::kInjected, 1);
  return stopped;
}

uint32_t DeviceFaults::Trigger(const QueuePair& qp, const FaultSubject& request) {
  uint32_t fired = 0;
  for (const std::shared_ptr<InjectedFault>& fault : faults_) {
    if (fault->spec().family() >= FaultFamily::kContext && fault->awaits_work() &&
        fault->Covers(request) && CanStrike(fault->spec(), qp) &&
        (request.opcode != FaultOpcode::kReceive || !inbox_->full()) &&
        fault->Draw(qp.transport().now())) {
      Post(fault, qp);
      ++fired;
    }
  }
  return fired;
}

std::optional<Status> DeviceFaults::FailureOfSend(QueuePair& qp, Opcode opcode) {
  return FailureOf(qp, FaultSubject::Of(qp, ClassOfRequest(opcode)));
}

std::optional<Status> DeviceFaults::FailureOfReceive(QueuePair& qp) {
  const FaultSubject receive = FaultSubject::Of(qp, FaultOpcode::kReceive);
  Trigger(qp, receive);
  return FailureOf(qp, receive);
}

std::optional<Status> DeviceFaults::FailureOf(const QueuePair& qp, const FaultSubject& request) {
  const bool received = request.opcode == FaultOpcode::kReceive;
  for (const std::shared_ptr<InjectedFault>& fault : faults_) {
    if (fault->spec().kind() != FaultKind::kCompletion || !fault->Covers(request)) continue;
    const std::optional<Status> status =
        qp.context().format().StatusThatReadsAs(fault->spec().status, received);
    if (!status || !fault->Draw(qp.transport().now())) continue;
    if (!received) failing_[qp.number()] = fault;
    return status;
  }
  return std::nullopt;
}

// Only now has the peer had all the requests before this one.
void DeviceFaults::OnSendFailed(QueuePair& qp) {
  auto failed = failing_.extract(qp.number());
  if (failed && IsReliable(qp.type()) && device_.description().protocol == Protocol::kRoce) {
    Post(std::move(failed.mapped()), qp);
  }
}

void DeviceFaults::Post(std::shared_ptr<InjectedFault> fault, const QueuePair& qp) {
  inbox_->Post({std::move(fault), device_.description().id, qp.number(), qp.path(),
                qp.attributes().destination_qp});
}

// A connection keeps its FaultyStream to its end, since that may hold some of its bytes.
void DeviceFaults::OnConnected(QueuePair& qp) {
  if (!on_packets_) return;
  static_cast<IwarpEndpoint&>(qp.transport())
      .Interpose([&](std::unique_ptr<Stream> stream, bool peeked) -> std::unique_ptr<Stream> {
        return std::make_unique<FaultyStream>(std::move(stream), peeked, qp, faults_,
                                              stream_clocks_);
      });
}

void DeviceFaults::OnDestroyed(QueuePair& qp) {
  waiting_.erase(qp.number());
  failing_.erase(qp.number());
  outbound_.OnDestroyed(qp.number());
}

bool DeviceFaults::Send(const Path& path, const Burst& burst) {
  return outbound_.Take(path.port, path, burst);
}

void DeviceFaults::Receive(uint8_t port, const Path& path, const Burst& burst) {
  if (!inbound_.Take(port, path, burst)) device_.Count(Drop::kCongestion, burst.packets);
}

}  // namespace vrnic::daemon
