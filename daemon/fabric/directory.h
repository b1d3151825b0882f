// Who has which address. Safe to use from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/fabric/mac_table.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

// In the place of a port's number: the tap interface that a device has brought to its fabric.
inline constexpr uint8_t kTapPort = 0;

// A port, as the rest of the fabric knows it.
struct Location {
  uint32_t device = 0;
  uint32_t shard = 0;
  uint64_t namespace_id = 0;
  uint8_t port = 0;
  Mac mac{};
  LinkLayer link{};

  bool operator==(const Location&) const = default;
};

class Directory {
 public:
  // Gives a port those of `addresses` that no other port has, in place of its earlier ones, and
  // returns them. With no addresses, the port leaves the fabric.
  std::vector<InterfaceAddress> Assign(const DeviceDescription& device, const Port& port,
                                       std::vector<InterfaceAddress> addresses);

  // Does the subnet manager's job for an InfiniBand port, until it leaves the fabric. Returns 0 if
  // no LID is free.
  uint16_t AssignLid(const DeviceDescription& device, const Port& port);

  void SetHasTap(const DeviceDescription& device, bool has_tap);

  // The port that `from` reaches at a unicast address.
  std::optional<Location> Find(const DeviceDescription& from, const Gid& address) const;
  std::optional<Location> Find(const DeviceDescription& from, uint16_t lid) const;
  // Every port on the fabric of `from` that has its link layer.
  std::vector<Location> AllPorts(const DeviceDescription& from) const;
  // Those of an Ethernet fabric, and its taps.
  std::vector<Location> SwitchPorts(const DeviceDescription& from) const;
  std::shared_ptr<MacTable> MacTableOf(const DeviceDescription& from) const;
  // The addresses of a namespace's Ethernet ports, whatever their fabric.
  absl::flat_hash_map<Gid, Location> OwnersIn(uint64_t namespace_id) const;
  // Whether a port on any fabric has the address.
  bool Knows(const Gid& address) const;

  // Changes whenever an answer may have.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

 private:
  // The fabric; the namespace, for a loopback address; and the address.
  using Name = std::tuple<std::string, uint64_t, Gid>;

  static Name NameOf(const DeviceDescription& device, const Gid& address) {
    return {device.fabric, address.IsLoopback() ? device.namespace_id : 0, address};
  }

  mutable std::mutex mutex_;
  absl::flat_hash_map<Name, Location> owners_;
  absl::flat_hash_map<std::pair<std::string, uint16_t>, Location> lids_;  // By fabric and LID.
  std::vector<std::pair<std::string, Location>> taps_;
  mutable absl::flat_hash_map<std::string, std::weak_ptr<MacTable>> mac_tables_;
  uint16_t last_lid_ = 0;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace vrnic::daemon
