// Whether a daemon takes clients, for health checks and for scripts that have just started one.
#pragma once

#include <chrono>

#include "absl/status/status.h"

namespace vrnic::cli {

// Asks again until `patience` has passed. It does not attach, so it makes no client and no device.
absl::Status CheckReady(std::chrono::seconds patience = {});

}  // namespace vrnic::cli
