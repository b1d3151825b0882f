// Gives frames to the queues that their port's flow rules and hashes choose.
#pragma once

#include "daemon/verbs/device.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// A frame has come to `port` from the switch.
void SteerFrame(Device& device, uint8_t port, const Path& path, const Burst& frame);

// A frame has left the device.
void ShowToSniffers(Device& device, const Path& path, const Burst& frame);

}  // namespace vrnic::daemon
