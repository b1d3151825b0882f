// The ConnectionManager service.
#include "daemon/control/cm_conversions.h"
#include "daemon/control/cm_host.h"
#include "daemon/control/services.h"
#include "proto/rpc/enums.h"
#include "vrnic/v1/cm.grpc.pb.h"

namespace vrnic::daemon {
namespace {

// One call of a client. Each method of the service has its handler here.
class CmCall {
 public:
  CmCall(Client& client, CmHost& host) : client_(client), host_(host) {}
  CmCall(const CmCall&) = delete;
  ~CmCall() {
    hold_.reset();
    for (CmChannel* channel : used_) channel->Settle();
  }

  absl::Status OpenChannel(const v1::OpenCmChannelRequest& /*request*/,
                           v1::OpenCmChannelResponse& response) {
    ipc::UniqueFd descriptor;
    VRNIC_ASSIGN_OR_RETURN(const uint32_t number, client_.cm_channels().Open(host_, descriptor));
    response.set_channel(number);
    response.set_ticket(client_.Offer(std::move(descriptor)));
    return absl::OkStatus();
  }

  absl::Status CloseChannel(const v1::CmChannelRef& request, v1::Done& /*response*/) {
    return client_.cm_channels().Close(request.channel());
  }

  absl::Status TakeEvent(const v1::CmChannelRef& request, v1::CmEvent& response) {
    VRNIC_ASSIGN_OR_RETURN(CmChannel * channel, Channel(request.channel()));
    VRNIC_ASSIGN_OR_RETURN(const QueuedCmEvent queued, cm().TakeEvent(*channel));
    response = ToMessage(queued);
    return absl::OkStatus();
  }

  absl::Status CreateId(const v1::CreateCmIdRequest& request, v1::CmHandle& response) {
    VRNIC_ASSIGN_OR_RETURN(CmChannel * channel, Channel(request.channel()));
    if (!v1::PortSpace_IsValid(request.port_space())) {
      return Error(EINVAL, "%#x is no port space", static_cast<int>(request.port_space()));
    }
    VRNIC_ASSIGN_OR_RETURN(const CmId* id,
                           cm().CreateId(*channel, static_cast<PortSpace>(request.port_space()),
                                         v1::FromProto(request.qp_type()), request.cookie()));
    response.set_handle(id->handle);
    return absl::OkStatus();
  }

  absl::Status DestroyId(const v1::CmIdRef& request, v1::CmEventsTaken& response) {
    VRNIC_ASSIGN_OR_RETURN(const CmChannel* channel, Channel(request.channel()));
    VRNIC_ASSIGN_OR_RETURN(CmId * id, cm().FindToDestroy(*channel, request.id()));
    response.set_count(id->events_taken);
    cm().Destroy(*id);
    return absl::OkStatus();
  }

  absl::Status MigrateId(const v1::MigrateCmIdRequest& request, v1::CmEventsTaken& response) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    VRNIC_ASSIGN_OR_RETURN(CmChannel * to, Channel(request.to_channel()));
    response.set_count(id->events_taken);
    cm().Migrate(*id, *to);
    return absl::OkStatus();
  }

  absl::Status SetOption(const v1::SetCmOptionRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    switch (request.option_case()) {
      case v1::SetCmOptionRequest::kTrafficClass: {
        VRNIC_ASSIGN_OR_RETURN(const uint8_t value,
                               ToByte(request.traffic_class(), "a traffic class"));
        RdmaCm::SetTrafficClass(*id, value);
        return absl::OkStatus();
      }
      case v1::SetCmOptionRequest::kReuseAddress:
        return RdmaCm::SetReuseAddress(*id, request.reuse_address());
      case v1::SetCmOptionRequest::kOwnFamilyOnly:
        return RdmaCm::SetOwnFamilyOnly(*id, request.own_family_only());
      case v1::SetCmOptionRequest::kAckTimeout: {
        VRNIC_ASSIGN_OR_RETURN(const uint8_t value, ToByte(request.ack_timeout(), "a timeout"));
        return RdmaCm::SetAckTimeout(*id, value);
      }
      default:
        return Error(ENOSYS, "an id has no such option");
    }
  }

  absl::Status QueryId(const v1::CmIdRef& request, v1::CmIdStatus& response) {
    VRNIC_ASSIGN_OR_RETURN(const CmId* id, Id(request));
    response = ToMessage(*id);
    return absl::OkStatus();
  }

  absl::Status Bind(const v1::CmBindRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    VRNIC_ASSIGN_OR_RETURN(const SocketAddress address, FromMessage(request.address()));
    return cm().Bind(*id, address);
  }

  absl::Status ResolveAddress(const v1::CmResolveAddressRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    VRNIC_ASSIGN_OR_RETURN(const SocketAddress destination, FromMessage(request.destination()));
    std::optional<SocketAddress> source;
    if (request.has_source()) {
      VRNIC_ASSIGN_OR_RETURN(source, FromMessage(request.source()));
    }
    return cm().ResolveAddress(*id, source, destination);
  }

  absl::Status ResolveRoute(const v1::CmIdRef& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request));
    return cm().ResolveRoute(*id);
  }

  absl::Status Listen(const v1::CmListenRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    return cm().Listen(*id, request.backlog());
  }

  absl::Status Connect(const v1::CmConnectRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    VRNIC_ASSIGN_OR_RETURN(CmParameters parameters, FromMessage(request.parameters()));
    return cm().Connect(*id, std::move(parameters));
  }

  absl::Status Accept(const v1::CmAcceptRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    std::optional<CmParameters> parameters;
    if (request.has_parameters()) {
      VRNIC_ASSIGN_OR_RETURN(parameters, FromMessage(request.parameters()));
    }
    return cm().Accept(*id, parameters, request.cookie());
  }

  absl::Status Reject(const v1::CmRejectRequest& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    return cm().Reject(*id, request.private_data(), request.vendor_option_unsupported());
  }

  absl::Status NotifyEstablished(const v1::CmIdRef& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request));
    return cm().NotifyEstablished(*id);
  }

  absl::Status Disconnect(const v1::CmIdRef& request, v1::Done& /*response*/) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request));
    return cm().Disconnect(*id);
  }

  absl::Status QueryQpAttributes(const v1::CmQpAttributesRequest& request,
                                 v1::QpAttributes& response) {
    const std::optional<QpState> state = v1::FromProto(request.state());
    if (!state) return Error(EINVAL, "that is not a QP state");
    VRNIC_ASSIGN_OR_RETURN(const CmId* id, Id(request.id()));
    VRNIC_ASSIGN_OR_RETURN(const QpChange change, cm().QpAttributesFor(*id, *state));
    response = ToMessage(change);
    return absl::OkStatus();
  }

  absl::Status JoinMulticast(const v1::CmJoinRequest& request, v1::CmHandle& response) {
    VRNIC_ASSIGN_OR_RETURN(CmId * id, Id(request.id()));
    VRNIC_ASSIGN_OR_RETURN(const SocketAddress group, FromMessage(request.group()));
    VRNIC_ASSIGN_OR_RETURN(const uint32_t membership, cm().Join(*id, group, request.cookie()));
    response.set_handle(membership);
    return absl::OkStatus();
  }

  absl::Status LeaveMulticast(const v1::CmLeaveRequest& request, v1::CmEventsTaken& response) {
    VRNIC_ASSIGN_OR_RETURN(CmChannel * channel, Channel(request.channel()));
    VRNIC_ASSIGN_OR_RETURN(const uint32_t taken, cm().Leave(*channel, request.membership()));
    response.set_count(taken);
    return absl::OkStatus();
  }

 private:
  // From its first use to the end of the call, the host is held.
  RdmaCm& cm() {
    if (!hold_) hold_.emplace(host_);
    return **hold_;
  }

  absl::StatusOr<CmChannel*> Channel(uint32_t number) {
    VRNIC_ASSIGN_OR_RETURN(CmChannel * channel, client_.cm_channels().Find(number));
    return used_.emplace_back(channel);
  }

  absl::StatusOr<CmId*> Id(const v1::CmIdRef& reference) {
    VRNIC_ASSIGN_OR_RETURN(const CmChannel* channel, Channel(reference.channel()));
    return cm().Find(*channel, reference.id());
  }

  Client& client_;
  CmHost& host_;
  std::optional<CmHost::Hold> hold_;
  std::vector<CmChannel*> used_;
};

class CmService final : public v1::ConnectionManager::Service {
 public:
  CmService(ClientCalls& calls, CmHost& host) : calls_(calls) {
#define VRNIC_ADD_CM_CALL(Name, Request, Response)                         \
  calls.Add(v1::CmMethods::k##Name, "Cm." #Name,                           \
            [&host](Client& client, const auto& request, auto& response) { \
              return CmCall(client, host).Name(request, response);         \
            });
    VRNIC_FOR_EACH_CM_CALL(VRNIC_ADD_CM_CALL)
#undef VRNIC_ADD_CM_CALL
  }

#define VRNIC_SERVE_CM_CALL(Name, Request, Response)                                               \
  grpc::Status Name(grpc::ServerContext* call, const v1::Request* request, v1::Response* response) \
      override {                                                                                   \
    return ServeClient(calls_, *call, v1::CmMethods::k##Name.path, *request, *response);           \
  }
  VRNIC_FOR_EACH_CM_CALL(VRNIC_SERVE_CM_CALL)
#undef VRNIC_SERVE_CM_CALL

 private:
  ClientCalls& calls_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCmService(ClientCalls& calls, CmHost& host) {
  return std::make_unique<CmService>(calls, host);
}

}  // namespace vrnic::daemon
