// The handlers of the Admin calls that list things, with filters and a page at a time.
#pragma once

#include "daemon/control/client_registry.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic::daemon::admin {

absl::Status List(const Inventory& inventory, const v1::ListDevicesRequest& request,
                  v1::ListDevicesResponse& response);
absl::Status List(const ClientRegistry& clients, const v1::ListClientsRequest& request,
                  v1::ListClientsResponse& response);
absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListQpsResponse& response);
absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListCqsResponse& response);
absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListSrqsResponse& response);
absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListMrsResponse& response);
absl::Status List(const Inventory& inventory, const v1::ListRequest& request,
                  v1::ListFlowsResponse& response);

}  // namespace vrnic::daemon::admin
