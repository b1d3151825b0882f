#include "daemon/engine/hosted_sockets.h"

namespace vrnic::daemon {

absl::StatusOr<std::unique_ptr<HostedSockets>> HostedSockets::Open(
    std::unique_ptr<RoceSockets> sockets, std::vector<std::shared_ptr<HostedDevice>> devices,
    const Directory& directory) {
  auto hosted = std::make_unique<HostedSockets>();
  hosted->sockets_ = std::move(sockets);
  hosted->devices_ = std::move(devices);
  for (const auto& device : hosted->devices_) device->SetSockets(hosted->sockets_.get());

  HostedDevice& first = *hosted->devices_.front();
  Shard& shard = first.shard();
  const Shard::Hold hold(shard);
  for (const int socket : {hosted->sockets_->ipv4(), hosted->sockets_->ipv6()}) {
    if (socket < 0) continue;
    hosted->receivers_.push_back(std::make_unique<WireReceiver>(
        socket, first.device(), directory, shard.switchboard(), shard.copies().buffers()));
    VRNIC_RETURN_IF_ERROR(
        shard.Watch(socket, Poller::Interest::kInput, *hosted->receivers_.back()));
  }
  return hosted;
}

HostedSockets::~HostedSockets() {
  for (const auto& device : devices_) device->SetSockets(nullptr);
  Shard& shard = devices_.front()->shard();
  const Shard::Hold hold(shard);
  shard.Ignore(sockets_->ipv4());
  shard.Ignore(sockets_->ipv6());
  receivers_.clear();
}

}  // namespace vrnic::daemon
