#include "daemon/control/device_plan.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostDevices = 256;
constexpr uint32_t kPortSlots = 4096;
constexpr size_t kLongestDeviceName = 63;  // IB_DEVICE_NAME_MAX, less its zero.

// It becomes a folder of sysfs, and must not look like an id.
bool IsDeviceName(const std::string& name) {
  return name.size() <= kLongestDeviceName && absl::ascii_islower(name[0]) &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == name.npos;
}

std::set<std::string> NamesOf(const DevicePlans& plans) {
  std::set<std::string> names;
  for (const DevicePlan& plan : plans) names.insert(plan.name);
  return names;
}

std::string FreeName(const DeviceSpec& spec, const std::set<std::string>& taken) {
  for (uint32_t number = 0;; ++number) {
    std::string name = absl::StrCat(std::string(spec.model->name), "_", number);
    if (!taken.contains(name)) return name;
  }
}

absl::Status AssignSlots(DevicePlan& plan, const DevicePlans& others) {
  std::set<uint32_t> taken;
  for (const DevicePlan& other : others) {
    taken.insert(other.port_slots.begin(), other.port_slots.end());
  }
  const uint32_t ports = plan.spec.link == LinkLayer::kEthernet ? plan.spec.ports : 0;
  for (const uint32_t slot : plan.port_slots) {
    if (slot >= kPortSlots || plan.port_slots.size() != ports || !taken.insert(slot).second) {
      return Error(EINVAL, "%sport_slots needs a free number below %d for each Ethernet port",
                   plan.origin, kPortSlots);
    }
  }
  for (uint32_t slot = 0; plan.port_slots.size() < ports; ++slot) {
    if (!taken.contains(slot)) plan.port_slots.push_back(slot);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Place(DevicePlan& plan, const DevicePlans& others) {
  if (others.size() >= kMostDevices) {
    return Error(ENOSPC, "%sa daemon has %d devices at most", plan.origin, kMostDevices);
  }
  if (plan.name.empty()) plan.name = FreeName(plan.spec, NamesOf(others));
  if (!IsDeviceName(plan.name)) {
    return Error(EINVAL,
                 "%s'%s' is no name for a device: it has up to %d lower-case letters, digits, '_' "
                 "and '-', and starts with a letter",
                 plan.origin, plan.name, kLongestDeviceName);
  }
  for (const DevicePlan& other : others) {
    if (other.name == plan.name) {
      return Error(EEXIST, "%sthere is a device '%s' already", plan.origin, plan.name);
    }
    if (plan.spec.address && plan.spec.address == other.spec.address &&
        plan.spec.fabric == other.spec.fabric) {
      return Error(EADDRINUSE, "%s%s is the address of %s", plan.origin,
                   plan.spec.address->ToString(), other.name);
    }
  }
  plan.index = 0;
  while (std::ranges::count(others, plan.index, &DevicePlan::index) != 0) ++plan.index;
  return AssignSlots(plan, others);
}

absl::StatusOr<DevicePlans> Rearrange(DevicePlans configured, const DevicePlans& running) {
  DevicePlans created = running;
  std::erase_if(created, [](const DevicePlan& plan) { return !plan.created; });
  DevicePlans placed = created;
  std::set<std::string> taken = NamesOf(configured);
  taken.merge(NamesOf(created));

  std::vector<DevicePlan*> fresh;
  for (DevicePlan& plan : configured) {
    const auto same = std::ranges::find_if(running, [&](const DevicePlan& old) {
      return old.spec.canonical == plan.spec.canonical &&
             (plan.name.empty() ? !taken.contains(old.name) : plan.name == old.name) &&
             std::ranges::count(placed, old.name, &DevicePlan::name) == 0;
    });
    if (same == running.end()) {
      fresh.push_back(&plan);
      continue;
    }
    plan.name = same->name;
    plan.index = same->index;
    plan.port_slots = same->port_slots;
    taken.insert(plan.name);
    placed.push_back(plan);
  }
  for (DevicePlan* plan : fresh) {
    if (plan->name.empty()) plan->name = FreeName(plan->spec, taken);
    VRNIC_RETURN_IF_ERROR(Place(*plan, placed));
    taken.insert(plan->name);
    placed.push_back(*plan);
  }
  configured.insert(configured.end(), created.begin(), created.end());
  return configured;
}

bool IsSameDevice(const DevicePlan& a, const DevicePlan& b) {
  return a.name == b.name && a.spec.canonical == b.spec.canonical && a.index == b.index &&
         a.port_slots == b.port_slots;
}

}  // namespace vrnic::daemon
