#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/hosted_device.h"
#include "daemon/fabric/wire_receiver.h"

namespace vrnic::daemon {

// A namespace's RoCEv2 sockets, joined to its devices. They are read on the first device's shard.
// Opening and destroying it hold the shards by themselves.
class HostedSockets {
 public:
  static absl::StatusOr<std::unique_ptr<HostedSockets>> Open(
      std::unique_ptr<RoceSockets> sockets, std::vector<std::shared_ptr<HostedDevice>> devices,
      const Directory& directory);
  // The port is free again once it returns.
  ~HostedSockets();

 private:
  std::unique_ptr<RoceSockets> sockets_;
  std::vector<std::shared_ptr<HostedDevice>> devices_;
  std::vector<std::unique_ptr<WireReceiver>> receivers_;
};

}  // namespace vrnic::daemon
