#pragma once

#include "absl/status/status.h"
#include "daemon/control/settings.h"

namespace vrnic::daemon {

struct Options {
  SettingsSource source;
  Settings settings;  // What the source gave at the start.
  bool exit_when_idle = false;
};

// Blocks the signals that Serve waits for. Call it before any thread starts.
void HoldStopSignals();

// Runs the daemon until it is told to stop. EBUSY if another has the runtime folder.
absl::Status Serve(const Options& options);

}  // namespace vrnic::daemon
