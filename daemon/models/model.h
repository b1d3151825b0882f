// Each card as data.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/models/counters.h"
#include "daemon/verbs/card.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/rings.h"

namespace vrnic::daemon {

struct Model {
  std::string_view name;  // In a SPEC, and before the number in a device's name.
  Card card;
  const RingFormat& (*format)();        // What its stock provider writes.
  Protocol protocol = Protocol::kRoce;  // That `card` speaks.
  const Card* card_on_roce = nullptr;   // Of an iWARP card that can speak RoCEv2 instead.
  bool infiniband = false;              // Whether its ports can be InfiniBand ones.
  std::span<const HardwareCounter> counters;
};

// 16.8 ms. A peer on another shard can lose its core for a shorter time.
inline constexpr uint32_t kShortestSafeAckTimeout = 12;

extern const Model kMlx5Model;
extern const Model kMlx4Model;
extern const Model kHnsModel;
extern const Model kErdmaModel;
extern const Model kCxgb3Model;

std::span<const Model* const> AllModels();

// "native", or the name of the model's provider.
absl::StatusOr<const RingFormat*> FindRingFormat(const Model& model, std::string_view name);

}  // namespace vrnic::daemon
