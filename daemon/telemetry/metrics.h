#pragma once

#include <string>

#include "daemon/control/client_registry.h"

namespace vrnic::daemon {

// All that docs/metrics.md lists, in Prometheus's text format. At most `limit` QPs, and as many
// CQs, have series of their own.
absl::StatusOr<std::string> MetricsText(const Inventory& inventory, const ClientRegistry& clients,
                                        uint32_t limit);

}  // namespace vrnic::daemon
