// Addresses as rdma_cm sees them, and the choice of a device by address.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/verbs/device.h"

namespace vrnic::daemon {

struct SocketAddress {
  static SocketAddress Wildcard(bool ipv6) { return {ipv6, ipv6 ? Gid() : Gid::FromIpv4({})}; }

  bool IsWildcard() const { return address == Wildcard(ipv6).address; }
  std::string ToString() const;

  bool ipv6 = false;
  Gid address;
  uint16_t port = 0;
  uint32_t scope = 0;
};

// An address of a port, and where it is. On RoCE it is a RoCEv2 entry of the GID table.
struct LocalAddress {
  Gid gid;
  uint64_t namespace_id = 0;
  uint64_t guid = 0;
  uint32_t device = 0;
  uint32_t device_index = 0;
  uint32_t interface_index = 0;
  uint32_t mtu = 0;
  uint8_t port = 0;
  uint8_t gid_index = 0;
  Protocol protocol = Protocol::kRoce;
};

// The defaults are those of Linux on RoCE.
struct Route {
  AddressVector ToAddressVector() const;
  Path ToPath() const;

  LocalAddress local;
  Gid remote;
  uint32_t mtu = 0;
  uint32_t flow_label = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
  uint8_t packet_lifetime = 18;  // 4.096 µs times 2 to this power.
};

// What the layers above know of the fabric.
class Topology {
 public:
  // In the order of the devices, their ports and their GID tables.
  virtual std::vector<LocalAddress> AddressesOf(uint64_t namespace_id) = 0;
  // Whether a port on the fabric of `from`, and of its protocol, has the address.
  virtual bool Reaches(const LocalAddress& from, const Gid& destination) = 0;
  // The address from which a namespace reaches another machine over the wire: `source` if that can,
  // or else the best. `scope` is the interface of a link-local destination.
  virtual std::optional<Gid> SourceOnWire(uint64_t /*namespace_id*/,
                                          const std::optional<Gid>& /*source*/,
                                          const Gid& /*destination*/, uint32_t /*scope*/) {
    return std::nullopt;
  }

 protected:
  ~Topology() = default;
};

inline const Gid kLocalhost = Gid::FromIpv4({127, 0, 0, 1});

// The entry that has `address`. That of 127.0.0.1 stands in for a loopback address that none has.
std::optional<LocalAddress> FindOwner(const std::vector<LocalAddress>& own, const Gid& address);

// The way to `destination`, from `source` if there is one. Nothing if no port has the address, or
// none that can be reached.
std::optional<Route> FindRoute(Topology& topology, uint64_t namespace_id,
                               const std::optional<LocalAddress>& source, const Gid& destination,
                               uint32_t scope = 0);

}  // namespace vrnic::daemon
