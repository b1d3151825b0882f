// The handlers of the Admin calls that change a device.
#pragma once

#include "daemon/control/cm_host.h"
#include "daemon/control/inventory.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic::daemon::admin {

absl::Status SetPortState(Inventory& inventory, const v1::SetPortStateRequest& request,
                          v1::Port& response);
absl::Status SetPortMtu(Inventory& inventory, const v1::SetPortMtuRequest& request,
                        v1::Port& response);
absl::Status AddGid(Inventory& inventory, const v1::GidRequest& request, v1::Port& response);
absl::Status DeleteGid(Inventory& inventory, const v1::GidRequest& request, v1::Port& response);
// Pulls the card out. It needs no lock held.
void RemoveDevice(HostedDevice& hosted, CmHost& cm);
absl::Status DeleteDevice(Inventory& inventory, CmHost& cm, const v1::DeleteDeviceRequest& request,
                          v1::DeviceStatus& response);
absl::Status SetQpsPaused(Inventory& inventory, const v1::SetQpsPausedRequest& request,
                          v1::ListQpsResponse& response);

}  // namespace vrnic::daemon::admin
