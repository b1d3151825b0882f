// Queue pairs, their multicast groups, and address handles.
#include "daemon/control/cm_conversions.h"
#include "daemon/control/ethernet_conversions.h"
#include "daemon/control/verbs.h"
#include "daemon/verbs/queue_pair.h"
#include "proto/rpc/enums.h"

namespace vrnic::daemon::verbs {

absl::Status CreateAh(Client& client, const v1::CreateAhRequest& request,
                      v1::CreateAhResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const AddressVector address, FromMessage(request.address()));
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<ProtectionDomain>(client, request.context(), request.pd()));
  VRNIC_ASSIGN_OR_RETURN(const ResolvedAddress resolved, domain.context->device().Resolve(address));
  VRNIC_ASSIGN_OR_RETURN(
      const AddressHandle* ah,
      domain.context->Make<AddressHandle>(
          domain.object, AddressHandle::Target{address, resolved.mac, resolved.path.type}));
  response.set_handle(ah->handle());
  response.set_mac(resolved.mac.data(), resolved.mac.size());
  return absl::OkStatus();
}

absl::Status ResolveAddress(Client& client, const v1::ResolveAddressRequest& request,
                            v1::ResolveAddressResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const AddressVector address, FromMessage(request.address()));
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_RETURN_IF_ERROR(context->Require(&Features::ud, "address handles"));
  VRNIC_ASSIGN_OR_RETURN(const ResolvedAddress resolved, context->device().Resolve(address));
  response.set_mac(resolved.mac.data(), resolved.mac.size());
  return absl::OkStatus();
}

absl::Status QueryAh(Client& client, const v1::ObjectRef& request, v1::QueryAhResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto ah,
                         Hold<AddressHandle>(client, request.context(), request.handle()));
  const AddressHandle::Target& target = ah->target();
  *response.mutable_address() = ToMessage(target.address);
  response.set_mac(target.mac.data(), target.mac.size());
  if (target.type == GidType::kRoceV2) {
    response.set_udp_source_port(UdpPortOfFlow(target.address.flow_label));
  }
  return absl::OkStatus();
}

absl::Status DestroyAh(Client& client, const v1::ObjectRef& request, v1::Done& /*response*/) {
  return Destroy<AddressHandle>(client, request).status();
}

absl::Status CreateQp(Client& client, const v1::CreateQpRequest& request,
                      v1::CreateQpResponse& response) {
  const std::optional<QpType> type = v1::FromProto(request.type());
  if (!type) return Error(EINVAL, "that is not a type of QP");
  QueuePair::Spec spec{.type = *type,
                       .capacity = FromMessage(request.capacity()),
                       .signal_all = request.signal_all(),
                       .cookie = request.cookie(),
                       .user_index = request.user_index(),
                       .block_own_multicast = request.block_own_multicast(),
                       .congestion = v1::FromProto(request.congestion()),
                       .switches = {request.no_bind(), request.no_fast_registration()},
                       .dc_key = request.dc_key()};
  spec.offloads = {request.wqe_signatures(), request.scatter_receives(),
                   request.scatter_responses(), request.managed_sends(),
                   request.managed_receives()};
  if (!v1::Congestion_IsValid(request.congestion())) {
    return Error(EINVAL, "that is not a congestion algorithm");
  }
  if (request.has_send_ring()) {
    VRNIC_ASSIGN_OR_RETURN(spec.send_ring, FromMessage(request.send_ring(), *client.memory()));
  }
  if (request.has_receive_ring()) {
    VRNIC_ASSIGN_OR_RETURN(spec.receive_ring,
                           FromMessage(request.receive_ring(), *client.memory()));
  }
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_ASSIGN_OR_RETURN(spec.domain, context->Find<ProtectionDomain>(request.pd()));
  VRNIC_ASSIGN_OR_RETURN(spec.ethernet, FromMessage(request.ethernet(), context.context));
  if (spec.type != QpType::kWorkQueue && spec.ethernet.rss == nullptr) {
    VRNIC_ASSIGN_OR_RETURN(spec.send_cq, context->Find<CompletionQueue>(request.send_cq()));
  }
  if (spec.type != QpType::kXrcSend && spec.ethernet.rss == nullptr) {
    VRNIC_ASSIGN_OR_RETURN(spec.receive_cq, context->Find<CompletionQueue>(request.receive_cq()));
  }
  if (request.has_srq()) {
    VRNIC_ASSIGN_OR_RETURN(spec.srq, context->Find<SharedReceiveQueue>(request.srq()));
  }
  VRNIC_ASSIGN_OR_RETURN(const QueuePair* qp, QueuePair::Create(context.context, std::move(spec)));
  client.SetSubject(Subject::Of(*qp));
  if (context.auditor != nullptr) context.auditor->OnCreated(*qp, FromMessage(request.capacity()));
  response.set_handle(qp->handle());
  response.set_number(static_cast<uint32_t>(qp->number()));
  return absl::OkStatus();
}

absl::Status ModifyQp(Client& client, const v1::ModifyQpRequest& request, v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(const QpChange change, FromMessage(request.attributes()));
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         Hold<QueuePair>(client, request.context(), request.handle()));
  VRNIC_RETURN_IF_ERROR(qp->Modify(change));
  if (qp.context.auditor != nullptr) qp.context.auditor->OnModified(qp.object);
  return absl::OkStatus();
}

absl::Status QueryQp(Client& client, const v1::ObjectRef& request, v1::QueryQpResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         Hold<QueuePair>(client, request.context(), request.handle()));
  const QpAttributes& attributes = qp->attributes();
  v1::QpAttributes& out = *response.mutable_attributes();
  out.set_state(v1::ToProto(qp->state()));
  out.set_current_state(out.state());
  *out.mutable_access() = v1::ToProto(attributes.access);
  out.set_pkey_index(attributes.pkey_index);
  out.set_port(attributes.port);
  out.set_qkey(attributes.qkey);
  *out.mutable_address() = ToMessage(attributes.address);
  out.set_path_mtu(attributes.path_mtu);
  out.set_timeout(attributes.timeout);
  out.set_retry_count(attributes.retry_count);
  out.set_rnr_retry(attributes.rnr_retry);
  out.set_receive_psn(qp->transport().next_receive_psn().raw());
  out.set_initiator_depth(attributes.initiator_depth);
  out.set_min_rnr_timer(attributes.min_rnr_timer);
  out.set_send_psn(qp->transport().next_send_psn().raw());
  out.set_responder_resources(attributes.responder_resources);
  out.set_migration_state(static_cast<v1::MigrationState>(v1::MIGRATION_STATE_MIGRATED +
                                                          static_cast<int>(attributes.migration)));
  if (attributes.alternate) {
    v1::AlternatePath& alternate = *out.mutable_alternate_path();
    *alternate.mutable_address() = ToMessage(attributes.alternate->address);
    alternate.set_pkey_index(attributes.alternate->pkey_index);
    alternate.set_timeout(attributes.alternate->timeout);
  }
  *out.mutable_capacity() = ToMessage(qp->capacity());
  out.set_destination_qp(static_cast<uint32_t>(attributes.destination_qp));
  response.set_type(v1::ToProto(qp->type()));
  response.set_number(static_cast<uint32_t>(qp->number()));
  response.set_send_position(qp->meter().retired());
  response.set_draining(qp->draining());
  response.set_signal_all(qp->signal_all());
  response.set_congestion(v1::ToProto(qp->congestion()));
  response.set_paused(qp->paused());
  if (const IwarpStatus* iwarp = qp->transport().iwarp_status()) {
    *response.mutable_iwarp() = ToMessage(*iwarp);
  }
  return absl::OkStatus();
}

absl::Status SetQpPaused(Client& client, const v1::SetPausedRequest& request,
                         v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         Hold<QueuePair>(client, request.context(), request.handle()));
  qp->SetPaused(request.paused());
  return absl::OkStatus();
}

absl::Status SetCqPaused(Client& client, const v1::SetPausedRequest& request,
                         v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(const auto cq,
                         Hold<CompletionQueue>(client, request.context(), request.handle()));
  cq.context->device().SetPaused(cq.object, request.paused());
  return absl::OkStatus();
}

absl::Status DestroyQp(Client& client, const v1::ObjectRef& request, v1::EventsRead& response) {
  return Destroy<QueuePair>(client, request, response);
}

absl::Status AttachMulticast(Client& client, const v1::MulticastRequest& request,
                             v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(const Gid group, ParseGid(request.gid()));
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         Hold<QueuePair>(client, request.context(), request.handle()));
  return qp->device().AttachMulticast(qp.object, group);
}

absl::Status DetachMulticast(Client& client, const v1::MulticastRequest& request,
                             v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(const Gid group, ParseGid(request.gid()));
  VRNIC_ASSIGN_OR_RETURN(const auto qp, Hold<QueuePair>(client, request.context(), request.handle(),
                                                        Client::Purpose::kFree));
  return qp->device().DetachMulticast(qp.object, group);
}

}  // namespace vrnic::daemon::verbs
