// The commands that change a running daemon's devices.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace vrnic::cli {

// Adds a subcommand that takes --json, and prints what `answer` returns for that flag.
using Answer = std::function<absl::StatusOr<std::string>(bool json)>;
using AddAnswer = std::function<CLI::App*(CLI::App& parent, const std::string& name,
                                          const std::string& description, const Answer& answer)>;

// `app` has a subcommand for each Resource.
void AddChangeCommands(CLI::App& app, const AddAnswer& add);

}  // namespace vrnic::cli
