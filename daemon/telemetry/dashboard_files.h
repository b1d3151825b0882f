// The files of dashboard/, and Chart.js, which the build has put into the daemon.
#pragma once

#include <optional>
#include <string_view>

namespace vrnic::daemon {

struct WebFile {
  std::string_view content;
  const char* media_type;
};

std::optional<WebFile> FindDashboardFile(std::string_view name);

}  // namespace vrnic::daemon
