#pragma once

#include <vector>

#include "daemon/engine/management_inbox.h"
#include "daemon/engine/port_addresses.h"
#include "daemon/engine/shard.h"
#include "daemon/fabric/local_link.h"
#include "daemon/fabric/network.h"
#include "daemon/fabric/tap.h"
#include "daemon/fabric/wire_link.h"
#include "daemon/models/model.h"

namespace vrnic::daemon {

class DeviceFaults;

// A device, joined to its shard and its fabric.
class HostedDevice final : private DeviceHost {
 public:
  HostedDevice(DeviceDescription description, const Model& model, Shard& shard,
               Directory& directory, ManagementInbox& management, std::shared_ptr<Network> network);
  ~HostedDevice();

  // Gives a port those of `addresses` that no other port has. It holds the shard by itself.
  void SetAddresses(uint8_t port, std::vector<InterfaceAddress> addresses);
  // Puts the device on the RoCEv2 wire, or with null takes it off. It holds the shard by itself.
  void SetSockets(RoceSockets* sockets);
  // Joins a tap to the device's fabric, until it is unplugged. It holds the shard by itself.
  absl::Status AttachTap(const std::string& name);
  // Changes that outlast SetAddresses. These need the shard held.
  absl::Status AddAddress(Port& port, const Gid& address);
  absl::Status DeleteAddress(Port& port, const Gid& address);
  // Gives up every address, for good.
  void Unplug();
  // The same while it is in use, as Device::Remove says. It holds the shard by itself.
  void Remove();
  bool removed() const { return device_.removed(); }
  // Sends a datagram from QP1, as Link::Send does. It holds the shard by itself.
  bool SendManagement(const Path& path, const std::shared_ptr<const Mad>& mad);

  Shard& shard() const { return shard_; }
  const Directory& directory() const { return directory_; }
  const Model& model() const { return model_; }
  const DeviceDescription& description() const { return device_.description(); }
  // Null while `wire` is off.
  Network* network() const { return network_.get(); }
  const DeviceCounters& counters() const { return device_.counters(); }
  // Needs the shard held.
  Device& device() { return device_; }
  DeviceFaults& faults();

 private:
  Scheduler& scheduler() override { return shard_.scheduler(); }
  std::unique_ptr<QpTransport> MakeTransport(QueuePair& qp) override;
  std::optional<Mac> Resolve(const Gid& destination) override;
  absl::Status CheckWireRoute(const Path& path) override;
  absl::Status JoinGroup(const Gid& group, uint8_t port) override;
  void LeaveGroup(const Gid& group) override;
  bool ReceiveManagement(const Path& path, std::span<const std::byte> mad) override;

  void DetachTap();
  absl::Status CheckAddressable() const;
  // Gives the port those of the addresses it should have that no other port has.
  void Readdress(Port& port);

  const Model& model_;
  Shard& shard_;
  Directory& directory_;
  ManagementInbox& management_;
  const std::shared_ptr<Network> network_;
  Device device_;
  LocalLink link_;
  std::optional<WireLink> wire_link_;
  std::unique_ptr<Tap> tap_;
  std::unique_ptr<DeviceFaults> faults_;  // Made when it is first needed.
  Psn management_psn_;
  std::vector<PortAddresses> addresses_{device_.ports().size()};
  bool unplugged_ = false;
};

}  // namespace vrnic::daemon
