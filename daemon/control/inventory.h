// Which devices each network namespace has, and which addresses each port has.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/engine/engine.h"
#include "daemon/engine/hosted_device.h"
#include "daemon/engine/hosted_sockets.h"
#include "daemon/models/device_spec.h"

namespace vrnic::daemon {

using Devices = std::vector<std::shared_ptr<HostedDevice>>;

// What a process can open in its network namespace, and the daemon cannot. Any may be missing.
struct NamespaceDescriptors {
  ipc::UniqueFd network;
  ipc::UniqueFd routes;
  ipc::UniqueFd udp_ipv4;
  ipc::UniqueFd udp_ipv6;
};

// The daemon's own namespace has its devices from the start. Any other gets the same set with its
// first client, and loses them with its last. Safe to use from any thread that holds no shard.
class Inventory {
 public:
  static absl::StatusOr<std::unique_ptr<Inventory>> Create(Engine& engine,
                                                           std::vector<DeviceSpec> specs,
                                                           bool wire);
  Inventory(Engine& engine, std::vector<DeviceSpec> specs, bool wire);

  // A client has come from `network`, or with none from the daemon's own namespace. `routes`, if
  // valid, brings the namespace's addresses up to date. Returns the namespace's id.
  absl::StatusOr<uint64_t> Join(NamespaceDescriptors descriptors);
  void Leave(uint64_t namespace_id);

  Devices DevicesOf(uint64_t namespace_id) const;
  Devices AllDevices() const;
  // By id or by name; with neither, all.
  absl::StatusOr<Devices> Select(const std::string& id_or_name) const;

  const std::vector<DeviceSpec>& specs() const { return specs_; }
  bool wire() const { return wire_; }
  uint32_t shards() const { return engine_.shards(); }

 private:
  struct Namespace {
    ipc::UniqueFd descriptor;  // Keeps its inode from going to another.
    size_t members = 0;
    Devices devices;
    // These two only with `wire` on.
    std::shared_ptr<Network> network;
    std::unique_ptr<HostedSockets> sockets;
  };

  absl::StatusOr<Namespace> MakeNamespace(uint64_t id, NamespaceDescriptors descriptors);
  Devices MakeDevices(uint64_t namespace_id, const std::shared_ptr<Network>& network);
  void Address(const Devices& devices, std::vector<InterfaceAddress> addresses, bool is_own) const;

  Engine& engine_;
  const std::vector<DeviceSpec> specs_;
  const bool wire_;
  const uint32_t serial_base_;

  mutable std::mutex mutex_;
  std::optional<uint64_t> own_namespace_;
  std::map<uint64_t, Namespace> namespaces_;
  uint32_t devices_made_ = 0;
};

}  // namespace vrnic::daemon
