// A copy of the preload library in the runtime folder, so that a container needs only that volume.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace vrnic::daemon {

// The copy outlives the daemon, so that a program that starts during a restart still loads it.
absl::Status PublishPreloadLibrary(const std::string& runtime_dir);

}  // namespace vrnic::daemon
