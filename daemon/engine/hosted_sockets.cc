#include "daemon/engine/hosted_sockets.h"

namespace vrnic::daemon {

absl::Status HostedSockets::Add(const std::shared_ptr<HostedDevice>& device) {
  device->SetSockets(sockets_.get());
  devices_.push_back(device);
  if (devices_.size() > 1) {
    // The first stays even once it is removed, since the receivers use it.
    std::erase_if(devices_, [first = devices_.front()](const auto& each) {
      if (each == first || !each->removed()) return false;
      each->SetSockets(nullptr);
      return true;
    });
    return absl::OkStatus();
  }
  Shard& shard = device->shard();
  const Shard::Hold hold(shard);
  for (const int socket : {sockets_->ipv4(), sockets_->ipv6()}) {
    if (socket < 0) continue;
    receivers_.push_back(std::make_unique<WireReceiver>(
        socket, device->device(), directory_, shard.switchboard(), shard.copies().buffers()));
    VRNIC_RETURN_IF_ERROR(shard.Watch(socket, Poller::Interest::kInput, *receivers_.back()));
  }
  return absl::OkStatus();
}

HostedSockets::~HostedSockets() {
  if (devices_.empty()) return;
  for (const auto& device : devices_) device->SetSockets(nullptr);
  Shard& shard = devices_.front()->shard();
  const Shard::Hold hold(shard);
  shard.Ignore(sockets_->ipv4());
  shard.Ignore(sockets_->ipv6());
  receivers_.clear();
}

}  // namespace vrnic::daemon
