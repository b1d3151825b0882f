#include "daemon/control/device_manager.h"

#include <algorithm>

#include "daemon/control/log.h"

namespace vrnic::daemon {
namespace {

bool HasSameDevice(const DevicePlans& plans, const DevicePlan& plan) {
  return std::ranges::any_of(plans,
                             [&](const DevicePlan& each) { return IsSameDevice(each, plan); });
}

}  // namespace

absl::StatusOr<std::shared_ptr<HostedDevice>> DeviceManager::Create(DevicePlan plan) {
  const std::lock_guard lock(mutex_);
  DevicePlans plans = inventory_.Plans();
  plan.created = true;
  VRNIC_RETURN_IF_ERROR(Place(plan, plans));
  VRNIC_RETURN_IF_ERROR(inventory_.CheckAddressFree(plan));
  VRNIC_RETURN_IF_ERROR(inventory_.Prepare(plan));
  plans.push_back(plan);
  VRNIC_RETURN_IF_ERROR(state_.Save(plans));
  Add(plan);
  return inventory_.Original(plan.name);
}

absl::Status DeviceManager::Delete(const std::string& id_or_name,
                                   absl::FunctionRef<void(HostedDevice&)> last_look) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<HostedDevice> device = inventory_.Original(id_or_name);
  if (device == nullptr) {
    VRNIC_ASSIGN_OR_RETURN(device, inventory_.SelectOne(id_or_name));
  }
  last_look(*device);
  const std::string& name = device->description().name;
  if (device != inventory_.Original(name)) {
    PullOut(*device, cm_);
    return absl::OkStatus();
  }
  DevicePlans plans = inventory_.Plans();
  if (std::erase_if(plans, [&](const auto& plan) { return plan.created && plan.name == name; })) {
    VRNIC_RETURN_IF_ERROR(state_.Save(plans));
  }
  Withdraw(name);
  return absl::OkStatus();
}

absl::Status DeviceManager::Check(const DevicePlans& configured) {
  const std::lock_guard lock(mutex_);
  return Prepare(configured).status();
}

absl::StatusOr<DevicePlans> DeviceManager::Prepare(const DevicePlans& configured) {
  VRNIC_ASSIGN_OR_RETURN(DevicePlans wanted, Rearrange(configured, inventory_.Plans()));
  for (const DevicePlan& plan : wanted) VRNIC_RETURN_IF_ERROR(inventory_.Prepare(plan));
  return wanted;
}

absl::Status DeviceManager::Configure(const DevicePlans& configured) {
  const std::lock_guard lock(mutex_);
  const DevicePlans running = inventory_.Plans();
  VRNIC_ASSIGN_OR_RETURN(const DevicePlans wanted, Prepare(configured));
  for (const DevicePlan& plan : running) {
    if (!HasSameDevice(wanted, plan)) Withdraw(plan.name);
  }
  for (const DevicePlan& plan : wanted) {
    if (HasSameDevice(running, plan)) {
      inventory_.SetAllowedUsers(plan.name, plan.allowed_users);
    } else {
      Add(plan);
    }
  }
  return absl::OkStatus();
}

void DeviceManager::Add(const DevicePlan& plan) {
  inventory_.Add(plan);
  LogEvent(LogLevel::kInfo, "device_created", "created a device",
           {{"device", plan.name}, {"model", plan.spec.canonical}});
}

void DeviceManager::Withdraw(const std::string& name) {
  for (const auto& copy : inventory_.Withdraw(name)) PullOut(*copy, cm_);
  LogEvent(LogLevel::kInfo, "device_deleted", "deleted a device", {{"device", name}});
}

void PullOut(HostedDevice& device, CmHost& cm) {
  // First while the device can still tell the ids' peers, and then for ids that came meanwhile.
  CmHost::Hold(cm)->RemoveDevice(device.description().id);
  device.Remove();
  CmHost::Hold(cm)->RemoveDevice(device.description().id);
}

}  // namespace vrnic::daemon
