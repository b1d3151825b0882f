#pragma once

#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "daemon/control/cm_host.h"
#include "daemon/control/inventory.h"
#include "daemon/control/state_folder.h"

namespace vrnic::daemon {

// Adds and removes devices while the daemon runs, one change at a time. A refused change leaves
// all as it was.
class DeviceManager {
 public:
  DeviceManager(Inventory& inventory, CmHost& cm, StateFolder& state)
      : inventory_(inventory), cm_(cm), state_(state) {}

  // Returns the device of the daemon's own namespace.
  absl::StatusOr<std::shared_ptr<HostedDevice>> Create(DevicePlan plan);
  // As DeleteDeviceRequest says. `last_look` is shown the device before it goes.
  absl::Status Delete(const std::string& id_or_name,
                      absl::FunctionRef<void(HostedDevice&)> last_look);

  // Brings the configured devices in line with a new configuration.
  absl::Status Configure(const DevicePlans& configured);
  // Whether that would succeed now.
  absl::Status Check(const DevicePlans& configured);

 private:
  absl::StatusOr<DevicePlans> Prepare(const DevicePlans& configured);
  void Add(const DevicePlan& plan);
  void Withdraw(const std::string& name);

  Inventory& inventory_;
  CmHost& cm_;
  StateFolder& state_;
  std::mutex mutex_;
};

// Takes one card away from its programs, and from their rdma_cm ids.
void PullOut(HostedDevice& device, CmHost& cm);

}  // namespace vrnic::daemon
