// Listening, connecting and disconnecting.
#include "daemon/cm/iw_cm.h"
#include "daemon/cm/rdma_cm.h"

namespace vrnic::daemon {
namespace {

constexpr uint32_t kLongestBacklog = 1024;

absl::StatusOr<ConnectionId> ConnectionOf(const CmId& id) {
  if (id.connection) return *id.connection;
  return Error(EINVAL, "the id has neither connected nor come with a request");
}

bool ListensFor(const CmId& listener, const ConnectionRequest& request) {
  const SocketAddress& own = listener.source;
  // A request must come to the GID that has the address which it names, or stands in for it.
  const Gid& reached = request.route.local.gid;
  const Gid& named = request.local.address;
  if (named != reached && !(named.IsLoopback() && reached == kLocalhost)) return false;
  if (listener.qp_type != request.qp_type) return false;
  if (own.IsWildcard()) return own.ipv6 == request.local.ipv6 || !listener.OwnFamilyOnly();
  return own.ipv6 == request.local.ipv6 && own.address == named;
}

}  // namespace

absl::Status RdmaCm::Listen(CmId& id, uint32_t backlog) {
  if (id.state != CmId::State::kBound) {
    VRNIC_RETURN_IF_ERROR(Bind(id, SocketAddress::Wildcard(/*ipv6=*/false)));
  }
  VRNIC_RETURN_IF_ERROR(ports_.Check(id, /*reuse_address=*/false));
  // A wildcard listens on the devices of both protocols.
  if (iwarp_ != nullptr && id.space == PortSpace::kTcp && (!id.device || id.OnIwarp())) {
    VRNIC_RETURN_IF_ERROR(iwarp_->Listen({.handle = id.handle,
                                          .namespace_id = id.namespace_id(),
                                          .address = id.source,
                                          .own_family_only = id.OwnFamilyOnly(),
                                          .traffic_class = id.traffic_class},
                                         id.channel->owner().caller));
  }
  id.reuse_address = false;
  id.backlog = backlog == 0 ? kLongestBacklog : std::min(backlog, kLongestBacklog);
  id.state = CmId::State::kListening;
  id.channel->owner().listeners[id.handle] = id.source;
  return absl::OkStatus();
}

absl::Status RdmaCm::Connect(CmId& id, CmParameters parameters) {
  if (id.state != CmId::State::kRouteResolved) {
    return Error(EINVAL, "an id connects once, after its route is resolved");
  }
  parameters.caller = &id.channel->owner().caller;
  VRNIC_ASSIGN_OR_RETURN(id.connection,
                         ConnectorOf(id).Connect({.space = id.space,
                                                  .qp_type = id.qp_type,
                                                  .local = id.source,
                                                  .remote = id.destination,
                                                  .route = id.route,
                                                  .parameters = std::move(parameters)}));
  by_connection_[*id.connection] = &id;
  id.state = CmId::State::kConnecting;
  return absl::OkStatus();
}

absl::Status RdmaCm::Accept(CmId& id, std::optional<CmParameters> parameters, uint64_t cookie) {
  if (id.state != CmId::State::kConnecting) return Error(EINVAL, "the id has nothing to accept");
  const uint64_t earlier_cookie = id.cookie;
  if (parameters) {
    parameters->caller = &id.channel->owner().caller;
    // On iWARP the connection is established within the call.
    id.cookie = cookie;
  }
  absl::Status status = parameters ? ConnectorOf(id).Accept(*id.connection, *parameters)
                                   : ConnectorOf(id).Confirm(*id.connection);
  if (!status.ok()) {
    ConnectorOf(id).Reject(*id.connection, "", /*vendor_option_unsupported=*/false).IgnoreError();
    id.cookie = earlier_cookie;
  }
  return status;
}

absl::Status RdmaCm::Reject(CmId& id, const std::string& private_data,
                            bool vendor_option_unsupported) {
  VRNIC_ASSIGN_OR_RETURN(const ConnectionId connection, ConnectionOf(id));
  return ConnectorOf(id).Reject(connection, private_data, vendor_option_unsupported);
}

absl::Status RdmaCm::NotifyEstablished(CmId& id) {
  VRNIC_ASSIGN_OR_RETURN(const ConnectionId connection, ConnectionOf(id));
  return ConnectorOf(id).NotifyEstablished(connection);
}

absl::Status RdmaCm::Disconnect(CmId& id) {
  VRNIC_ASSIGN_OR_RETURN(const ConnectionId connection, ConnectionOf(id));
  ConnectorOf(id).Disconnect(connection);
  return absl::OkStatus();
}

absl::StatusOr<QpChange> RdmaCm::QpAttributesFor(const CmId& id, QpState state) const {
  if (!id.device) return Error(EINVAL, "the id has no device yet");
  if (id.OnIwarp()) return IwCm::QpAttributesAt(*id.device, state);
  // Without a peer there are only the attributes of Init, and Linux gives them for any state.
  QpChange change{.state = state, .pkey_index = 0, .port = id.device->port};
  if (id.qp_type == QpType::kUd) {
    change.qkey = kRdmaCmQkey;
  } else if (!id.connection) {
    change.access = Access::kNone;
  } else {
    VRNIC_ASSIGN_OR_RETURN(change, ConnectorOf(id).QpAttributesFor(*id.connection, state));
    if (change.timeout && id.ack_timeout) change.timeout = *id.ack_timeout;
  }
  return change;
}

Connector::Admission RdmaCm::OnRequest(ConnectionId connection, const ConnectionRequest& request) {
  const LocalAddress& reached = request.route.local;
  auto refusal = Connector::Admission::kNoListener;
  for (CmId* listener : ports_.At(reached.namespace_id, request.space, request.local.port)) {
    if (listener->state != CmId::State::kListening) continue;
    if (listener->device && listener->device->device != reached.device) continue;
    refusal = Connector::Admission::kRefused;
    if (!ListensFor(*listener, request)) continue;
    if (listener->backlog == 0 || !CheckRoom(listener->channel->owner()).ok()) {
      return Connector::Admission::kBusy;
    }
    --listener->backlog;
    CmId& id = AddId(*listener->channel, request.space, request.qp_type);
    id.state = CmId::State::kConnecting;
    id.source = request.local;
    id.destination = request.remote;
    if (reached.gid.IsLinkLocal()) id.source.scope = id.destination.scope = reached.interface_index;
    id.device = reached;
    id.route = request.route;
    id.connection = connection;
    by_connection_[connection] = &id;
    id.channel->Post(
        {.id = listener->handle,
         .handle = id.handle,
         .cookie = listener->cookie,
         .qp_type = id.qp_type,
         .event = {.type = CmEventType::kConnectRequest, .parameters = request.parameters}});
    return Connector::Admission::kTaken;
  }
  return refusal;
}

void RdmaCm::OnEvent(ConnectionId connection, CmEvent event) {
  CmId& id = *by_connection_.at(connection);
  const bool after_the_end = event.type == CmEventType::kTimewaitExit;
  if (id.state != (after_the_end ? CmId::State::kDisconnected : CmId::State::kConnecting)) return;
  if (event.type == CmEventType::kDisconnected) id.state = CmId::State::kDisconnected;
  Post(id, std::move(event));
}

}  // namespace vrnic::daemon
