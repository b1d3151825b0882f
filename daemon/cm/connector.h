// The seam between rdma_cm and a protocol that makes its connections.
// proto/vrnic/v1/cm.proto explains the fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/cm/routing.h"
#include "daemon/verbs/qp_attributes.h"
#include "proto/ipc/status.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

enum class PortSpace : uint16_t { kIpoib = 0x0002, kTcp = 0x0106, kUdp = 0x0111, kIb = 0x013f };

// The Q_Key of every UD QP that rdma_cm sets up.
inline constexpr uint32_t kRdmaCmQkey = 0x0123'4567;

// What iWARP needs of the client that makes a call.
struct CmCaller {
  uint32_t client = 0;
  // Lent by a client in a network namespace that the daemon is not in, and not yet used.
  ipc::UniqueFd tcp_ipv4;
  ipc::UniqueFd tcp_ipv6;
};

struct CmParameters {
  Qpn qp{};
  std::string private_data;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  bool flow_control = false;
  uint8_t retry_count = 0;
  uint8_t rnr_retry = 0;
  bool srq = false;
  uint32_t vendor_id = 0;
  uint32_t vendor_options = 0;
  CmCaller* caller = nullptr;  // Good only during the call.
};

// The values are those of rdma_cm_event_type.
enum class CmEventType : uint8_t {
  kAddressResolved = 0,
  kAddressError = 1,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kConnectResponse = 5,
  kConnectError = 6,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kDeviceRemoval = 11,
  kMulticastJoin = 12,
  kTimewaitExit = 15,
};

struct CmEvent {
  CmEventType type{};
  int32_t status = 0;
  CmParameters parameters;
  std::optional<AddressVector> address;
  uint32_t qkey = 0;
};

// A wish to connect, as the end that holds it sees it.
struct ConnectionRequest {
  PortSpace space{};
  QpType qp_type{};
  SocketAddress local;
  SocketAddress remote;
  Route route;
  CmParameters parameters;
};

enum class ConnectionId : uint64_t {};

class Connector {
 public:
  enum class Admission : uint8_t {
    kTaken,  // The user now has the connection, and must release it.
    kNoListener,
    kRefused,
    kBusy,  // The peer is left to ask again.
  };

  // It must not call the connector from these.
  class User {
   public:
    virtual Admission OnRequest(ConnectionId id, const ConnectionRequest& request) = 0;
    virtual void OnEvent(ConnectionId id, CmEvent event) = 0;

   protected:
    ~User() = default;
  };

  virtual void Serve(User& user) = 0;

  virtual absl::StatusOr<ConnectionId> Connect(const ConnectionRequest& request) = 0;
  virtual absl::Status Accept(ConnectionId id, const CmParameters& parameters) = 0;
  // The answer to kConnectResponse.
  virtual absl::Status Confirm(ConnectionId id) = 0;
  virtual absl::Status Reject(ConnectionId id, const std::string& private_data,
                              bool vendor_option_unsupported) = 0;
  virtual absl::Status NotifyEstablished(ConnectionId id) = 0;
  // Does nothing to a connection that is not established, or whose end is under way.
  virtual void Disconnect(ConnectionId id) = 0;
  // Tells the peer whatever it is still owed, and forgets the connection.
  virtual void Release(ConnectionId id) = 0;

  // What takes the connection's QP to `state`.
  virtual absl::StatusOr<QpChange> QpAttributesFor(ConnectionId id, QpState state) const = 0;

 protected:
  ~Connector() = default;
};

}  // namespace vrnic::daemon
