#include "daemon/serve.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>

#include "daemon/control/agent_keeper.h"
#include "daemon/control/attach_server.h"
#include "daemon/control/cm_host.h"
#include "daemon/control/fault_host.h"
#include "daemon/control/rpc_server.h"
#include "daemon/control/runtime_folder.h"
#include "daemon/telemetry/http_server.h"
#include "proto/abi/runtime_dir.h"

namespace vrnic::daemon {
namespace {

// The daemon sends itself this when its last client has gone.
constexpr int kIdleSignal = SIGUSR1;
constexpr timespec kFirstClientPatience{.tv_sec = 10};

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, kIdleSignal}) sigaddset(&signals, signal);
  return signals;
}

void AwaitStop(const ClientRegistry& clients, bool exit_when_idle) {
  const sigset_t signals = StopSignals();
  while (true) {
    const int signal =
        sigtimedwait(&signals, nullptr, exit_when_idle ? &kFirstClientPatience : nullptr);
    if (signal == SIGTERM || signal == SIGINT) return;
    if (signal < 0 && errno == EINTR) continue;
    if (exit_when_idle && clients.All().empty()) return;
  }
}

// Each client takes several descriptors, and the usual soft limit is only 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void HoldStopSignals() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  // Whoever started the daemon may have ignored it, which would hide the agent's end.
  signal(SIGCHLD, SIG_DFL);
}

absl::Status Serve(const Options& options) {
  RaiseDescriptorLimit();
  VRNIC_ASSIGN_OR_RETURN(const RuntimeFolder folder, RuntimeFolder::Take(options.runtime_dir));
  VRNIC_ASSIGN_OR_RETURN(const auto engine, Engine::Start(options.shards));
  VRNIC_ASSIGN_OR_RETURN(const auto inventory,
                         Inventory::Create(*engine, options.devices, options.wire));
  CmHost cm(*engine, *inventory);
  ClientRegistry clients(*inventory, engine->observatory(), [] { kill(getpid(), kIdleSignal); });
  FaultHost faults(*inventory, clients, cm);

  std::unique_ptr<HttpServer> http;
  if (!options.http_address.empty()) {
    VRNIC_ASSIGN_OR_RETURN(
        http, HttpServer::Start(options.http_address, {*engine, *inventory, clients, faults}));
    spdlog::info("the dashboard is at http://{0}/, and metrics are at http://{0}/metrics",
                 http->address());
  }
  VRNIC_ASSIGN_OR_RETURN(const auto rpc,
                         RpcServer::Start(folder.path(), *inventory, clients, cm, faults,
                                          http != nullptr ? http->address() : ""));
  std::optional<AgentKeeper> agent;
  if (const std::string program = AgentKeeper::FindProgram(); !program.empty()) {
    VRNIC_ASSIGN_OR_RETURN(ipc::UniqueFd listener, folder.Listen(abi::kAgentSocket));
    agent.emplace(program, folder.path(), std::move(listener));
  } else {
    spdlog::warn("there is no vrnic-agent beside vrnicd, so only libvrnic's programs can run");
  }
  VRNIC_ASSIGN_OR_RETURN(ipc::UniqueFd listener, folder.Listen(abi::kAttachSocket));
  AttachServer attach(std::move(listener), *inventory, clients);
  spdlog::info("vrnicd {} is ready in {}", VRNIC_VERSION, folder.path());

  if (http != nullptr) http->SetReady(true);
  AwaitStop(clients, options.exit_when_idle);
  if (http != nullptr) http->SetReady(false);

  spdlog::info("stopping");
  for (const auto& device : inventory->AllDevices()) {
    const Shard::Hold hold(device->shard());
    device->device().Fail();
  }
  if (!attach.Stop()) {
    spdlog::error("a client's memory or descriptor is stuck; leaving without cleaning up");
    spdlog::shutdown();
    std::_Exit(EXIT_FAILURE);
  }
  engine->observatory().Close();
  return absl::OkStatus();
}

}  // namespace vrnic::daemon
