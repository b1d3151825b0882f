#include "daemon/telemetry/routes.h"

#include <httplib.h>

#include "absl/strings/numbers.h"
#include "daemon/engine/survey.h"
#include "daemon/telemetry/dashboard_files.h"
#include "daemon/telemetry/metrics.h"

namespace vrnic::daemon {
namespace {

constexpr Duration kHealthPatience = std::chrono::seconds(2);
constexpr const char* kPlainText = "text/plain; charset=utf-8";

using Page = std::function<absl::StatusOr<std::string>(const httplib::Request&)>;

void AddPage(httplib::Server& server, const char* path, const char* media_type, const Page& page) {
  server.Get(path, [=](const httplib::Request& request, httplib::Response& response) {
    const absl::StatusOr<std::string> body = page(request);
    if (body.ok()) return response.set_content(*body, media_type);
    const int error = ErrnoOf(body.status());
    response.status = error == EINVAL ? 400 : error == ENODEV ? 404 : 503;
    response.set_content(std::string(body.status().message()) + "\n", kPlainText);
  });
}

absl::StatusOr<std::optional<uint32_t>> NumberParameter(const httplib::Request& request,
                                                        const char* name) {
  if (!request.has_param(name)) return std::nullopt;
  uint32_t number = 0;
  if (absl::SimpleAtoi(request.get_param_value(name), &number)) return number;
  return Error(EINVAL, "`%s` takes a whole number in decimal", name);
}

absl::StatusOr<std::string> CheckHealth(Engine& engine) {
  const Instant deadline = Clock::now() + kHealthPatience;
  for (uint32_t index = 0; index < engine.shards(); ++index) {
    if (engine.shard(index).RunErrand([] { return false; }, deadline)) continue;
    return Error(ETIMEDOUT, "shard %d does not answer", index);
  }
  return "ok\n";
}

void ServeDashboardFile(const httplib::Request& request, httplib::Response& response) {
  const auto file = FindDashboardFile(request.path == "/" ? "index.html" : request.path.substr(1));
  if (file) {
    return response.set_content(file->content.data(), file->content.size(), file->media_type);
  }
  response.status = 404;
  response.set_content("vrnicd serves /, /metrics, /healthz and /readyz\n", kPlainText);
}

}  // namespace

void AddRoutes(httplib::Server& server, const Watched& watched, const std::atomic<bool>& ready) {
  using Body = absl::StatusOr<std::string>;
  // Clients choose some of the text on the page, so nothing but the daemon's own files may run.
  server.set_default_headers({{"Content-Security-Policy", "default-src 'self'"},
                              {"X-Content-Type-Options", "nosniff"},
                              {"Cache-Control", "no-store"}});
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    // The library would answer a browser with Brotli at its slowest, which takes a core.
    const_cast<httplib::Request&>(request).headers.erase("Accept-Encoding");
    // It would also copy the body for each of any number of ranges.
    const_cast<httplib::Request&>(request).ranges.clear();
    if (request.method == "GET" || request.method == "HEAD") {
      return httplib::Server::HandlerResponse::Unhandled;
    }
    response.status = 405;
    response.set_header("Allow", "GET, HEAD");
    response.set_content("nothing can be changed here; use the vrnic command\n", kPlainText);
    return httplib::Server::HandlerResponse::Handled;
  });

  AddPage(server, "/metrics", "text/plain; version=0.0.4; charset=utf-8",
          [watched](const httplib::Request& request) -> Body {
            VRNIC_ASSIGN_OR_RETURN(const auto limit, NumberParameter(request, "limit"));
            return MetricsText(watched.inventory, watched.clients,
                               limit.value_or(kUsualSurveyLimit));
          });
  AddPage(server, "/data", "application/json", [watched](const httplib::Request& request) -> Body {
    VRNIC_ASSIGN_OR_RETURN(const auto device, NumberParameter(request, "device"));
    VRNIC_ASSIGN_OR_RETURN(const auto qp, NumberParameter(request, "qp"));
    return DashboardData(watched, device, qp);
  });
  AddPage(server, "/healthz", kPlainText,
          [watched](const httplib::Request& /*request*/) { return CheckHealth(watched.engine); });
  AddPage(server, "/readyz", kPlainText,
          [watched, &ready](const httplib::Request& /*request*/) -> Body {
            if (!ready) return Error(EAGAIN, "vrnicd is starting or stopping");
            return CheckHealth(watched.engine);
          });
  // A regular expression recurses for each character that it takes, so this one is bounded.
  server.Get("/.{0,64}", ServeDashboardFile);
}

}  // namespace vrnic::daemon
