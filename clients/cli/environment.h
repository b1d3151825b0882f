// Where vrnic's own files are, and what a program needs in its environment to see the devices.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace vrnic::cli {

using Variables = std::vector<std::pair<std::string, std::string>>;

// The absolute name of a file, given from the folder above the one that holds this program.
absl::StatusOr<std::string> InstalledFile(const std::string& name);

// The absolute name of the shared runtime folder, which is made if it is missing.
absl::StatusOr<std::string> PrepareRuntimeDir();

// The variables to set. Each keeps what this process's environment already has in it.
absl::StatusOr<Variables> ClientVariables(const std::string& runtime_dir);

// As commands for a POSIX shell.
std::string ShellExports(const Variables& variables);

}  // namespace vrnic::cli
