#include "clients/cli/deployment_commands.h"

#include <memory>

#include "clients/cli/device_plugin.h"
#include "clients/cli/readiness.h"

namespace vrnic::cli {

void AddDeploymentCommands(CLI::App& app, const std::function<void(const absl::Status&)>& finish) {
  const auto seconds = std::make_shared<uint32_t>();
  CLI::App* ready = app.add_subcommand("ready", "Succeed if the daemon takes clients");
  ready->footer("Examples:\n  vrnicd & vrnic ready --wait 10");
  ready->add_option("--wait", *seconds, "Keep asking for this long")->type_name("SECONDS");
  ready->callback([seconds, finish] { finish(CheckReady(std::chrono::seconds(*seconds))); });

  const auto options = std::make_shared<DevicePluginOptions>();
  CLI::App* plugin = app.add_subcommand("device-plugin", "Offer the daemon to Kubernetes' pods");
  plugin->footer("Examples:\n  vrnic device-plugin --host-dir /var/lib/vrnic-runtime");
  plugin->option_defaults()->always_capture_default();
  plugin->add_option("--resource", options->resource, "What pods ask for")->type_name("NAME");
  plugin->add_option("--count", options->count, "How many containers can have it at once")
      ->type_name("N")
      ->check(CLI::Range(1, 10'000));
  plugin->add_option("--kubelet-dir", options->kubelet_dir, "Where the kubelet's socket is")
      ->type_name("DIR");
  plugin->add_option("--host-dir", options->host_dir, "The node's name for the runtime folder")
      ->type_name("DIR");
  plugin->callback([options, finish] { finish(RunDevicePlugin(*options)); });
}

}  // namespace vrnic::cli
