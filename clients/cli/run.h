// `vrnic run`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/daemon_lease.h"
#include "clients/cli/faults.h"
#include "clients/cli/run_watch.h"

namespace vrnic::cli {

struct RunOptions {
  bool private_daemon = false;
  DaemonOptions daemon;
  FaultOptions faults;
  WatchOptions watch;
  std::vector<std::string> command;
};

// Returns the command's status as a shell would report it. An error means that it did not run.
absl::StatusOr<int> Run(const RunOptions& options);

}  // namespace vrnic::cli
