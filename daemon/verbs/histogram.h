#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "daemon/memory/counter.h"
#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {

// Durations, in buckets that end at 1 µs, 2 µs, 4 µs and so on, up to 8.4 s. It has one writer at a
// time, as a Counter does.
class Histogram {
 public:
  static constexpr size_t kBounds = 24;

  static constexpr double BoundSeconds(size_t bucket) { return (uint64_t{1} << bucket) / 1e6; }

  void Add(Duration duration) {
    const uint64_t nanoseconds = std::max<int64_t>(duration / std::chrono::nanoseconds(1), 1);
    buckets_[std::min<size_t>(std::bit_width((nanoseconds - 1) / 1000), kBounds)].Add();
    nanoseconds_.Add(nanoseconds);
  }

  // Each counts what no earlier one does. The last has no bound.
  const std::array<Counter, kBounds + 1>& buckets() const { return buckets_; }
  double sum_seconds() const { return nanoseconds_.value() / 1e9; }

 private:
  std::array<Counter, kBounds + 1> buckets_;
  Counter nanoseconds_;
};

}  // namespace vrnic::daemon
