#pragma once

#include "daemon/verbs/device.h"

namespace vrnic::daemon {

// Says in the daemon's log why each QP of a shard failed, up to a few lines a second.
class FaultLog final : public Observer {
 public:
  void OnFault(const QueuePair& qp, Fault fault) override;

 private:
  Instant period_end_{};
  uint32_t faults_in_period_ = 0;
};

}  // namespace vrnic::daemon
