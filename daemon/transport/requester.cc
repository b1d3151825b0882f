#include "daemon/transport/requester.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/memory_window.h"

namespace vrnic::daemon {
namespace {

// How far a QP may run ahead of its acknowledgements.
constexpr size_t kWindowRequests = 512;
constexpr uint64_t kWindowBytes = 4 * kMaxBurstBytes;

// A work request's Q_Key with this bit stands for the QP's own.
constexpr uint32_t kOwnQkey = 0x8000'0000;

}  // namespace

Requester::Requester(QueuePair& qp, CopyQueue& copies, CopyWaiter& waiter)
    : qp_(qp),
      counters_(qp.device().counters()),
      source_(copies, waiter, counters_),
      sink_(copies, waiter, counters_) {}

void Requester::Begin(Psn first) { unacknowledged_ = next_ = sent_ = assigned_ = first.raw(); }

void Requester::Reset() {
  flights_.Clear();
  sink_.Cancel();
  Begin(Psn());
  Seek(0);
  position_ = fetching_ = retries_ = rnr_retries_ = 0;
  ring_broken_ = waiting_for_receiver_ = retrying_ = false;
  deadline_ = kNever;
  sending_.position.reset();
  answered_.reset();
}

void Requester::Advance(Instant now, Turn& turn) {
  if (now >= deadline_) OnDeadline();
  while (turn.open() && !waiting_for_receiver_ && Step(now, turn)) {
  }
  Retire();
}

bool Requester::Step(Instant now, Turn& turn) {
  if (qp_.state() != QpState::kRts && qp_.state() != QpState::kSqd) return false;
  if (cursor_ == flights_.end_index() && !Start()) return false;
  Flight& flight = flights_[cursor_];
  if (flight.fault != Fault::kNone) return false;
  if (flight.packets != 0) return Transmit(flight, now, turn);
  turn.Spend();
  ++cursor_;
  return true;
}

bool Requester::Start() {
  SendRing* ring = qp_.send_ring();
  if (qp_.state() != QpState::kRts || ring == nullptr || flights_.size() >= kWindowRequests) {
    return false;
  }
  const uint32_t posted = ring->Posted(position_);
  if (posted == 0) return false;
  if (posted > ring->size()) {
    ring_broken_ = true;
    qp_.Abort(Fault::kCorruptRing);
    return false;
  }

  WorkRequest& request = sending_.request;
  Fault fault = Fault::kNone;
  if (sending_.position != position_) {
    fault = ring->Decode(position_, posted, request);
    if (fault == Fault::kNone) fault = CheckRequest(qp_, request);
    sending_.position = fault == Fault::kNone ? std::optional(position_) : std::nullopt;
  }
  const OpcodeRule* rule = FindRule(request.opcode);
  Flight flight{.tag = request.tag,
                .first_packet = assigned_,
                .rule = rule != nullptr ? rule : FindRule(Opcode::kNop),
                .position = position_,
                .slots = static_cast<uint16_t>(request.slots)};
  if (fault == Fault::kNone) {
    // The card takes a depth of 0 as 1.
    const uint32_t depth = std::max(qp_.attributes().initiator_depth, 1U);
    if ((request.fence && fetching_ != 0) || (rule->fetches() && fetching_ >= depth)) return false;
    flight.signalled = request.signalled || qp_.signal_all();
    fault = Perform(request);
  }
  if (fault == Fault::kNone && rule->operation) {
    flight.length = static_cast<uint32_t>(request.sges.total());
    flight.packets = PacketsFor(flight.length, qp_.attributes().path_mtu);
  }
  flight.fault = fault;
  flights_.Push(flight);
  ring_broken_ = flight.slots == 0;
  position_ += flight.slots;
  assigned_ = flight.end();
  fetching_ += flight.rule->fetches() ? 1 : 0;
  ++qp_.context().requests_in_a_row();
  return true;
}

// Carries out a local operation. For any other it checks every key, so that a bad one moves no
// byte.
Fault Requester::Perform(const WorkRequest& request) const {
  switch (request.opcode) {
    case Opcode::kNop:
      return Fault::kNone;
    case Opcode::kBindWindow:
      return MemoryWindow::Bind(qp_, request.binding);
    case Opcode::kLocalInvalidate:
      return MemoryWindow::Invalidate(qp_, request.invalidate) ? Fault::kNone
                                                               : Fault::kLocalInvalidate;
    default:
      break;
  }
  const bool fetches = FindRule(request.opcode)->fetches();
  // Transmit checks all that it can send at once before it sends any of it.
  if (!fetches && request.sges.total() <= BufferPool::kBufferBytes) return Fault::kNone;
  SliceList slices;
  return Translate(request, 0, request.sges.total(), fetches ? Access::kLocalWrite : Access::kNone,
                   slices);
}

bool Requester::Transmit(Flight& flight, Instant now, Turn& turn) {
  const uint32_t mtu = qp_.attributes().path_mtu;
  const bool reliable = qp_.type() == QpType::kRc;
  if ((next_ - unacknowledged_) * mtu >= kWindowBytes) return false;
  flight.fault = Load(flight, sending_);
  if (flight.fault != Fault::kNone) return false;

  const WorkRequest& request = sending_.request;
  const auto skipped = static_cast<uint32_t>(next_ - flight.first_packet);
  Burst burst = Describe(flight, skipped);
  std::optional<Path> datagram_path;
  if (qp_.type() == QpType::kUd) {
    datagram_path = qp_.device().port(qp_.attributes().port).PathTo(request.address);
    if (!datagram_path) {
      flight.fault = Fault::kBadAddress;
      return false;
    }
    burst.destination_qp = request.remote_qp;
    burst.source_qp = qp_.number();
    burst.qkey = (request.qkey & kOwnQkey) != 0 ? qp_.attributes().qkey : request.qkey;
  }

  // A READ is one packet, but takes a number for each packet of its response.
  uint32_t numbers = flight.packets - skipped;
  if (!flight.rule->fetches()) {
    const uint32_t offset = skipped * mtu;
    const uint32_t most = reliable ? kMaxBurstBytes : BufferPool::kBufferBytes;
    SliceList slices;
    flight.fault =
        Translate(request, offset, std::min(flight.length - offset, most), Access::kNone, slices);
    if (flight.fault != Fault::kNone) return false;
    const Dma::Outcome outcome = source_.Read(slices, mtu, burst.payload);
    if (outcome == Dma::Outcome::kFailed) flight.fault = Fault::kLocalMemoryGone;
    if (outcome != Dma::Outcome::kDone) return false;
    // An unreliable send completes at once, and its buffer is then the program's again.
    if (!reliable) burst.payload.region = nullptr;
    numbers = burst.packets = PacketsFor(burst.bytes(), mtu);
    burst.first = skipped == 0;
    burst.last = offset + burst.bytes() == flight.length;
  }

  const bool sent = turn.Send(datagram_path ? *datagram_path : qp_.path(), burst);
  source_.Release();
  if (!sent) return false;
  if (next_ < sent_) counters_.retransmissions.Add(burst.packets);
  next_ += numbers;
  sent_ = std::max(sent_, next_);
  if (next_ == flight.end()) ++cursor_;
  if (!reliable) {
    unacknowledged_ = next_;
  } else if (deadline_ == kNever) {
    StartAckTimer(now);
  }
  return true;
}

Burst Requester::Describe(const Flight& flight, uint32_t skipped) const {
  const WorkRequest& request = sending_.request;
  const QpAttributes& attributes = qp_.attributes();
  Burst burst{.service = qp_.type(),
              .operation = *flight.rule->operation,
              .destination_qp = attributes.destination_qp,
              .psn = Psn(next_),
              .mtu = attributes.path_mtu,
              .solicited = request.solicited,
              .trailer = flight.rule->trailer,
              .immediate = request.immediate,
              .invalidate = request.invalidate};
  if (burst.operation == Operation::kSend) return burst;
  // A READ that is retried asks only for what is still missing.
  const uint32_t done = burst.operation == Operation::kRead ? skipped * attributes.path_mtu : 0;
  burst.remote_key = request.remote_key;
  burst.remote_address = request.remote_address + done;
  burst.remote_length = flight.length - done;
  if (burst.operation == Operation::kAtomic) {
    burst.atomic = {request.opcode == Opcode::kFetchAdd ? AtomicOperation::Kind::kFetchAdd
                                                        : AtomicOperation::Kind::kCompareSwap,
                    request.swap_or_add, request.compare};
  }
  return burst;
}

// The client may have written over the descriptor since it started, so it is checked afresh.
Fault Requester::Load(const Flight& flight, Decoded& decoded) const {
  if (decoded.position == flight.position) return Fault::kNone;
  decoded.position.reset();
  WorkRequest& request = decoded.request;
  if (qp_.send_ring()->Decode(flight.position, flight.slots, request) != Fault::kNone ||
      CheckRequest(qp_, request) != Fault::kNone || request.opcode != flight.rule->opcode ||
      request.sges.total() != flight.length) {
    return Fault::kMalformedDescriptor;
  }
  decoded.position = flight.position;
  return Fault::kNone;
}

Fault Requester::Translate(const WorkRequest& request, uint64_t offset, uint64_t length,
                           Access access, SliceList& slices) const {
  return qp_.device().keys().TranslateLocal(request.sges, request.descriptor.data(), offset, length,
                                            access, qp_.domain(), slices);
}

void Requester::Retire() {
  while (!flights_.empty() && (qp_.state() == QpState::kRts || qp_.state() == QpState::kSqd)) {
    const Flight& oldest = flights_.front();
    if (oldest.fault == Fault::kNone && oldest.end() > unacknowledged_) return;
    const Flight flight = flights_.Pop();
    cursor_ = std::max(cursor_, flights_.begin_index());
    fetching_ -= flight.rule->fetches() ? 1 : 0;
    if (flight.fault != Fault::kNone) {
      qp_.FailSendQueue(flight.fault);
      Complete(flight, RuleFor(flight.fault).status);
      return;
    }
    if (flight.packets != 0) counters_.sent_messages.Add();
    if (flight.signalled) Complete(flight, Status::kSuccess);
  }
}

void Requester::Complete(const Flight& flight, Status status) {
  qp_.Complete({.tag = flight.tag,
                .position = flight.position,
                .opcode = flight.rule->opcode,
                .status = status,
                .length = flight.length});
}

void Requester::Flush() {
  while (!flights_.empty()) Complete(flights_.Pop(), Status::kFlushed);
  // A UC or UD QP may come back from SQ error, and goes on from the last packet that it sent.
  unacknowledged_ = assigned_ = sent_;
  Seek(sent_);
  sink_.Cancel();
  fetching_ = 0;
  deadline_ = kNever;
  sending_.position.reset();

  SendRing* ring = qp_.send_ring();
  if (ring == nullptr || ring_broken_) return;
  ring->Refresh();
  WorkRequest& request = sending_.request;
  for (uint32_t posted = ring->Posted(position_); posted != 0; posted -= request.slots) {
    ring_broken_ = posted > ring->size();
    if (ring_broken_) return;
    ring->Decode(position_, posted, request);
    ring_broken_ = request.slots == 0;
    if (ring_broken_) return;
    qp_.Complete({.tag = request.tag,
                  .position = position_,
                  .opcode = request.opcode,
                  .status = Status::kFlushed});
    position_ += request.slots;
  }
}

}  // namespace vrnic::daemon
