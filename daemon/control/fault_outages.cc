#include "daemon/control/fault_outages.h"

#include <spdlog/spdlog.h>

#include "daemon/lab/fault_effects.h"

namespace vrnic::daemon {
namespace {

// An administrator may have changed the port's addresses too.
bool Readdressed(const absl::Status& status, const InjectedFault& fault) {
  if (!status.ok()) spdlog::warn("fault {}: {}", fault.id(), std::string(status.message()));
  return status.ok();
}

}  // namespace

bool FaultOutages::Begin(const std::shared_ptr<InjectedFault>& fault,
                         const std::shared_ptr<HostedDevice>& device, uint32_t only) {
  const size_t before = outages_.size();
  const FaultSpec& spec = fault->spec();
  for (const Port& port : device->device().ports()) {
    if (only != 0 && only != port.number()) continue;
    Outage outage{fault, device, device->description().id, port.number()};
    if (spec.kind() == FaultKind::kPortFlap) outage.until = Clock::now() + spec.down;
    // Outages may overlap, and the port then comes back with the last.
    const bool joins = spec.kind() != FaultKind::kGidChange && KeepsDown(*device, port.number());
    if (!joins && !Take(*device, outage)) continue;
    fault->CountHeld(1);
    outages_.push_back(std::move(outage));
  }
  return outages_.size() != before;
}

bool FaultOutages::Take(HostedDevice& device, Outage& outage) {
  const FaultSpec& spec = outage.fault->spec();
  Port& port = device.device().port(outage.port);
  if (spec.kind() != FaultKind::kGidChange) {
    if (!port.active()) return false;
    device.device().SetPortActive(port, false);
    return true;
  }
  outage.taken = AddressToChange(spec, port);
  if (!outage.taken || !Readdressed(device.DeleteAddress(port, *outage.taken), *outage.fault)) {
    return false;
  }
  if (spec.new_address && Readdressed(device.AddAddress(port, *spec.new_address), *outage.fault)) {
    outage.given = spec.new_address;
  }
  return true;
}

// The latest first, so that each GID returns to its index.
void FaultOutages::Mend(Instant now) {
  for (size_t index = outages_.size(); index-- != 0;) {
    if (outages_[index].end() > now) continue;
    const Outage outage = std::move(outages_[index]);
    outages_.erase(outages_.begin() + index);
    if (const auto device = outage.device.lock(); device != nullptr && !device->removed()) {
      const Shard::Hold hold(device->shard());
      GiveBack(*device, outage);
    }
    outage.fault->CountHeld(-1);
  }
}

void FaultOutages::GiveBack(HostedDevice& device, const Outage& outage) const {
  Port& port = device.device().port(outage.port);
  if (outage.given) Readdressed(device.DeleteAddress(port, *outage.given), *outage.fault);
  if (outage.taken) {
    Readdressed(device.AddAddress(port, *outage.taken), *outage.fault);
  } else if (!KeepsDown(device, outage.port)) {
    device.device().SetPortActive(port, true);
  }
}

bool FaultOutages::KeepsDown(const HostedDevice& device, uint8_t port) const {
  return std::ranges::any_of(outages_, [&](const Outage& outage) {
    return !outage.taken && outage.port == port && outage.device_id == device.description().id;
  });
}

Instant FaultOutages::deadline() const {
  Instant earliest = kNever;
  for (const Outage& outage : outages_) earliest = std::min(earliest, outage.end());
  return earliest;
}

}  // namespace vrnic::daemon
