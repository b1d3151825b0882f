#include "clients/cpp/connect.h"

#include <algorithm>

#include "proto/ipc/status.h"
#include "proto/vrnic/v1/enums.h"

namespace vrnic {
namespace {

// The three steps from Reset, with what every type of QP needs in each.
struct BringUp {
  BringUp(uint32_t port, uint32_t first_psn) {
    init.set_state(v1::QP_STATE_INIT);
    init.set_pkey_index(0);
    init.set_port(port);
    rtr.set_state(v1::QP_STATE_RTR);
    rts.set_state(v1::QP_STATE_RTS);
    rts.set_send_psn(first_psn);
  }

  absl::Status Apply(const QueuePair& qp) const {
    VRNIC_RETURN_IF_ERROR(qp.Modify(init));
    absl::Status status = qp.Modify(rtr);
    if (status.ok()) status = qp.Modify(rts);
    if (!status.ok()) qp.MoveTo(QpState::kReset).IgnoreError();
    return status;
  }

  v1::QpAttributes init;
  v1::QpAttributes rtr;
  v1::QpAttributes rts;
};

}  // namespace

absl::StatusOr<Endpoint> EndpointOf(const QueuePair& qp, const ConnectOptions& options) {
  VRNIC_ASSIGN_OR_RETURN(const v1::Gid gid, qp.context().QueryGid(options.port, options.gid_index));
  VRNIC_ASSIGN_OR_RETURN(const v1::Port port, qp.context().QueryPort(options.port));
  return Endpoint{BytesOf(gid), qp.number(), options.first_psn, static_cast<uint16_t>(port.lid())};
}

absl::Status Connect(const QueuePair& qp, const Endpoint& peer, const ConnectOptions& options) {
  BringUp steps(options.port, options.first_psn);
  *steps.init.mutable_access() = v1::ToProto(options.access);
  *steps.rtr.mutable_address() = ToAddressVector({.destination = peer.gid,
                                                  .port = options.port,
                                                  .source_gid_index = options.gid_index,
                                                  .lid = peer.lid});
  steps.rtr.set_path_mtu(options.mtu);
  steps.rtr.set_destination_qp(peer.qp_number);
  steps.rtr.set_receive_psn(peer.first_psn);
  if (qp.type() == QpType::kRc) {
    const v1::Limits limits = qp.context().device().limits();
    steps.rtr.set_responder_resources(std::min(options.read_depth, limits.max_qp_rd_atom()));
    steps.rtr.set_min_rnr_timer(options.min_rnr_timer);
    steps.rts.set_initiator_depth(std::min(options.read_depth, limits.max_qp_init_rd_atom()));
    steps.rts.set_timeout(options.timeout);
    steps.rts.set_retry_count(options.retry_count);
    steps.rts.set_rnr_retry(options.rnr_retry);
  }
  return steps.Apply(qp);
}

absl::Status Connect(const QueuePair& a, const QueuePair& b, const ConnectOptions& options) {
  VRNIC_ASSIGN_OR_RETURN(const Endpoint of_a, EndpointOf(a, options));
  VRNIC_ASSIGN_OR_RETURN(const Endpoint of_b, EndpointOf(b, options));
  VRNIC_RETURN_IF_ERROR(Connect(a, of_b, options));
  return Connect(b, of_a, options);
}

absl::Status ActivateDatagrams(const QueuePair& qp, uint32_t qkey, uint32_t port) {
  BringUp steps(port, /*first_psn=*/0);
  steps.init.set_qkey(qkey);
  return steps.Apply(qp);
}

}  // namespace vrnic
