#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "daemon/engine/engine.h"
#include "daemon/serve.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attachment.h"

namespace vrnic::daemon {
namespace {

constexpr int kExitUsage = 2;

// Workers log too, so a full pipe on stderr loses lines and never blocks.
void StartLogging(const std::string& level) {
  spdlog::init_thread_pool(/*q_size=*/512, /*thread_count=*/1);
  spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("vrnicd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e vrnicd %l: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

absl::Status Complete(Options& options, const std::vector<std::string>& specs) {
  for (const std::string& text : specs) {
    absl::StatusOr<DeviceSpec> spec = DeviceSpec::Parse(text);
    if (!spec.ok()) return Error(EINVAL, "--model %s: %s", text, spec.status().message());
    options.shards = std::max(options.shards, spec->shard.value_or(0) + 1);
    options.devices.push_back(*std::move(spec));
  }
  if (options.runtime_dir.empty()) {
    VRNIC_ASSIGN_OR_RETURN(options.runtime_dir, ipc::DefaultRuntimeDir());
  }
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  Options options{.shards = Engine::DefaultShards()};
  std::vector<std::string> specs = {"mlx5"};
  std::string log_level = "info";
  CLI::App app("Hosts emulated RDMA cards for the processes of this machine.", "vrnicd");
  app.set_version_flag("--version", "vrnicd " VRNIC_VERSION);
  app.add_option("--runtime-dir", options.runtime_dir,
                 "Where the sockets go [default: $VRNIC_RUNTIME_DIR, or this user's own]")
      ->type_name("DIR");
  app.add_option("--model", specs, "A device, as MODEL[:key=value,...]; repeat for more")
      ->type_name("SPEC")
      ->allow_extra_args(false)
      ->default_str("mlx5");
  app.add_option("--shards", options.shards, "How many groups of devices run side by side")
      ->check(CLI::Range(1U, kMaxShards))
      ->capture_default_str();
  app.add_flag("--wire", options.wire, "Reach other machines, with RoCEv2 and iWARP");
  app.add_option("--http", options.http_address, "Serve the dashboard and /metrics here")
      ->type_name("HOST:PORT");
  app.add_flag("--exit-when-idle", options.exit_when_idle, "Stop when the last client has gone");
  app.add_option("--log-level", log_level, "The least that is logged")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
      ->capture_default_str();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kExitUsage;
  }
  if (const absl::Status status = Complete(options, specs); !status.ok()) {
    std::cerr << "vrnicd: " << status.message() << '\n';
    return kExitUsage;
  }

  HoldStopSignals();
  StartLogging(log_level);
  const absl::Status status = Serve(options);
  spdlog::shutdown();
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "vrnicd: " << status.message() << '\n';
  return ErrnoOf(status) == EBUSY ? abi::kExitFolderInUse : EXIT_FAILURE;
}

}  // namespace
}  // namespace vrnic::daemon

int main(int argc, char** argv) { return vrnic::daemon::Main(argc, argv); }
