// Devices joined by a link that misbehaves, in virtual time and from a seed.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <vector>

#include "daemon/transport/link.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon::sim {

#ifdef VRNIC_SANITIZED
inline constexpr uint32_t kSeeds = 120;
#else
inline constexpr uint32_t kSeeds = 3000;
#endif

struct Weather {
  // Chances, for each piece that the link cuts a burst into.
  double loss = 0;
  double duplication = 0;
  double full = 0;  // The link has no room for the burst.
  bool cut = false;
  Duration jitter{};  // More than the gap between pieces reorders them.
  // With this the link is a wire: each packet goes by itself, and as the bytes of RoCEv2.
  std::optional<uint32_t> capacity;
};

// A queue that drains at 1 Gb/s. Packets with no payload pass it by.
struct Bottleneck {
  uint32_t room_bytes = 0;
  uint32_t marks_from_bytes = UINT32_MAX;
};

class World final : public Link {
 public:
  explicit World(uint32_t seed) : random_(seed) {}

  bool Send(const Path& path, const Burst& burst) override;
  std::optional<uint32_t> Capacity(const Path& /*path*/) override { return weather.capacity; }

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
  std::optional<Bottleneck> bottleneck;
  uint32_t overflows = 0;
  // Sees each piece first, and may change it. Returning false loses it.
  std::function<bool(Burst&)> meddle;

 private:
  bool Chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  void Carry(const Path& path, Burst piece);
  // How long the piece waits, or nothing if there is no room for it.
  std::optional<Duration> Enqueue(Burst& piece);
  void Deliver(const Path& path, const Burst& piece);

  std::mt19937 random_;
  Instant drained_at_{};
  std::vector<Device*> devices_;
  std::multimap<Instant, std::function<void()>> agenda_;
};

}  // namespace vrnic::daemon::sim
