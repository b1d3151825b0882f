// What the daemon knows of the machine's cores.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/verbs/scheduler.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// Those that the daemon may run on.
std::vector<uint32_t> AllowedCpus();

// Tells whether a worker that spins would take a core from anybody, by the count of runnable
// threads in /proc/loadavg. It is asked by a running worker, and looks at most every so often.
class SpareCoreGauge {
 public:
  explicit SpareCoreGauge(size_t cores);

  // There was a core for every runnable thread at the last look.
  bool Spare(Instant now) { return Look(now) == 0; }
  // There has not been for several looks, so it is no passing thread.
  bool Crowded(Instant now);

 private:
  uint32_t Look(Instant now);

  ipc::UniqueFd loadavg_;
  size_t cores_;
  Instant next_look_{};
  uint32_t crowded_looks_ = 0;
};

}  // namespace vrnic::daemon
