#pragma once

#include <memory>
#include <vector>

#include "daemon/transport/fifo.h"
#include "daemon/verbs/device.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// Copies of what reached a UC or UD QP while it was paused. Its peers will not send them again.
class PausedInbox {
 public:
  PausedInbox(Device& device, BufferPool& pool) : device_(device), pool_(pool) {}
  PausedInbox(const PausedInbox&) = delete;
  ~PausedInbox() { Clear(); }

  // Returns false if the device's paused QPs hold too much already.
  bool Hold(const Path& path, Burst burst) {
    constexpr uint64_t kMostBytes = uint64_t{64} << 20;
    if (device_.paused_bytes() + CostOf(burst) > kMostBytes) return false;
    device_.paused_bytes() += CostOf(burst);
    const std::span<const std::byte> bytes = burst.payload.bytes;
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
    const std::shared_ptr<const void> owner = copy;
    burst.payload = {.bytes = *copy, .owner = &owner};
    bursts_.Push(HeldBurst(path, burst, pool_));
    return true;
  }

  bool empty() const { return bursts_.empty(); }
  HeldBurst Take() {
    device_.paused_bytes() -= CostOf(bursts_.front().burst());
    return bursts_.Pop();
  }
  void Clear() {
    while (!empty()) Take();
  }

 private:
  static uint64_t CostOf(const Burst& burst) { return sizeof(HeldBurst) + burst.bytes(); }

  Device& device_;
  BufferPool& pool_;
  Fifo<HeldBurst> bursts_;
};

}  // namespace vrnic::daemon
