#pragma once

#include <string>

namespace vrnic::agent {

// Serves the agent socket until SIGTERM. Each program has a thread, so that a slow one holds up no
// other.
[[noreturn]] void Run(const std::string& runtime_dir);

}  // namespace vrnic::agent
