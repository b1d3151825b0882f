#include "daemon/verbs/port.h"

#include <algorithm>

namespace vrnic::daemon {

bool Port::SetAddresses(const std::vector<InterfaceAddress>& addresses, size_t table_length) {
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
    // Entries come and go in pairs, so the first empty one is followed by another.
    const size_t index = std::ranges::find_if(gids_, std::logical_not()) - gids_.begin();
    if (index + 2 > table_length) break;
    gids_.resize(std::max(gids_.size(), index + 2));
    gids_[index] = {address, GidType::kRoceV1};
    gids_[index + 1] = {address, GidType::kRoceV2};
    changed = true;
  }
  return changed;
}

std::optional<Path> Port::PathTo(const AddressVector& address) const {
  const GidEntry* source = FindGid(address.source_gid_index);
  if (!address.global || source == nullptr) return std::nullopt;
  return Path{.source = source->address.gid,
              .destination = address.destination,
              .flow_label = address.flow_label,
              .type = source->type,
              .port = number_,
              .hop_limit = address.hop_limit,
              .traffic_class = address.traffic_class};
}

}  // namespace vrnic::daemon
