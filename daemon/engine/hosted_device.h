#pragma once

#include <vector>

#include "daemon/engine/management_inbox.h"
#include "daemon/engine/shard.h"
#include "daemon/fabric/local_link.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {

// A device, joined to its shard and its fabric.
class HostedDevice final : private DeviceHost {
 public:
  HostedDevice(DeviceDescription description, const Model& model, Shard& shard,
               Directory& directory, ManagementInbox& management);
  ~HostedDevice();

  // Gives a port those of `addresses` that no other port has. It holds the shard by itself.
  void SetAddresses(uint8_t port, std::vector<InterfaceAddress> addresses);
  // Gives up every address, for good.
  void Unplug();
  // Sends a datagram from QP1, as Link::Send does. It holds the shard by itself.
  bool SendManagement(const Path& path, const std::shared_ptr<const Mad>& mad);

  Shard& shard() const { return shard_; }
  const Model& model() const { return model_; }
  const DeviceDescription& description() const { return device_.description(); }
  const DeviceCounters& counters() const { return device_.counters(); }
  // Needs the shard held.
  Device& device() { return device_; }

 private:
  Scheduler& scheduler() override { return shard_.scheduler(); }
  std::unique_ptr<QpTransport> MakeTransport(QueuePair& qp) override;
  std::optional<Mac> Resolve(const Gid& destination) override;
  bool ReceiveManagement(const Path& path, std::span<const std::byte> mad) override;

  const Model& model_;
  Shard& shard_;
  Directory& directory_;
  ManagementInbox& management_;
  Device device_;
  LocalLink link_;
  Psn management_psn_;
};

}  // namespace vrnic::daemon
