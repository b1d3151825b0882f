#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "daemon/verbs/address.h"

namespace vrnic::daemon {

// What a fabric's switch has learnt: at which of its ports each MAC was last seen. All shards use
// it with no lock. A MAC has one place, from which another may push it out, and is then flooded.
class MacTable {
 public:
  using PortId = uint16_t;  // Not 0.

  void Learn(const Mac& mac, PortId port) {
    const uint64_t entry = NumberOf(mac) << 16 | port;
    std::atomic<uint64_t>& place = entries_[PlaceOf(mac)];
    if (place.load(std::memory_order_relaxed) != entry) place.store(entry);
  }

  std::optional<PortId> Find(const Mac& mac) const {
    const uint64_t entry = entries_[PlaceOf(mac)].load(std::memory_order_relaxed);
    if (entry == 0 || entry >> 16 != NumberOf(mac)) return std::nullopt;
    return static_cast<PortId>(entry);
  }

  void Forget(PortId port) {
    for (std::atomic<uint64_t>& place : entries_) {
      uint64_t entry = place.load(std::memory_order_relaxed);
      if (static_cast<PortId>(entry) == port) place.compare_exchange_strong(entry, 0);
    }
  }

 private:
  static constexpr int kPlaceBits = 13;

  static uint64_t NumberOf(const Mac& mac) {
    uint64_t number = 0;
    for (const uint8_t byte : mac) number = number << 8 | byte;
    return number;
  }
  // Fibonacci hashing, which keeps consecutive addresses apart.
  static size_t PlaceOf(const Mac& mac) {
    return NumberOf(mac) * 0x9e37'79b9'7f4a'7c15 >> (64 - kPlaceBits);
  }

  std::array<std::atomic<uint64_t>, size_t{1} << kPlaceBits> entries_{};
};

}  // namespace vrnic::daemon
