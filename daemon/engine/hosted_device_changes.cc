// What an administrator does to a running device.
#include "daemon/engine/hosted_device.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {

absl::Status HostedDevice::CheckAddressable() const {
  if (unplugged_) return Error(ENODEV, "%s has gone", device_.name());
  if (description().link == LinkLayer::kInfiniband) {
    return Error(EINVAL, "an InfiniBand port has no IP addresses");
  }
  return absl::OkStatus();
}

absl::Status HostedDevice::AddAddress(Port& port, const Gid& address) {
  VRNIC_RETURN_IF_ERROR(CheckAddressable());
  if (port.Has(address)) {
    return Error(EEXIST, "port %d of %s has %s already", port.number(), device_.name(),
                 address.ToString());
  }
  if (const std::optional<Location> owner = directory_.Find(description(), address);
      owner && (owner->device != description().id || owner->port != port.number())) {
    return Error(EADDRINUSE, "%s belongs to port %d of the device with id %d", address.ToString(),
                 owner->port, owner->device);
  }
  PortAddresses& addresses = addresses_[port.number() - 1];
  const PortAddresses before = addresses;
  addresses.Add(address);
  Readdress(port);
  if (port.Has(address)) return absl::OkStatus();
  addresses = before;
  Readdress(port);
  return Error(ENOSPC, "the GID table of port %d of %s is full, at %d entries", port.number(),
               device_.name(), device_.limits().gid_table_length);
}

absl::Status HostedDevice::DeleteAddress(Port& port, const Gid& address) {
  VRNIC_RETURN_IF_ERROR(CheckAddressable());
  if (address == Gid::LinkLocal(port.mac())) {
    return Error(EINVAL, "%s is made from the port's MAC, and stays", address.ToString());
  }
  if (!port.Has(address)) {
    return Error(ENOENT, "port %d of %s does not have %s", port.number(), device_.name(),
                 address.ToString());
  }
  addresses_[port.number() - 1].Delete(address);
  Readdress(port);
  return absl::OkStatus();
}

void HostedDevice::Remove() {
  {
    const Shard::Hold hold(shard_);
    if (!device_.removed()) device_.Remove();
  }
  Unplug();
}

}  // namespace vrnic::daemon
