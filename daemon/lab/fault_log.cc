#include "daemon/lab/fault_log.h"

#include <spdlog/spdlog.h>

#include "daemon/verbs/context.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

void FaultLog::OnFault(const QueuePair& qp, Fault fault) {
  constexpr uint32_t kLinesPerSecond = 20;
  if (const Instant now = qp.transport().now(); now >= period_end_) {
    period_end_ = now + std::chrono::seconds(1);
    faults_in_period_ = 0;
  }
  if (++faults_in_period_ <= kLinesPerSecond) {
    spdlog::warn("{}: QP {:#x} of client {} failed: {}", qp.device().name(),
                 static_cast<uint32_t>(qp.number()), qp.context().client(),
                 RuleFor(fault).explanation);
  } else if (faults_in_period_ == kLinesPerSecond + 1) {
    spdlog::warn("more QPs are failing; `vrnic qp list` has their causes");
  }
}

}  // namespace vrnic::daemon
