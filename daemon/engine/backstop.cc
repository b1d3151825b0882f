#include "daemon/engine/backstop.h"

#include <algorithm>

namespace vrnic::daemon {
namespace {

constexpr Duration kShortestPause = std::chrono::microseconds(25);
constexpr Duration kLongestPause = std::chrono::milliseconds(32);
constexpr uint32_t kSlotsPerSweep = 256;

}  // namespace

const std::vector<Doorbell*>& Backstop::Sweep(Instant now) {
  found_.clear();
  uint32_t budget = kSlotsPerSweep;
  for (size_t visited = 0; visited < doorbells_.size(); ++visited) {
    Doorbell& doorbell = *doorbells_[next_doorbell_ % doorbells_.size()];
    bool found = false;
    for (; next_slot_ < doorbell.context().slot_limit() && budget != 0; ++next_slot_, --budget) {
      found = doorbell.Sweep(next_slot_, now) || found;
    }
    if (found) found_.push_back(&doorbell);
    if (budget == 0) break;
    ++next_doorbell_;
    next_slot_ = 0;
  }
  if (!found_.empty()) last_find_ = now;
  // The wait that this adds to a program's next request is a fraction of the pause that it made.
  next_sweep_ = now + std::clamp((now - last_find_) / 4, kShortestPause, kLongestPause);
  return found_;
}

}  // namespace vrnic::daemon
