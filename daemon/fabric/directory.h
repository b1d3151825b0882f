// Who has which address. Safe to use from any thread.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

// A port, as the rest of the fabric knows it.
struct Location {
  uint32_t device = 0;
  uint32_t shard = 0;
  uint64_t namespace_id = 0;
  uint8_t port = 0;
  Mac mac{};

  bool operator==(const Location&) const = default;
};

class Directory {
 public:
  // Gives a port those of `addresses` that no other port has, in place of its earlier ones, and
  // returns them. With no addresses, the port leaves the fabric.
  std::vector<InterfaceAddress> Assign(const DeviceDescription& device, const Port& port,
                                       std::vector<InterfaceAddress> addresses);

  // The port that `from` reaches at a unicast address.
  std::optional<Location> Find(const DeviceDescription& from, const Gid& address) const;
  // Every port on the fabric of `from`.
  std::vector<Location> AllPorts(const DeviceDescription& from) const;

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
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace vrnic::daemon
