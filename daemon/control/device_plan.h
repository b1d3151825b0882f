// The devices that each network namespace is to have, and the names and places that they get.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "daemon/models/device_spec.h"

namespace vrnic::daemon {

struct DevicePlan {
  DeviceSpec spec;
  std::string name;
  std::vector<uid_t> allowed_users;  // None for all.
  bool created = false;              // Through the API, and not by the configuration.
  std::string origin;                // What an error about it starts with, such as "FILE:LINE: ".
  uint32_t index = 0;                // As in uverbsN.
  // One for each Ethernet port. The port in slot 0 takes its namespace's addresses, and that in
  // slot N has 127.0.N.1.
  std::vector<uint32_t> port_slots;
};

using DevicePlans = std::vector<DevicePlan>;

// Gives a plan the lowest free index, and a name and slots if it has none. An error if it
// cannot stand beside the others.
absl::Status Place(DevicePlan& plan, const DevicePlans& others);

// What `running` becomes under a new configuration: `configured`, and then the created plans. A
// configured plan with the model of a running one, and no other name, takes that one's place.
absl::StatusOr<DevicePlans> Rearrange(DevicePlans configured, const DevicePlans& running);

// Whether two placed plans are for the same device, whoever may use it.
bool IsSameDevice(const DevicePlan& a, const DevicePlan& b);

}  // namespace vrnic::daemon
