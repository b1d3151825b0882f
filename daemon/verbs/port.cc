#include "daemon/verbs/port.h"

#include <algorithm>

namespace vrnic::daemon {

bool Port::SetAddresses(const std::vector<InterfaceAddress>& addresses, size_t table_length) {
  addresses_ = addresses;
  if (scheme_ == GidScheme::kMacAlone) return SetMacGid();
  const std::vector<GidType> types =
      link_ == LinkLayer::kInfiniband ? std::vector{GidType::kInfiniband}
      : scheme_ == GidScheme::kRoceV2 ? std::vector{GidType::kRoceV2}
                                      : std::vector{GidType::kRoceV1, GidType::kRoceV2};
  bool changed = false;
  for (std::optional<GidEntry>& entry : gids_) {
    if (entry && std::ranges::find(addresses, entry->address) == addresses.end()) {
      entry.reset();
      changed = true;
    }
  }
  for (const InterfaceAddress& address : addresses) {
    const auto has_it = [&](const auto& entry) { return entry && entry->address == address; };
    if (std::ranges::any_of(gids_, has_it)) continue;
    // An address's entries come and go together, so the first empty one starts a whole gap.
    size_t index = std::ranges::find_if(gids_, std::logical_not()) - gids_.begin();
    if (index + types.size() > table_length) break;
    gids_.resize(std::max(gids_.size(), index + types.size()));
    for (const GidType type : types) gids_[index++] = {address, type};
    changed = true;
  }
  return changed;
}

// The GID itself never changes, but it follows the port to another interface.
bool Port::SetMacGid() {
  GidEntry entry{addresses_.empty() ? InterfaceAddress() : addresses_.front(), GidType::kIwarp};
  entry.address.gid = {};
  std::ranges::copy(mac_, entry.address.gid.bytes.begin());
  gids_ = {entry};
  return false;
}

bool Port::Has(const Gid& gid) const {
  if (scheme_ == GidScheme::kMacAlone) {
    return std::ranges::find(addresses_, gid, &InterfaceAddress::gid) != addresses_.end();
  }
  return std::ranges::any_of(gids_,
                             [&](const auto& entry) { return entry && entry->address.gid == gid; });
}

std::optional<Path> Port::PathTo(const AddressVector& address) const {
  Path path{.type = GidType::kInfiniband, .port = number_, .global = address.global};
  if (link_ == LinkLayer::kInfiniband) {
    path.service_level = address.service_level & 0xf;
    path.source_lid = lid_;
    path.destination_lid = address.lid;
    if (!address.global) return path;
  }
  const GidEntry* source = FindGid(address.source_gid_index);
  if (!address.global || source == nullptr) return std::nullopt;
  path.source = source->address.gid;
  path.destination = address.destination;
  path.flow_label = address.flow_label;
  path.type = source->type;
  path.hop_limit = address.hop_limit;
  const bool shifted = address.class_is_dscp && path.type == GidType::kRoceV2;
  path.traffic_class = static_cast<uint8_t>(address.traffic_class << (shifted ? 2 : 0));
  return path;
}

}  // namespace vrnic::daemon
