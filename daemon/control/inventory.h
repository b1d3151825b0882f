// Which devices each network namespace has, and which addresses each port has.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/control/device_plan.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/hosted_device.h"
#include "daemon/engine/hosted_sockets.h"

namespace vrnic::daemon {

using Devices = std::vector<std::shared_ptr<HostedDevice>>;

// What a process can open in its network namespace, and the daemon cannot. Any may be missing.
struct NamespaceDescriptors {
  ipc::UniqueFd network;
  ipc::UniqueFd routes;
  ipc::UniqueFd udp_ipv4;
  ipc::UniqueFd udp_ipv6;
};

struct WirePolicy {
  bool on = false;
  // To the daemon's own namespace. Any other's sockets come from a client, which may keep a copy.
  bool confined = false;
};

// The daemon's own namespace has its devices from the start. Any other gets the same set with its
// first client, and loses them with its last. Safe to use from any thread that holds no shard.
class Inventory {
 public:
  // The plans have been placed.
  static absl::StatusOr<std::unique_ptr<Inventory>> Create(Engine& engine, DevicePlans plans,
                                                           WirePolicy wire);
  Inventory(Engine& engine, DevicePlans plans, WirePolicy wire);

  // A client has come from `network`, or with none from the daemon's own namespace. `routes`, if
  // valid, brings the namespace's addresses up to date. Returns the namespace's id.
  absl::StatusOr<uint64_t> Join(NamespaceDescriptors descriptors);
  void Leave(uint64_t namespace_id);

  Devices DevicesOf(uint64_t namespace_id) const;
  Devices AllDevices() const;
  // By id or by name; with neither, all.
  absl::StatusOr<Devices> Select(const std::string& id_or_name) const;
  // An error unless exactly one fits.
  absl::StatusOr<std::shared_ptr<HostedDevice>> SelectOne(const std::string& id_or_name) const;
  // The daemon's own namespace's device of a plan, even if it has been removed; or else null.
  std::shared_ptr<HostedDevice> Original(const std::string& name) const;
  // EACCES unless the user may open the devices of that name.
  absl::Status CheckUser(const std::string& name, uid_t user) const;

  // These are DeviceManager's, which makes one change at a time.
  DevicePlans Plans() const;
  absl::Status CheckAddressFree(const DevicePlan& plan) const;
  // Does all that could keep a plan from being added.
  absl::Status Prepare(const DevicePlan& plan);
  void Add(const DevicePlan& plan);
  // Forgets a plan, and returns its devices for the caller to remove.
  Devices Withdraw(const std::string& name);
  void SetAllowedUsers(const std::string& name, std::vector<uid_t> users);

  WirePolicy wire() const { return wire_; }
  uint32_t shards() const { return engine_.shards(); }

 private:
  struct Namespace {
    ipc::UniqueFd descriptor;  // Keeps its inode from going to another.
    size_t members = 0;
    Devices devices;
    std::vector<InterfaceAddress> addresses;
    // The rest only if it is on the wire. The UDP sockets wait for the first device that needs
    // them.
    std::shared_ptr<Network> network;
    ipc::UniqueFd udp_ipv4;
    ipc::UniqueFd udp_ipv6;
    std::unique_ptr<HostedSockets> sockets;
  };

  // These need the lock.
  absl::StatusOr<Namespace> MakeNamespace(uint64_t id, NamespaceDescriptors descriptors);
  absl::Status OpenSockets(Namespace& space, const DevicePlan& plan);
  void MakeDevice(uint64_t namespace_id, Namespace& space, const DevicePlan& plan);
  void Address(const Namespace& space, bool is_own) const;
  // Null if it has been withdrawn.
  const DevicePlan* PlanOf(const std::string& name) const;

  Engine& engine_;
  const WirePolicy wire_;
  const uint32_t serial_base_;

  mutable std::mutex mutex_;
  DevicePlans plans_;
  std::optional<uint64_t> own_namespace_;  // Set by Create, and so read without the lock.
  std::map<uint64_t, Namespace> namespaces_;
  uint32_t devices_made_ = 0;
};

}  // namespace vrnic::daemon
