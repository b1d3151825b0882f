// Each card as data.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/verbs/card.h"
#include "daemon/verbs/rings.h"

namespace vrnic::daemon {

struct Model {
  std::string_view name;  // In a SPEC, and before the number in a device's name.
  Card card;
  const RingFormat& (*format)();  // What its stock provider writes.
};

extern const Model kMlx5Model;

std::span<const Model* const> AllModels();

// "native", or the name of the model's provider.
absl::StatusOr<const RingFormat*> FindRingFormat(const Model& model, std::string_view name);

}  // namespace vrnic::daemon
