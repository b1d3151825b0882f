// Reads a network namespace's addresses through a socket that was opened in it.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "daemon/verbs/port.h"

namespace vrnic::daemon {

// `routes` is a NETLINK_ROUTE socket. Its owner may meddle with it, so the wait is bounded.
absl::StatusOr<std::vector<InterfaceAddress>> ListAddresses(int routes);

}  // namespace vrnic::daemon
