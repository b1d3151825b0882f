#include "daemon/engine/cores.h"

#include <fcntl.h>
#include <sched.h>

#include <cstdio>

namespace vrnic::daemon {
namespace {

constexpr Duration kLookEvery = std::chrono::microseconds(500);
constexpr uint32_t kLooksUntilCrowded = 8;

}  // namespace

std::vector<uint32_t> AllowedCpus() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<uint32_t> cpus;
  for (uint32_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

SpareCoreGauge::SpareCoreGauge(size_t cores)
    : loadavg_(open("/proc/loadavg", O_RDONLY | O_CLOEXEC)), cores_(cores) {}

bool SpareCoreGauge::Crowded(Instant now) { return Look(now) >= kLooksUntilCrowded; }

uint32_t SpareCoreGauge::Look(Instant now) {
  if (now < next_look_) return crowded_looks_;
  next_look_ = now + kLookEvery;
  char text[128] = {};
  size_t runnable = 0;
  const bool spare = pread(loadavg_.get(), text, sizeof text - 1, 0) > 0 &&
                     sscanf(text, "%*s %*s %*s %zu", &runnable) == 1 && runnable <= cores_;
  crowded_looks_ = spare && cores_ > 1 ? 0 : std::min(crowded_looks_ + 1, kLooksUntilCrowded);
  return crowded_looks_;
}

}  // namespace vrnic::daemon
