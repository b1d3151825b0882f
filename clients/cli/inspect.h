// The commands that list and show what a running daemon has.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/answer.h"
#include "clients/cli/table.h"
#include "clients/cpp/admin.h"

namespace vrnic::cli {

// Adds a subcommand for each kind of thing, with its `list` and `show`.
void AddInspectCommands(CLI::App& app, const AddAnswer& add);

// Those of `vrnic NOUN list`.
std::span<const Column> ColumnsOf(const std::string& noun);

std::string FormatJson(const Json& value);

// An error unless the name or id fits exactly one.
absl::StatusOr<v1::DeviceStatus> OneDevice(const Admin& admin, const std::string& device);

}  // namespace vrnic::cli
