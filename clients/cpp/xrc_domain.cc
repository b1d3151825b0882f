#include "clients/cpp/xrc_domain.h"

#include "clients/cpp/session.h"

namespace vrnic {

absl::StatusOr<XrcDomain> XrcDomain::Open(const Context& context, const XrcDomainOptions& options) {
  v1::OpenXrcDomainRequest request;
  if (options.file != -1) {
    VRNIC_ASSIGN_OR_RETURN(const uint32_t ticket,
                           context.open_->session->attachment().LendFile(options.file));
    request.set_file(ticket);
  }
  request.set_create(options.create);
  request.set_exclusive(options.exclusive);
  VRNIC_ASSIGN_OR_RETURN(const auto made,
                         context.open_->Call(&internal::Verbs::OpenXrcDomain, request));
  XrcDomain domain;
  domain.handle_ = internal::Adopt(context.open_, made.handle(), &internal::Verbs::CloseXrcDomain);
  domain.number_ = made.number();
  return domain;
}

}  // namespace vrnic
