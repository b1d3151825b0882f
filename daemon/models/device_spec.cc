#include "daemon/models/device_spec.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

absl::Status SetNumber(uint32_t& field, const std::string& key, const std::string& value,
                       uint32_t least, uint32_t most) {
  uint32_t number = 0;
  if (!absl::SimpleAtoi(value, &number) || number < least || number > most) {
    return Error(EINVAL, "%s must be a number from %d to %d, not '%s'", key, least, most, value);
  }
  field = number;
  return absl::OkStatus();
}

absl::Status SetOption(DeviceSpec& spec, const std::string& key, const std::string& value) {
  if (key == "ports") return SetNumber(spec.ports, key, value, 1, spec.card.max_ports);
  if (key == "shard") return SetNumber(spec.shard.emplace(), key, value, 0, kMaxShards - 1);
  if (key == "link") {
    spec.link = value == "infiniband" ? LinkLayer::kInfiniband : LinkLayer::kEthernet;
    if (value == "infiniband" || value == "ethernet") return absl::OkStatus();
    return Error(EINVAL, "link must be ethernet or infiniband, not '%s'", value);
  }
  if (key == "fabric") {
    spec.fabric = value;
    return value.empty() ? Error(EINVAL, "fabric needs a name") : absl::OkStatus();
  }
  if (key == "address") {
    spec.address = Gid::Parse(value);
    if (spec.address && !spec.address->IsMulticast()) return absl::OkStatus();
    return Error(EINVAL, "address must be a unicast IPv4 or IPv6 address, not '%s'", value);
  }
  std::vector<std::string> keys = {"ports", "shard", "link", "fabric", "address"};
  for (const LimitField& limit : LimitFields()) {
    uint32_t& field = spec.card.limits.*limit.value;
    if (key == limit.name) return SetNumber(field, key, value, limit.lowest, field);
    keys.emplace_back(limit.name);
  }
  return Error(EINVAL, "unknown key '%s'; the keys are %s", key, absl::StrJoin(keys, ", "));
}

absl::StatusOr<const Model*> FindModel(const std::string& name) {
  std::vector<std::string> names;
  for (const Model* model : AllModels()) {
    if (model->name == name) return model;
    names.emplace_back(model->name);
  }
  return Error(EINVAL, "unknown model '%s'; the models are %s", name, absl::StrJoin(names, ", "));
}

}  // namespace

absl::StatusOr<DeviceSpec> DeviceSpec::Parse(const std::string& text) {
  using Halves = std::pair<std::string, std::string>;
  const Halves parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  DeviceSpec spec{.text = text};
  VRNIC_ASSIGN_OR_RETURN(spec.model, FindModel(parts.first));
  spec.card = spec.model->card;
  std::set<std::string> seen;
  for (const absl::string_view option : absl::StrSplit(parts.second, ',', absl::SkipEmpty())) {
    const Halves pair = absl::StrSplit(option, absl::MaxSplits('=', 1));
    if (!seen.insert(pair.first).second) return Error(EINVAL, "%s is given twice", pair.first);
    VRNIC_RETURN_IF_ERROR(SetOption(spec, pair.first, pair.second));
  }
  if (spec.address && spec.link == LinkLayer::kInfiniband) {
    return Error(EINVAL, "an InfiniBand port has no IP address, so it takes no address");
  }
  return spec;
}

}  // namespace vrnic::daemon
