// The commands that service managers and container runtimes run.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "absl/status/status.h"

namespace vrnic::cli {

// `finish` is told how the command that ran has ended.
void AddDeploymentCommands(CLI::App& app, const std::function<void(const absl::Status&)>& finish);

}  // namespace vrnic::cli
