#pragma once

#include "daemon/control/client_registry.h"
#include "vrnic/v1/statistics.pb.h"

namespace vrnic::daemon {

// Admin.GetStatistics. It holds no shard.
absl::Status GetStatistics(const Inventory& inventory, const ClientRegistry& clients,
                           const v1::GetStatisticsRequest& request, v1::Statistics& response);

}  // namespace vrnic::daemon
