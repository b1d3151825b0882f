#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "absl/status/status.h"

namespace vrnic::cli {

// Adds `vrnic top`. `finish` is told how it ended.
void AddTopCommand(CLI::App& app, const std::function<void(const absl::Status&)>& finish);

}  // namespace vrnic::cli
