// A DC initiator's connections. It has one at a time, made by the first request to a target and
// ended once all has been acknowledged, so that a target keeps state only for those who are busy
// with it. A connection is known by the number of its first packet.
#include "daemon/transport/requester.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

bool Requester::Connect(Flight& flight, Turn& turn) {
  // A request that has begun, or is being retried, has its connection.
  if (flight.first_packet != sent_) return true;
  const WorkRequest& request = sends_.request();
  std::optional<Path> path = qp_.device().port(qp_.attributes().port).PathTo(request.address);
  if (!path) {
    flight.fault = Fault::kBadAddress;
    return false;
  }
  path->pkey = qp_.path().pkey;
  if (connection_ && connection_->path == *path && connection_->target == request.remote_qp &&
      connection_->key == request.dc_key) {
    return true;
  }
  if (unacknowledged_ != sent_ || !Disconnect(turn)) return false;
  connection_ = {*path, request.remote_qp, request.dc_key, sent_};
  return true;
}

bool Requester::Disconnect(Turn& turn) {
  if (!connection_) return true;
  Burst farewell{
      .service = QpType::kDci, .operation = Operation::kDisconnect, .source_qp = qp_.number()};
  connection_->Address(farewell);
  if (!turn.Send(connection_->path, farewell)) return false;
  connection_.reset();
  return true;
}

}  // namespace vrnic::daemon
