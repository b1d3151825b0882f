// Whether the dynamic loader will put a preloaded library into a program.
#pragma once

#include <optional>
#include <string>

namespace vrnic::cli {

// A clause such as "/bin/busybox is statically linked". `command` is looked up as execvp does.
// Empty if nothing is in the way, or if the program cannot be found or read.
std::optional<std::string> PreloadObstacle(const std::string& command);

}  // namespace vrnic::cli
