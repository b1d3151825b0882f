#include "daemon/engine/hosted_device.h"

#include "daemon/transport/endpoint.h"

namespace vrnic::daemon {

HostedDevice::HostedDevice(DeviceDescription description, const Model& model, Shard& shard,
                           Directory& directory)
    : model_(model),
      shard_(shard),
      directory_(directory),
      device_(std::move(description), *this, &shard.observer()),
      link_(device_, directory, shard.switchboard()) {
  const Shard::Hold hold(shard_);
  shard_.switchboard().Add(device_);
}

HostedDevice::~HostedDevice() {
  const Shard::Hold hold(shard_);
  shard_.switchboard().Remove(device_);
}

void HostedDevice::SetAddresses(uint8_t port, std::vector<InterfaceAddress> addresses) {
  const Shard::Hold hold(shard_);
  Port& target = device_.port(port);
  device_.SetPortAddresses(target, directory_.Assign(description(), target, std::move(addresses)));
}

void HostedDevice::Unplug() {
  for (const Port& port : device_.ports()) SetAddresses(port.number(), {});
}

std::unique_ptr<QpTransport> HostedDevice::MakeTransport(QueuePair& qp) {
  return std::make_unique<Endpoint>(qp, shard_.scheduler(), shard_.copies(), link_);
}

std::optional<Mac> HostedDevice::Resolve(const Gid& destination) {
  const std::optional<Location> location = directory_.Find(description(), destination);
  if (!location) return std::nullopt;
  return location->mac;
}

}  // namespace vrnic::daemon
