#include "clients/cpp/iwarp.h"

#include "clients/cpp/cm_id.h"

namespace vrnic {

absl::StatusOr<Listener> Listener::Create(const Context& context, const std::string& address,
                                          uint16_t port) {
  if (context.device().protocol() != v1::PROTOCOL_IWARP) {
    return Error(EOPNOTSUPP, "%s does not speak iWARP", context.device().name());
  }
  Listener listener;
  VRNIC_ASSIGN_OR_RETURN(listener.id_, internal::CmId::Create(context.open_->session));
  VRNIC_ASSIGN_OR_RETURN(listener.port_, listener.id_->Listen(address, port));
  return listener;
}

absl::StatusOr<std::string> Listener::Accept(const QueuePair& qp,
                                             const IwarpOptions& options) const {
  return id_->Accept(qp, options);
}

absl::StatusOr<std::string> Dial(const QueuePair& qp, const std::string& address, uint16_t port,
                                 const IwarpOptions& options) {
  VRNIC_ASSIGN_OR_RETURN(const auto id, internal::CmId::Dial(qp, address, port, options));
  return id->Complete(qp, options.timeout);
}

absl::Status internal::ConnectOnIwarp(const QueuePair& a, const QueuePair& b,
                                      const ConnectOptions& options) {
  VRNIC_ASSIGN_OR_RETURN(const std::string address, InnermostAddress(b.context(), options.port));
  VRNIC_ASSIGN_OR_RETURN(const Listener listener, Listener::Create(b.context(), address));
  const IwarpOptions both{options};
  VRNIC_ASSIGN_OR_RETURN(const auto id, CmId::Dial(a, address, listener.port(), both));
  // If the request has failed at once, this says why.
  if (const auto done = id->Complete(a, absl::ZeroDuration());
      ErrnoOf(done.status()) != ETIMEDOUT) {
    return done.status();
  }
  VRNIC_RETURN_IF_ERROR(listener.Accept(b, both).status());
  return id->Complete(a, both.timeout).status();
}

}  // namespace vrnic
