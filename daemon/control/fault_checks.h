#pragma once

#include "daemon/control/inventory.h"
#include "daemon/lab/injected_fault.h"

namespace vrnic::daemon {

// Refuses a fault that none of the devices could suffer, or that would reach beyond its run.
absl::Status CheckFaultCanFire(const InjectedFault& fault, Devices devices);

}  // namespace vrnic::daemon
