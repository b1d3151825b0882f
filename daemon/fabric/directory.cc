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

void Directory::SetHasTap(const DeviceDescription& device, bool has_tap) {
  const std::pair tap(device.fabric,
                      Location{device.id, device.shard, device.namespace_id, kTapPort});
  const std::lock_guard lock(mutex_);
  std::erase(taps_, tap);
  if (has_tap) taps_.push_back(tap);
  ++version_;
}

std::vector<Location> Directory::SwitchPorts(const DeviceDescription& from) const {
  std::vector<Location> ports = AllPorts(from);
  const std::lock_guard lock(mutex_);
  for (const auto& [fabric, location] : taps_) {
    if (fabric == from.fabric) ports.push_back(location);
  }
  return ports;
}

std::shared_ptr<MacTable> Directory::MacTableOf(const DeviceDescription& from) const {
  const std::lock_guard lock(mutex_);
  absl::erase_if(mac_tables_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<MacTable> table = mac_tables_[from.fabric].lock();
  if (table == nullptr) mac_tables_[from.fabric] = table = std::make_shared<MacTable>();
  return table;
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
