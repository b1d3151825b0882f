#pragma once

#include <cstdint>

#include "daemon/transport/link.h"
#include "daemon/verbs/counters.h"

namespace vrnic::daemon {

// The most that one burst carries. It bounds how long one QP can keep a shard from the others.
inline constexpr uint32_t kMaxBurstBytes = 1 << 20;

// One QP's turn to send, which ends when it has had its share or the link is full.
class Turn {
 public:
  Turn(Link& link, DeviceCounters& counters) : link_(link), counters_(counters) {}

  bool open() const { return steps_ > 0 && bytes_ > 0 && !blocked_; }
  bool blocked() const { return blocked_; }

  // For work that sends nothing.
  void Spend() { --steps_; }

  bool Send(const Path& path, const Burst& burst) {
    blocked_ = !link_.Send(path, burst);
    if (blocked_) return false;
    Spend();
    bytes_ -= burst.bytes();
    counters_.sent_packets.Add(burst.packets);
    counters_.sent_bytes.Add(burst.bytes());
    return true;
  }

 private:
  Link& link_;
  DeviceCounters& counters_;
  int steps_ = 32;
  int64_t bytes_ = 256 << 10;
  bool blocked_ = false;
};

// What became of a burst that was offered to a requester or a responder.
enum class Handled : uint8_t {
  kYes,
  kLater,  // A copy is under way. Offer the same burst again once it has finished.
};

}  // namespace vrnic::daemon
