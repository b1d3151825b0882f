// Devices joined by a link that misbehaves, in virtual time and from a seed.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <vector>

#include "daemon/transport/link.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon::sim {

struct Weather {
  // Chances, for each piece that the link cuts a burst into.
  double loss = 0;
  double duplication = 0;
  double full = 0;  // The link has no room for the burst.
  bool cut = false;
  Duration jitter{};  // More than the gap between pieces reorders them.
};

class World final : public Link {
 public:
  explicit World(uint32_t seed) : random_(seed) {}

  bool Send(const Path& path, const Burst& burst) override;

  // Returns false if nothing is left to happen, or `patience` passes, before `done` is true.
  bool RunUntil(const std::function<bool()>& done, Duration patience = std::chrono::hours(1));
  void RunFor(Duration time) {
    RunUntil([] { return false; }, time);
  }

  void Join(Device& device) { devices_.push_back(&device); }
  uint32_t Roll(uint32_t below) { return static_cast<uint32_t>(random_() % below); }
  Duration elapsed() const { return scheduler.now() - Instant(); }

  Scheduler scheduler;
  CopyQueue copies;
  Weather weather;
  // Sees each piece first, and may change it. Returning false loses it.
  std::function<bool(Burst&)> meddle;

 private:
  bool Chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  void Carry(const Path& path, Burst piece);

  std::mt19937 random_;
  std::vector<Device*> devices_;
  std::multimap<Instant, std::function<void()>> agenda_;
};

}  // namespace vrnic::daemon::sim
