#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/hosted_device.h"
#include "daemon/fabric/wire_receiver.h"

namespace vrnic::daemon {

// A namespace's RoCEv2 sockets, joined to its devices. They are read on the first device's shard.
// Adding to it and destroying it hold the shards by themselves.
class HostedSockets {
 public:
  HostedSockets(std::unique_ptr<RoceSockets> sockets, const Directory& directory)
      : sockets_(std::move(sockets)), directory_(directory) {}
  // The port is free again once it returns.
  ~HostedSockets();

  absl::Status Add(const std::shared_ptr<HostedDevice>& device);

 private:
  std::unique_ptr<RoceSockets> sockets_;
  const Directory& directory_;
  std::vector<std::shared_ptr<HostedDevice>> devices_;
  std::vector<std::unique_ptr<WireReceiver>> receivers_;
};

}  // namespace vrnic::daemon
