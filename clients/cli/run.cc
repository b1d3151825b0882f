#include "clients/cli/run.h"

#include <cstdio>
#include <random>

#include "clients/cli/command.h"
#include "clients/cli/environment.h"
#include "clients/cli/preloadable.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/status.h"

namespace vrnic::cli {
namespace {

// It tells this command's processes from the daemon's other clients. JSON holds 53 bits exactly.
uint64_t NewRunId() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1, uint64_t{1} << 53)(entropy);
}

}  // namespace

absl::StatusOr<int> Run(const RunOptions& options) {
  const auto acquire = options.private_daemon ? DaemonLease::Private : DaemonLease::Shared;
  VRNIC_ASSIGN_OR_RETURN(std::unique_ptr<DaemonLease> lease, acquire(options.daemon));
  VRNIC_ASSIGN_OR_RETURN(Variables variables, ClientVariables(lease->runtime_dir()));
  const uint64_t run = NewRunId();
  const char* outer = getenv(abi::kRunVariable);
  variables.emplace_back(abi::kRunVariable,
                         std::to_string(run) + (outer != nullptr ? std::string(" ") + outer : ""));

  VRNIC_ASSIGN_OR_RETURN(const RunFaults faults, RunFaults::Add(options.faults, *lease, run));
  VRNIC_ASSIGN_OR_RETURN(const Admin admin, Admin::Connect(lease->runtime_dir()));
  VRNIC_ASSIGN_OR_RETURN(const auto watch, RunWatch::Start(admin, run, options.watch));

  // It runs all the same, since it may only be the launcher of a program that can be preloaded.
  if (const std::optional<std::string> obstacle = PreloadObstacle(options.command[0])) {
    fprintf(stderr, "vrnic: %s, so it cannot be preloaded and will not see vrnic's devices\n",
            obstacle->c_str());
  }
  const auto on_hangup = [&] { fprintf(stderr, "vrnic: %s\n", lease->Obituary().c_str()); };
  VRNIC_ASSIGN_OR_RETURN(const int status,
                         RunCommand(options.command, variables, lease->socket(), on_hangup));
  const absl::StatusOr<int> watched = watch->Finish(ShellStatus(status));
  const bool fired = faults.Finish();
  lease.reset();
  DieIfInterrupted(status);
  return status == 0 && !fired ? 1 : watched;
}

}  // namespace vrnic::cli
