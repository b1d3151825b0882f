// A convoy is a run of small WRITEs between two RC QPs of one shard. The first goes the whole way,
// and its arrival shows that the link, the port and the QP let this connection's requests in. That
// cannot change within a turn, so the others need only their keys and lengths checked.
//
// A convoy never fails. It leaves any request that is out of the ordinary to go the whole way.
#include "daemon/memory/store.h"
#include "daemon/transport/requester.h"
#include "daemon/transport/responder.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {
namespace {

// Empty unless the request has one buffer, which is inline or mapped, and which it may read.
std::span<const std::byte> PayloadAtHand(const QueuePair& qp, const WorkRequest& request) {
  if (request.sges.entries().size() != 1 || request.calc != Calc::kNone || request.loopback) {
    return {};
  }
  const Sge& sge = request.sges.entries().front();
  if (request.sges.has_inline()) return {&request.descriptor[sge.address], sge.length};
  const Grant* grant = qp.device().keys().FindByIndex(sge.key);
  if (KeyTable::CheckLocal(grant, sge.key, sge.address, sge.length, Access::kNone, qp.domain()) !=
      Fault::kNone) {
    return {};
  }
  const std::byte* bytes = grant->MappedWhole(sge);
  return {bytes, bytes != nullptr ? sge.length : 0};
}

}  // namespace

bool Requester::MayLeadConvoy(const Flight& flight) const {
  return flight.is_small_write() && sends_.HasSeenMore() && qp_.type() == QpType::kRc &&
         next_ == sent_ && cursor_ + 1 == flights_.end_index();
}

bool Requester::LeadConvoy(Flight& leader, Instant now, Turn& turn) {
  Responder* peer = turn.link().ResponderAtHand(qp_.path(), qp_.attributes().destination_qp);
  const bool awaited = peer != nullptr && peer->expected() == Psn(next_);
  if (!Transmit(leader, now, turn)) return false;
  if (!awaited || peer->expected() != Psn(next_) || sends_.request().loopback) return true;

  const uint64_t most = std::min<uint64_t>(turn.RoomForBurstsOf(qp_.attributes().path_mtu),
                                           window_.packets() - (next_ - unacknowledged_));
  uint32_t writes = 0;
  uint32_t bytes = 0;
  uint32_t registered_bytes = 0;
  for (; writes < most && Start() && flights_.back().is_small_write(); ++writes) {
    const WorkRequest& request = sends_.request();
    const std::span<const std::byte> payload = PayloadAtHand(qp_, request);
    if (payload.empty() || !peer->Place(request.remote_address, request.remote_key, payload)) break;
    bytes += payload.size();
    registered_bytes += request.sges.has_inline() ? 0 : payload.size();
  }
  peer->EndConvoy(writes, bytes);
  qp_.device().counters().mapped_bytes.Add(registered_bytes);
  turn.NoteSent(qp_.path(), /*bursts=*/writes, /*packets=*/writes, bytes);
  sent_ = next_ += writes;
  cursor_ += writes;
  return true;
}

bool Responder::Place(uint64_t address, Key key, std::span<const std::byte> payload) const {
  if (payload.size() > qp_.attributes().path_mtu) return false;
  const Sge target{address, static_cast<uint32_t>(payload.size()), key};
  const Grant* grant = qp_.device().keys().FindByIndex(key);
  if (KeyTable::CheckRemote(grant, target, Access::kRemoteWrite, qp_.domain(), qp_.number()) !=
      Fault::kNone) {
    return false;
  }
  std::byte* place = grant->MappedWhole(target);
  if (place != nullptr) StoreInOrder(place, payload);
  return place != nullptr;
}

void Responder::EndConvoy(uint32_t writes, uint32_t bytes) {
  expected_ = expected_ + writes;
  owed_ = {Syndrome::kAck, expected_ - 1};
  message_count_ += writes;
  qp_.device().counters().CountArrival(qp_.attributes().port, writes, bytes);
  qp_.device().counters().mapped_bytes.Add(bytes);
  qp_.meter().CountReceived(Opcode::kWrite, bytes, writes);
  qp_.context().rhythm().OnReceived();
}

}  // namespace vrnic::daemon
