#include "daemon/telemetry/dashboard_files.h"

#include <utility>

namespace vrnic::daemon {
namespace {

constexpr std::pair<std::string_view, const char*> kEmbeddedFiles[] = {
#include "dashboard_files.inc"
};

constexpr std::pair<std::string_view, const char*> kMediaTypes[] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

}  // namespace

std::optional<WebFile> FindDashboardFile(std::string_view name) {
  for (const auto& [embedded_name, content] : kEmbeddedFiles) {
    if (embedded_name != name) continue;
    for (const auto& [ending, media_type] : kMediaTypes) {
      if (name.ends_with(ending)) return WebFile{content, media_type};
    }
  }
  return std::nullopt;
}

}  // namespace vrnic::daemon
