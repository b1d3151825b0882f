#include "daemon/models/model.h"

#include "daemon/formats/formats.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {

std::span<const Model* const> AllModels() {
  static constexpr const Model* kModels[] = {&kMlx5Model, &kMlx4Model, &kHnsModel, &kErdmaModel,
                                             &kCxgb3Model};
  return kModels;
}

absl::StatusOr<const RingFormat*> FindRingFormat(const Model& model, std::string_view name) {
  if (name == "native") return &NativeFormat();
  if (name == model.card.identity.provider) return &model.format();
  return Error(EINVAL, "unknown ring format '%s'; this device has native and %s", std::string(name),
               std::string(model.card.identity.provider));
}

}  // namespace vrnic::daemon
