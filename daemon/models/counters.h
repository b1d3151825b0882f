// The counters that each card's driver shows in sysfs, as far as vrnic counts the same things.
#pragma once

#include <string_view>

#include "daemon/verbs/counters.h"

namespace vrnic::daemon {

struct HardwareCounter {
  std::string_view file;  // From a port's folder, or with `of_device` from the device's.
  uint64_t (*read)(const DeviceCounters&);
  bool of_device = false;
};

template <auto kCounter, uint64_t kUnit = 1>
uint64_t Total(const DeviceCounters& counters) {
  return (counters.*kCounter).value() / kUnit;
}

template <Fault... kFaults>
uint64_t Faults(const DeviceCounters& counters) {
  return (counters.faults[static_cast<size_t>(kFaults)].value() + ...);
}

template <Drop... kDrops>
uint64_t Drops(const DeviceCounters& counters) {
  return (counters.drops[static_cast<size_t>(kDrops)].value() + ...);
}

inline constexpr auto kRemoteKeyFaults =
    Faults<Fault::kRemoteKeyUnknown, Fault::kRemoteKeyInvalid, Fault::kRemoteBadAddress,
           Fault::kRemoteShielded, Fault::kRemoteKeyForeign, Fault::kRemoteOutOfBounds,
           Fault::kRemoteNotPermitted, Fault::kRemoteMemoryGone, Fault::kRemoteInvalidate,
           Fault::kRemoteKeyEntry, Fault::kRemoteKeyNesting>;

}  // namespace vrnic::daemon
