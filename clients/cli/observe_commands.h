// `vrnic explain`, `vrnic trace` and `vrnic capture`, and the like options of `vrnic run`.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "clients/cli/run_watch.h"

namespace vrnic::cli {

// `done` is given the outcome of whichever is run.
void AddObserveCommands(CLI::App& app, const std::function<void(const absl::Status&)>& done);

void AddWatchOptions(CLI::App& run, WatchOptions& options);

}  // namespace vrnic::cli
