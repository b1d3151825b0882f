// An rdma_cm id. Only RdmaCm changes one.
#pragma once

#include <optional>
#include <set>

#include "daemon/cm/channel.h"

namespace vrnic::daemon {

struct CmId {
  enum class State : uint8_t {
    kIdle,
    kBound,
    kListening,
    kAddressResolved,
    kRouteResolved,
    kConnecting,  // And connected: its Connector knows the rest.
    kDisconnected,
  };

  uint64_t namespace_id() const { return channel->owner().namespace_id; }
  bool OnIwarp() const { return device && device->protocol == Protocol::kIwarp; }
  bool OwnFamilyOnly() const { return own_family_only.value_or(!source.ipv6); }

  uint32_t handle = 0;
  CmChannel* channel = nullptr;
  uint64_t cookie = 0;
  PortSpace space{};
  QpType qp_type{};
  State state = State::kIdle;
  bool announced = false;  // The client has been told its handle.
  bool removed = false;    // Its device has gone, so it can only be destroyed.
  uint32_t events_taken = 0;

  SocketAddress source;
  SocketAddress destination;
  std::optional<LocalAddress> device;
  Route route;  // Its ends from kAddressResolved on, and the rest from kRouteResolved on.
  std::optional<ConnectionId> connection;
  uint32_t backlog = 0;  // How many more requests may wait in the channel.
  std::set<uint32_t> memberships;

  uint8_t traffic_class = 0;
  bool reuse_address = false;
  std::optional<bool> own_family_only;
  std::optional<uint8_t> ack_timeout;
};

}  // namespace vrnic::daemon
