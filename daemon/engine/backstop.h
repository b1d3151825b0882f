// Finds the work of programs that write descriptors themselves, and ring nothing that we can see.
#pragma once

#include <vector>

#include "daemon/engine/doorbell.h"

namespace vrnic::daemon {

// It sweeps rarely while it finds nothing, and often while it does. Each sweep looks at a bounded
// number of queues, so an idle daemon costs the same however many there are.
class Backstop {
 public:
  void Add(Doorbell& doorbell) { doorbells_.push_back(&doorbell); }
  void Remove(Doorbell& doorbell) { std::erase(doorbells_, &doorbell); }

  Instant deadline() const { return doorbells_.empty() ? kNever : next_sweep_; }

  // Returns the doorbells at which it found work.
  const std::vector<Doorbell*>& Sweep(Instant now);

 private:
  std::vector<Doorbell*> doorbells_;
  size_t next_doorbell_ = 0;
  uint32_t next_slot_ = 0;
  Instant next_sweep_{};
  Instant last_find_{};
  std::vector<Doorbell*> found_;
};

}  // namespace vrnic::daemon
