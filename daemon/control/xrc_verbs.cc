// XRC domains, and the handles of their receive QPs.
#include "absl/cleanup/cleanup.h"
#include "daemon/control/verbs.h"

namespace vrnic::daemon::verbs {

absl::Status OpenXrcDomain(Client& client, const v1::OpenXrcDomainRequest& request,
                           v1::OpenXrcDomainResponse& response) {
  const absl::Cleanup prune = [&] { client.lent_files().Prune(); };
  XrcDomainHandle::Spec spec{.create = request.create(), .exclusive = request.exclusive()};
  if (request.has_file()) {
    VRNIC_ASSIGN_OR_RETURN(spec.file, client.lent_files().Take(request.file()));
  }
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_ASSIGN_OR_RETURN(const XrcDomainHandle* handle,
                         XrcDomainHandle::Open(context.context, spec));
  response.set_handle(handle->handle());
  response.set_number(handle->domain().number());
  return absl::OkStatus();
}

absl::Status CloseXrcDomain(Client& client, const v1::ObjectRef& request, v1::Done& /*response*/) {
  VRNIC_RETURN_IF_ERROR(Destroy<XrcDomainHandle>(client, request).status());
  client.lent_files().Prune();
  return absl::OkStatus();
}

absl::Status CreateXrcQp(Client& client, const v1::CreateXrcQpRequest& request,
                         v1::CreateQpResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<XrcDomainHandle>(client, request.context(), request.xrc_domain()));
  VRNIC_ASSIGN_OR_RETURN(const QpHandle* handle, QpHandle::Create(domain.object, request.cookie()));
  client.SetSubject(Subject::Of(*handle));
  response.set_handle(handle->handle());
  response.set_number(static_cast<uint32_t>(handle->qp().number()));
  return absl::OkStatus();
}

absl::Status OpenXrcQp(Client& client, const v1::OpenXrcQpRequest& request,
                       v1::CreateQpResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<XrcDomainHandle>(client, request.context(), request.xrc_domain()));
  VRNIC_ASSIGN_OR_RETURN(const QpHandle* handle,
                         QpHandle::Open(domain.object, Qpn{request.number()}, request.cookie()));
  client.SetSubject(Subject::Of(*handle));
  response.set_handle(handle->handle());
  response.set_number(request.number());
  return absl::OkStatus();
}

}  // namespace vrnic::daemon::verbs
