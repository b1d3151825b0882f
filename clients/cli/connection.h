// Which daemon a command talks to.
#pragma once

#include <CLI/CLI.hpp>

#include "absl/status/statusor.h"
#include "clients/cpp/admin.h"

namespace vrnic::cli {

inline constexpr char kServerVariable[] = "VRNIC_SERVER";

// Adds --server and its credentials, which hold for the whole process.
void AddServerOptions(CLI::App& app);

// Empty if the daemon is the runtime folder's.
const std::string& RemoteServer();

absl::StatusOr<Admin> ConnectAdmin();

}  // namespace vrnic::cli
