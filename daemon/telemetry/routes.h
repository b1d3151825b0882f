#pragma once

#include <atomic>

#include "daemon/control/dashboard_data.h"

namespace httplib {
class Server;
}

namespace vrnic::daemon {

// /metrics, /healthz, /readyz and the dashboard. All of them only read.
void AddRoutes(httplib::Server& server, const Watched& watched, const std::atomic<bool>& ready);

}  // namespace vrnic::daemon
