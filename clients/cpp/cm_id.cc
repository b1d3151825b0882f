#include "clients/cpp/cm_id.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "proto/rpc/enums.h"

namespace vrnic::internal {
namespace {

// An id without one has no events.
constexpr uint64_t kCmCookie = 1;

absl::StatusOr<v1::SocketAddress> ParseAddress(const std::string& text, uint16_t port) {
  const bool ipv6 = text.find(':') != std::string::npos;
  std::string bytes(ipv6 ? sizeof(in6_addr) : sizeof(in_addr), '\0');
  if (inet_pton(ipv6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) != 1) {
    return Error(EINVAL, "'%s' is not an IPv4 or IPv6 address", text);
  }
  v1::SocketAddress address;
  address.set_address(bytes);
  address.set_port(port);
  return address;
}

// Sets what can be set only in Idle.
absl::StatusOr<v1::CmParameters> PrepareQp(const QueuePair& qp, const IwarpOptions& options) {
  v1::QpAttributes attributes;
  *attributes.mutable_access() = v1::ToProto(options.connect.access);
  attributes.set_port(options.connect.port);
  VRNIC_RETURN_IF_ERROR(qp.Modify(attributes));
  const v1::Limits limits = qp.context().device().limits();
  const uint32_t depth = options.connect.read_depth;
  v1::CmParameters parameters;
  parameters.set_qp_number(qp.number());
  parameters.set_private_data(options.private_data);
  parameters.set_responder_resources(std::min(depth, limits.max_qp_rd_atom()));
  parameters.set_initiator_depth(std::min(depth, limits.max_qp_init_rd_atom()));
  return parameters;
}

}  // namespace

absl::StatusOr<std::string> InnermostAddress(const Context& context, uint32_t port) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Port found, context.QueryPort(port));
  // Loopback comes last.
  for (auto each = found.addresses().rbegin(); each != found.addresses().rend(); ++each) {
    if (each->find(':') == std::string::npos) return *each;
  }
  return Error(EADDRNOTAVAIL, "port %d of %s has no IPv4 address", port, context.device().name());
}

template <typename Request>
absl::Status CmId::Call(Method<Cm, Request, v1::Done> method, Request request) {
  *request.mutable_id() = reference_;
  absl::Status status = session_->Call(method, request).status();
  if (ErrnoOf(status) != ENOTSOCK) return status;
  VRNIC_RETURN_IF_ERROR(session_->attachment().LendSockets());
  return session_->Call(method, request).status();
}

absl::StatusOr<std::shared_ptr<CmId>> CmId::Create(std::shared_ptr<Session> session) {
  auto id = std::make_shared<CmId>(std::move(session));
  VRNIC_RETURN_IF_ERROR(id->OpenChannel());
  v1::CreateCmIdRequest request;
  request.set_channel(id->reference_.channel());
  request.set_port_space(v1::PORT_SPACE_TCP);
  request.set_cookie(kCmCookie);
  VRNIC_ASSIGN_OR_RETURN(const v1::CmHandle made, id->session_->Call(&Cm::CreateId, request));
  id->reference_.set_id(made.handle());
  return id;
}

absl::Status CmId::OpenChannel() {
  VRNIC_ASSIGN_OR_RETURN(const auto opened,
                         session_->Call(&Cm::OpenChannel, v1::OpenCmChannelRequest()));
  reference_.set_channel(opened.channel());
  VRNIC_ASSIGN_OR_RETURN(events_, session_->attachment().Claim(opened.ticket()));
  return absl::OkStatus();
}

CmId::~CmId() {
  v1::CmChannelRef channel;
  channel.set_channel(reference_.channel());
  session_->Call(&Cm::CloseChannel, channel).IgnoreError();
}

absl::StatusOr<std::shared_ptr<CmId>> CmId::Dial(const QueuePair& qp, const std::string& address,
                                                 uint16_t port, const IwarpOptions& options) {
  if (qp.context().device().protocol() != v1::PROTOCOL_IWARP) {
    return Error(EOPNOTSUPP, "%s does not speak iWARP", qp.context().device().name());
  }
  VRNIC_ASSIGN_OR_RETURN(const v1::SocketAddress peer, ParseAddress(address, port));
  VRNIC_ASSIGN_OR_RETURN(auto id, Resolve(qp, options.connect.port, peer));
  VRNIC_RETURN_IF_ERROR(id->session_->Call(&Cm::ResolveRoute, id->reference_).status());
  VRNIC_RETURN_IF_ERROR(id->Await(v1::CM_EVENT_TYPE_ROUTE_RESOLVED, options.timeout).status());
  v1::CmConnectRequest request;
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_parameters(), PrepareQp(qp, options));
  VRNIC_RETURN_IF_ERROR(id->Call(&Cm::Connect, request));
  return id;
}

// rdma_cm picks the device by address, so the source is the first of the QP's port that will do.
absl::StatusOr<std::shared_ptr<CmId>> CmId::Resolve(const QueuePair& qp, uint32_t own_port,
                                                    const v1::SocketAddress& peer) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Port port, qp.context().QueryPort(own_port));
  v1::CmResolveAddressRequest request;
  *request.mutable_destination() = peer;
  for (const std::string& address : port.addresses()) {
    VRNIC_ASSIGN_OR_RETURN(*request.mutable_source(), ParseAddress(address, 0));
    if (request.source().address().size() != peer.address().size()) continue;
    VRNIC_ASSIGN_OR_RETURN(auto id, Create(qp.handle_->context->session));
    if (id->Call(&Cm::ResolveAddress, request).ok() &&
        id->Await(v1::CM_EVENT_TYPE_ADDRESS_RESOLVED, absl::ZeroDuration()).ok()) {
      return id;
    }
  }
  return Error(EHOSTUNREACH, "no address of %s reaches the peer's", qp.context().device().name());
}

absl::StatusOr<std::string> CmId::Complete(const QueuePair& qp, absl::Duration timeout) {
  VRNIC_ASSIGN_OR_RETURN(const v1::CmEvent event, Await(v1::CM_EVENT_TYPE_ESTABLISHED, timeout));
  qp.OnConnected(shared_from_this());
  return event.parameters().private_data();
}

absl::StatusOr<uint16_t> CmId::Listen(const std::string& address, uint16_t port) {
  v1::CmBindRequest bind;
  VRNIC_ASSIGN_OR_RETURN(*bind.mutable_address(), ParseAddress(address, port));
  VRNIC_RETURN_IF_ERROR(Call(&Cm::Bind, bind));
  VRNIC_RETURN_IF_ERROR(Call(&Cm::Listen, v1::CmListenRequest()));
  VRNIC_ASSIGN_OR_RETURN(const v1::CmIdStatus status, session_->Call(&Cm::QueryId, reference_));
  return static_cast<uint16_t>(status.source().port());
}

absl::StatusOr<std::string> CmId::Accept(const QueuePair& qp, const IwarpOptions& options) {
  if (qp.handle_->context->session != session_) {
    return Error(EINVAL, "the QP and the listener are of different clients");
  }
  v1::CmAcceptRequest request;
  request.set_cookie(kCmCookie);
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_parameters(), PrepareQp(qp, options));
  const auto id = std::make_shared<CmId>(session_);
  VRNIC_RETURN_IF_ERROR(id->OpenChannel());
  VRNIC_ASSIGN_OR_RETURN(const v1::CmEvent event,
                         Await(v1::CM_EVENT_TYPE_CONNECT_REQUEST, options.timeout));
  v1::MigrateCmIdRequest move;
  move.mutable_id()->set_channel(reference_.channel());
  move.mutable_id()->set_id(event.handle());
  move.set_to_channel(id->reference_.channel());
  VRNIC_RETURN_IF_ERROR(session_->Call(&Cm::MigrateId, move).status());
  id->reference_.set_id(event.handle());
  VRNIC_RETURN_IF_ERROR(id->CheckDevice(qp));
  VRNIC_RETURN_IF_ERROR(id->Call(&Cm::Accept, request));
  qp.OnConnected(id);
  return event.parameters().private_data();
}

// On another device the QP's number could be that of another QP.
absl::Status CmId::CheckDevice(const QueuePair& qp) {
  VRNIC_ASSIGN_OR_RETURN(const v1::CmIdStatus status, session_->Call(&Cm::QueryId, reference_));
  if (status.device().node_guid() == qp.context().device().node_guid()) return absl::OkStatus();
  return Error(EINVAL, "the request did not come to %s", qp.context().device().name());
}

absl::StatusOr<v1::CmEvent> CmId::Await(v1::CmEventType type, absl::Duration timeout) {
  v1::CmChannelRef channel;
  channel.set_channel(reference_.channel());
  const absl::Time deadline = absl::Now() + timeout;
  while (true) {
    absl::StatusOr<v1::CmEvent> event = session_->Call(&Cm::TakeEvent, channel);
    if (event.ok() && event->type() != type) {
      const int error = event->status() < 0 ? -event->status() : ENODEV;
      return Error(error, "the connection ended with %s: %s", v1::CmEventType_Name(event->type()),
                   strerror(error));
    }
    if (ErrnoOf(event.status()) != EAGAIN) return event;
    VRNIC_RETURN_IF_ERROR(session_->AwaitInput(events_.get(), deadline));
  }
}

}  // namespace vrnic::internal
