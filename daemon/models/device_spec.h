// A device as the user asks for it: `MODEL[:key=value,...]`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/models/model.h"
#include "daemon/verbs/address.h"

namespace vrnic::daemon {

inline constexpr uint32_t kMaxShards = 16;

struct DeviceSpec {
  // The error names the word at fault, and the choices.
  static absl::StatusOr<DeviceSpec> Parse(const std::string& text);

  std::string text;
  std::string canonical;  // The same for every letter case, order and spelling of numbers.
  const Model* model = nullptr;
  Card card{};  // The model's, with any limits lowered.
  uint32_t ports = 1;
  LinkLayer link = LinkLayer::kEthernet;
  Protocol protocol = Protocol::kRoce;
  Congestion congestion = Congestion::kDcqcn;
  std::optional<uint32_t> shard;
  std::string fabric = "default";
  std::string tap;             // An interface that is to be one more port of the fabric's switch.
  std::optional<Gid> address;  // Of the first port.
  std::vector<uint16_t> pkeys = {kDefaultPkey};
};

}  // namespace vrnic::daemon
