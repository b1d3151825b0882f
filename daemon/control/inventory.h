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
#include "daemon/models/device_spec.h"

namespace vrnic::daemon {

using Devices = std::vector<std::shared_ptr<HostedDevice>>;

// The daemon's own namespace has its devices from the start. Any other gets the same set with its
// first client, and loses them with its last. Safe to use from any thread that holds no shard.
class Inventory {
 public:
  static absl::StatusOr<std::unique_ptr<Inventory>> Create(Engine& engine,
                                                           std::vector<DeviceSpec> specs);
  Inventory(Engine& engine, std::vector<DeviceSpec> specs)
      : engine_(engine), specs_(std::move(specs)) {}

  // A client has come from `network`, or with none from the daemon's own namespace. `routes`, if
  // valid, brings the namespace's addresses up to date. Returns the namespace's id.
  absl::StatusOr<uint64_t> Join(ipc::UniqueFd network, const ipc::UniqueFd& routes);
  void Leave(uint64_t namespace_id);

  Devices DevicesOf(uint64_t namespace_id) const;
  Devices AllDevices() const;
  // By id or by name; with neither, all.
  absl::StatusOr<Devices> Select(const std::string& id_or_name) const;

  const std::vector<DeviceSpec>& specs() const { return specs_; }
  uint32_t shards() const { return engine_.shards(); }

 private:
  struct Namespace {
    ipc::UniqueFd descriptor;  // Keeps its inode from going to another.
    size_t members = 0;
    Devices devices;
  };

  Devices MakeDevices(uint64_t namespace_id);
  void Address(const Devices& devices, std::vector<InterfaceAddress> addresses, bool is_own) const;

  Engine& engine_;
  const std::vector<DeviceSpec> specs_;

  mutable std::mutex mutex_;
  std::optional<uint64_t> own_namespace_;
  std::map<uint64_t, Namespace> namespaces_;
  uint32_t devices_made_ = 0;
};

}  // namespace vrnic::daemon
