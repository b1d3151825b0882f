// Objects as the Admin service shows them. These need the device's shard held.
#pragma once

#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic::daemon {

v1::DeviceStatus StatusRecord(const Device& device);
v1::Qp QpRecord(const QueuePair& qp);

// Each adds all that the device has of its kind.
void Describe(Device& device, v1::ListDevicesResponse& response);
void Describe(Device& device, v1::ListQpsResponse& response);
void Describe(Device& device, v1::ListCqsResponse& response);
void Describe(Device& device, v1::ListMrsResponse& response);

}  // namespace vrnic::daemon
