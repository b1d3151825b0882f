#pragma once

#include <optional>
#include <string>

#include "daemon/control/client_registry.h"

namespace vrnic::daemon {

// The parts of the daemon that can be watched over HTTP.
struct Watched {
  Engine& engine;
  const Inventory& inventory;
  const ClientRegistry& clients;
};

// What the dashboard shows, as JSON: of everything, or of one device or QP. It holds no shard.
absl::StatusOr<std::string> DashboardData(const Watched& watched, std::optional<uint32_t> device,
                                          std::optional<uint32_t> qp);

}  // namespace vrnic::daemon
