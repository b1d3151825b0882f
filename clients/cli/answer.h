// How a command that prints one answer is added, and how it ends.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace vrnic::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitNoDaemon = 3;
inline constexpr int kExitNotFound = 4;
inline constexpr int kExitNotPermitted = 5;

// Adds a subcommand that takes --json, and prints what `answer` returns for that flag.
using Answer = std::function<absl::StatusOr<std::string>(bool json)>;
using AddAnswer = std::function<CLI::App*(CLI::App& parent, const std::string& name,
                                          const std::string& description, const Answer& answer)>;

// Each of these returns the exit status.
int Complain(const absl::Status& status);
int Print(const absl::StatusOr<std::string>& text);

}  // namespace vrnic::cli
