#include "daemon/fabric/directory.h"

#include <algorithm>

namespace vrnic::daemon {
namespace {

Location LocationOf(const DeviceDescription& device, const Port& port) {
  return {device.id, device.shard, device.namespace_id, port.number(), port.mac(), port.link()};
}

}  // namespace

std::vector<InterfaceAddress> Directory::Assign(const DeviceDescription& device, const Port& port,
                                                std::vector<InterfaceAddress> addresses) {
  const Location location = LocationOf(device, port);
  const std::lock_guard lock(mutex_);
  absl::erase_if(owners_, [&](const auto& owner) { return owner.second == location; });
  if (addresses.empty()) lids_.erase({device.fabric, port.lid()});
  std::erase_if(addresses, [&](const InterfaceAddress& address) {
    return !owners_.try_emplace(NameOf(device, address.gid), location).second;
  });
  ++version_;
  return addresses;
}

uint16_t Directory::AssignLid(const DeviceDescription& device, const Port& port) {
  const std::lock_guard lock(mutex_);
  for (uint16_t tried = 0; tried < kHighestUnicastLid; ++tried) {
    last_lid_ = last_lid_ % kHighestUnicastLid + 1;
    if (lids_.try_emplace({device.fabric, last_lid_}, LocationOf(device, port)).second)
      return last_lid_;
  }
  return 0;
}

std::optional<Location> Directory::Find(const DeviceDescription& from, uint16_t lid) const {
  const std::lock_guard lock(mutex_);
  const auto found = lids_.find({from.fabric, lid});
  if (found == lids_.end()) return std::nullopt;
  return found->second;
}

std::optional<Location> Directory::Find(const DeviceDescription& from, const Gid& address) const {
  const std::lock_guard lock(mutex_);
  const auto found = owners_.find(NameOf(from, address));
  if (found == owners_.end() || found->second.link != from.link) return std::nullopt;
  return found->second;
}

std::vector<Location> Directory::AllPorts(const DeviceDescription& from) const {
  std::vector<Location> ports;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, location] : owners_) {
    // Each port has exactly one address that is made from its MAC.
    if (std::get<std::string>(name) == from.fabric && location.link == from.link &&
        std::get<Gid>(name) == Gid::LinkLocal(location.mac)) {
      ports.push_back(location);
    }
  }
  return ports;
}

absl::flat_hash_map<Gid, Location> Directory::OwnersIn(uint64_t namespace_id) const {
  absl::flat_hash_map<Gid, Location> found;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, location] : owners_) {
    if (location.namespace_id == namespace_id && location.link == LinkLayer::kEthernet) {
      found[std::get<Gid>(name)] = location;
    }
  }
  return found;
}

bool Directory::Knows(const Gid& address) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      owners_, [&](const auto& owner) { return std::get<Gid>(owner.first) == address; });
}

}  // namespace vrnic::daemon
