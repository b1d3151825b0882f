#include "daemon/control/fault_checks.h"

#include <set>

#include "absl/strings/str_join.h"

namespace vrnic::daemon {
namespace {

absl::Status CheckConfinement(const InjectedFault& fault) {
  const FaultSpec& spec = fault.spec();
  if (fault.run() == 0) return absl::OkStatus();
  if (spec.family() != FaultFamily::kDevice && !spec.Names(FaultOpcode::kCm)) {
    return absl::OkStatus();
  }
  return Error(EINVAL,
               "%s would touch every program on the shared daemon; add --private for a daemon of "
               "your own, or client=all if you mean that",
               spec.family() == FaultFamily::kDevice ? std::string(spec.rule->word) : "opcode=cm");
}

absl::Status CheckStatus(const FaultSpec& spec, const Devices& devices) {
  const bool sends = spec.opcodes != 1U << static_cast<int>(FaultOpcode::kReceive);
  const auto carried = [&](Status status) {
    return std::ranges::any_of(devices, [&](const auto& device) {
      return device->model().format().StatusThatReadsAs(status, !sends).has_value();
    });
  };
  if (carried(spec.status)) return absl::OkStatus();
  std::vector<std::string> choices;
  for (const auto& [word, status] : kErrorStatusWords) {
    if (carried(status)) choices.emplace_back(word);
  }
  return Error(EINVAL, "the CQE of a %s on %s cannot carry that status; the choices are %s",
               sends ? "send" : "receive", devices.front()->description().model,
               absl::StrJoin(choices, ", "));
}

}  // namespace

absl::Status CheckFaultCanFire(const InjectedFault& fault, Devices devices) {
  const FaultSpec& spec = fault.spec();
  VRNIC_RETURN_IF_ERROR(CheckConfinement(fault));

  std::set<std::string> names;
  bool is_named = false;
  uint32_t most_ports = 0;
  for (const auto& device : devices) {
    const DeviceDescription& description = device->description();
    names.insert(description.name);
    if (spec.device.empty() || IsNameOrId(spec.device, description.name, description.id)) {
      is_named = true;
      most_ports = std::max(most_ports, description.ports);
    }
  }
  if (names.empty()) return Error(ENODEV, "the daemon has no device");
  if (!is_named) {
    return Error(ENODEV, "there is no device '%s'; the choices are %s", spec.device,
                 absl::StrJoin(names, ", "));
  }
  if (spec.port > most_ports) {
    return Error(EINVAL, "there is no port %d; the ports are 1 to %d", spec.port, most_ports);
  }
  std::erase_if(devices, [&](const auto& one) { return !fault.Concerns(one->description()); });
  if (devices.empty()) {
    return Error(EINVAL, "%s needs %s", std::string(spec.rule->word),
                 spec.rule->protocols == FaultProtocols::kIwarpOnly
                     ? "an iWARP device, such as erdma or cxgb3"
                     : "a RoCE or InfiniBand device; an iWARP stream takes drop, corrupt, delay, "
                       "throttle, partition and reset");
  }
  return spec.kind() == FaultKind::kCompletion ? CheckStatus(spec, devices) : absl::OkStatus();
}

}  // namespace vrnic::daemon
