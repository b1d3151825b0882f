// The handlers of the Admin calls that change something.
#pragma once

#include "daemon/control/rpc_server.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic::daemon::admin {

absl::Status SetPortState(Inventory& inventory, const v1::SetPortStateRequest& request,
                          v1::Port& response);
absl::Status SetPortMtu(Inventory& inventory, const v1::SetPortMtuRequest& request,
                        v1::Port& response);
absl::Status AddGid(Inventory& inventory, const v1::GidRequest& request, v1::Port& response);
absl::Status DeleteGid(Inventory& inventory, const v1::GidRequest& request, v1::Port& response);
absl::Status CreateDevice(const Served& served, const v1::CreateDeviceRequest& request,
                          v1::DeviceStatus& response);
absl::Status DeleteDevice(const Served& served, const v1::DeleteDeviceRequest& request,
                          v1::DeviceStatus& response);
absl::Status DisconnectClient(ClientRegistry& clients, const v1::DisconnectClientRequest& request,
                              v1::Client& response);
absl::Status SetQpsPaused(Inventory& inventory, const v1::SetQpsPausedRequest& request,
                          v1::ListQpsResponse& response);

}  // namespace vrnic::daemon::admin
