// Commands about XRC domains and their receive QPs.
#include <fcntl.h>
#include <infiniband/verbs.h>

#include "clients/agent/commands.h"

namespace vrnic::agent {
namespace {

// Such a QP has no rings, whatever its provider has set aside for it.
absl::Status AnswerXrcQp(Command& command, const v1::CreateQpResponse& qp, uint64_t object) {
  command.Concerns(abi::ObjectId::kQp, qp.handle());
  command.answer().queue = {object};
  return command.Respond(ib_uverbs_ex_create_qp_resp{
      .base = {qp.handle(), qp.number()},
      .response_length = command.ResponseLength<ib_uverbs_ex_create_qp_resp>()});
}

}  // namespace

absl::Status OpenXrcDomain(Command& command) {
  const auto given = command.Request<ib_uverbs_open_xrcd>();
  auto request = command.About<v1::OpenXrcDomainRequest>();
  if (const auto fd = static_cast<int32_t>(given.fd); fd != -1) {
    if (fd < 0) return Error(EBADF, "%d is no descriptor", fd);
    if (!command.prepared()) {
      command.answer().prepare = 1;
      command.answer().lend_fd = fd;
      return absl::OkStatus();
    }
    request.set_file(command.exchange().call().lent_file);
  }
  request.set_create((given.oflags & O_CREAT) != 0);
  request.set_exclusive((given.oflags & O_EXCL) != 0);
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         command.exchange().Change(Verbs::kOpenXrcDomain, request));
  return command.Respond(ib_uverbs_open_xrcd_resp{.xrcd_handle = domain.handle()});
}

absl::Status CloseXrcDomain(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_close_xrcd>().xrcd_handle;
  return command.exchange().Change(Verbs::kCloseXrcDomain, command.About(handle)).status();
}

absl::Status CreateXrcQp(Command& command, uint32_t domain, uint64_t object) {
  auto request = command.About<v1::CreateXrcQpRequest>();
  request.set_xrc_domain(domain);
  request.set_cookie(object);
  VRNIC_ASSIGN_OR_RETURN(const auto qp, command.exchange().Change(Verbs::kCreateXrcQp, request));
  return AnswerXrcQp(command, qp, object);
}

absl::Status OpenQp(Command& command) {
  const auto given = command.Request<ib_uverbs_open_qp>();
  if (given.qp_type != IBV_QPT_XRC_RECV) return Error(EINVAL, "only an XRC receive QP is shared");
  auto request = command.About<v1::OpenXrcQpRequest>();
  request.set_xrc_domain(given.pd_handle);
  request.set_number(given.qpn);
  request.set_cookie(given.user_handle);
  VRNIC_ASSIGN_OR_RETURN(const auto qp, command.exchange().Change(Verbs::kOpenXrcQp, request));
  return AnswerXrcQp(command, qp, given.user_handle);
}

}  // namespace vrnic::agent
