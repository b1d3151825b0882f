#include "clients/cpp/connect.h"

#include <algorithm>

#include "clients/cpp/cm_id.h"
#include "proto/ipc/status.h"
#include "proto/rpc/enums.h"

namespace vrnic {
namespace {

// The three steps from Reset, with what every type of QP needs in each.
struct BringUp {
  BringUp(uint32_t port, uint32_t pkey_index, uint32_t first_psn) {
    init.set_state(v1::QP_STATE_INIT);
    init.set_pkey_index(pkey_index);
    init.set_port(port);
    rtr.set_state(v1::QP_STATE_RTR);
    rts.set_state(v1::QP_STATE_RTS);
    rts.set_send_psn(first_psn);
  }

  void SetRetries(const QueuePair& qp, const ConnectOptions& options) {
    const uint32_t most = qp.context().device().limits().max_qp_init_rd_atom();
    rts.set_initiator_depth(std::min(options.read_depth, most));
    rts.set_timeout(options.timeout);
    rts.set_retry_count(options.retry_count);
    rts.set_rnr_retry(options.rnr_retry);
  }

  absl::Status Apply(const QueuePair& qp) const {
    VRNIC_RETURN_IF_ERROR(qp.Modify(init));
    absl::Status status = qp.Modify(rtr);
    if (status.ok() && qp.type() != QpType::kDct) status = qp.Modify(rts);
    if (!status.ok()) qp.MoveTo(QpState::kReset).IgnoreError();
    return status;
  }

  v1::QpAttributes init;
  v1::QpAttributes rtr;
  v1::QpAttributes rts;
};

// Where the link-local address has two entries, the first is for RoCE v1.
uint8_t GidIndexFor(const QueuePair& qp, const ConnectOptions& options) {
  const Context context = qp.context();
  const auto& gids = context.device().ports(0).gids();
  const bool twice = !gids.empty() && gids[0].type() == v1::GID_TYPE_ROCE_V1;
  return options.gid_index.value_or(twice ? 1 : 0);
}

v1::AddressVector AddressOf(const QueuePair& qp, const Endpoint& peer,
                            const ConnectOptions& options) {
  return ToAddressVector({.destination = peer.gid,
                          .port = options.port,
                          .source_gid_index = GidIndexFor(qp, options),
                          .service_level = options.service_level,
                          .lid = peer.lid});
}

}  // namespace

absl::StatusOr<Endpoint> EndpointOf(const QueuePair& qp, const ConnectOptions& options) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Gid gid,
                         qp.context().QueryGid(options.port, GidIndexFor(qp, options)));
  VRNIC_ASSIGN_OR_RETURN(const v1::Port port, qp.context().QueryPort(options.port));
  return Endpoint{BytesOf(gid), qp.number(), options.first_psn, static_cast<uint16_t>(port.lid())};
}

absl::Status Connect(const QueuePair& qp, const Endpoint& peer, const ConnectOptions& options) {
  if (qp.context().device().protocol() == v1::PROTOCOL_IWARP) {
    return Error(EOPNOTSUPP, "an iWARP QP is connected with Dial or Listener::Accept");
  }
  BringUp steps(options.port, options.pkey_index, options.first_psn);
  *steps.init.mutable_access() = v1::ToProto(options.access);
  *steps.rtr.mutable_address() = AddressOf(qp, peer, options);
  steps.rtr.set_path_mtu(options.mtu);
  steps.rtr.set_destination_qp(peer.qp_number);
  steps.rtr.set_receive_psn(peer.first_psn);
  if (IsReliable(qp.type())) {
    const v1::Limits limits = qp.context().device().limits();
    steps.rtr.set_responder_resources(std::min(options.read_depth, limits.max_qp_rd_atom()));
    steps.rtr.set_min_rnr_timer(options.min_rnr_timer);
    steps.SetRetries(qp, options);
  }
  return steps.Apply(qp);
}

absl::Status Connect(const QueuePair& a, const QueuePair& b, const ConnectOptions& options) {
  if (a.context().device().protocol() == v1::PROTOCOL_IWARP) {
    return internal::ConnectOnIwarp(a, b, options);
  }
  VRNIC_ASSIGN_OR_RETURN(const Endpoint of_a, EndpointOf(a, options));
  VRNIC_ASSIGN_OR_RETURN(const Endpoint of_b, EndpointOf(b, options));
  VRNIC_RETURN_IF_ERROR(Connect(a, of_b, options));
  return Connect(b, of_a, options);
}

absl::Status ArmAlternatePath(const QueuePair& qp, const Endpoint& peer,
                              const ConnectOptions& options) {
  v1::QpAttributes attributes;
  v1::AlternatePath& path = *attributes.mutable_alternate_path();
  *path.mutable_address() = AddressOf(qp, peer, options);
  path.set_pkey_index(options.pkey_index);
  path.set_timeout(options.timeout);
  attributes.set_migration_state(v1::MIGRATION_STATE_REARM);
  return qp.Modify(attributes);
}

absl::Status ActivateDc(const QueuePair& qp, const ConnectOptions& options) {
  BringUp steps(options.port, options.pkey_index, options.first_psn);
  steps.rtr.set_path_mtu(options.mtu);
  if (qp.type() == QpType::kDct) {
    *steps.init.mutable_access() = v1::ToProto(options.access);
    *steps.rtr.mutable_address() = AddressOf(qp, {}, options);
    steps.rtr.set_min_rnr_timer(options.min_rnr_timer);
  }
  steps.SetRetries(qp, options);
  return steps.Apply(qp);
}

absl::Status ActivateDatagrams(const QueuePair& qp, uint32_t qkey, uint32_t port,
                               uint32_t pkey_index) {
  BringUp steps(port, pkey_index, /*first_psn=*/0);
  steps.init.set_qkey(qkey);
  return steps.Apply(qp);
}

absl::Status ActivateEthernet(const QueuePair& qp, uint32_t port) {
  if (qp.type() == QpType::kWorkQueue) return qp.MoveTo(QpState::kRtr);
  VRNIC_ASSIGN_OR_RETURN(const QueuePair::Description now, qp.Query());
  // On some cards a QP with RSS starts there.
  if (now.state == QpState::kRtr) return qp.MoveTo(QpState::kRts);
  BringUp steps(port, 0, 0);
  steps.init.clear_pkey_index();
  steps.rts.clear_send_psn();
  return steps.Apply(qp);
}

}  // namespace vrnic
