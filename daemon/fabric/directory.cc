#include "daemon/fabric/directory.h"

namespace vrnic::daemon {

std::vector<InterfaceAddress> Directory::Assign(const DeviceDescription& device, const Port& port,
                                                std::vector<InterfaceAddress> addresses) {
  const Location location{device.id, device.shard, device.namespace_id, port.number(), port.mac()};
  const std::lock_guard lock(mutex_);
  absl::erase_if(owners_, [&](const auto& owner) { return owner.second == location; });
  std::erase_if(addresses, [&](const InterfaceAddress& address) {
    return !owners_.try_emplace(NameOf(device, address.gid), location).second;
  });
  ++version_;
  return addresses;
}

std::optional<Location> Directory::Find(const DeviceDescription& from, const Gid& address) const {
  const std::lock_guard lock(mutex_);
  const auto found = owners_.find(NameOf(from, address));
  if (found == owners_.end()) return std::nullopt;
  return found->second;
}

std::vector<Location> Directory::AllPorts(const DeviceDescription& from) const {
  std::vector<Location> ports;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, location] : owners_) {
    // Each port has exactly one address that is made from its MAC.
    if (std::get<std::string>(name) == from.fabric &&
        std::get<Gid>(name) == Gid::LinkLocal(location.mac)) {
      ports.push_back(location);
    }
  }
  return ports;
}

}  // namespace vrnic::daemon
