#pragma once

#include <optional>
#include <string>

#include "daemon/control/fault_host.h"

namespace vrnic::daemon {

// The parts of the daemon that can be watched over HTTP.
struct Watched {
  Engine& engine;
  const Inventory& inventory;
  const ClientRegistry& clients;
  const FaultHost& faults;
};

// What the dashboard shows, as JSON: of everything, or of one device or QP. It holds no shard,
// and since anyone may ask, it has no memory key or address.
absl::StatusOr<std::string> DashboardData(const Watched& watched, std::optional<uint32_t> device,
                                          std::optional<uint32_t> qp);

}  // namespace vrnic::daemon
