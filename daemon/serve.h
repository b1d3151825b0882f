#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/models/device_spec.h"

namespace vrnic::daemon {

struct Options {
  std::string runtime_dir;
  std::vector<DeviceSpec> devices;
  uint32_t shards = 1;
  std::string http_address;  // Empty for no HTTP.
  bool wire = false;
  bool exit_when_idle = false;
};

// Blocks the signals that Serve waits for. Call it before any thread starts.
void HoldStopSignals();

// Runs the daemon until it is told to stop. EBUSY if another has the runtime folder.
absl::Status Serve(const Options& options);

}  // namespace vrnic::daemon
