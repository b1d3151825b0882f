// `vrnic fault`, and the faults of `vrnic run`.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/changes.h"
#include "clients/cli/daemon_lease.h"
#include "vrnic/v1/faults.pb.h"

namespace vrnic::cli {

struct FaultOptions {
  std::vector<std::string> specs;
  std::vector<std::string> scenarios;
  bool require_hits = false;
};

void AddFaultCommands(CLI::App& app, const AddAnswer& add);
void AddFaultOptions(CLI::App& run, FaultOptions& options);

// The faults that last as long as one command.
class RunFaults {
 public:
  // On a shared daemon they touch only the processes of `run`.
  static absl::StatusOr<RunFaults> Add(const FaultOptions& options, const DaemonLease& lease,
                                       uint64_t run);

  // Clears them, and says on stderr which never fired. Returns false if that is to fail the run.
  bool Finish() const;

 private:
  absl::StatusOr<std::vector<v1::Fault>> Clear() const;

  const DaemonLease* lease_ = nullptr;
  std::vector<uint32_t> ids_;
  bool require_hits_ = false;
};

}  // namespace vrnic::cli
