#include "daemon/lab/faulty_stream.h"

#include "daemon/transport/iwarp/endpoint.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostLineBytes = 4 << 20;

FaultOpcode ClassOfSegment(const Segment& segment) {
  switch (segment.opcode) {
    case RdmapOpcode::kWrite:
      return FaultOpcode::kWrite;
    case RdmapOpcode::kReadRequest:
      return FaultOpcode::kRead;
    case RdmapOpcode::kReadResponse:
      return FaultOpcode::kReadResponse;
    case RdmapOpcode::kAtomicRequest:
      return FaultOpcode::kAtomic;
    case RdmapOpcode::kAtomicResponse:
    case RdmapOpcode::kTerminate:
      return FaultOpcode::kAck;
    default:
      return FaultOpcode::kSend;
  }
}

}  // namespace

FaultyStream::FaultyStream(std::unique_ptr<Stream> carrier, bool peeked, QueuePair& qp,
                           const InjectedFaults& faults, LinkClocks& clocks)
    : carrier_(std::move(carrier)), qp_(qp), faults_(faults), clocks_(clocks), passing_(peeked) {}

// A socket that was closed in order still sends what it has.
FaultyStream::~FaultyStream() {
  while (closing_ && !outgoing_.copies.empty()) {
    Copy& copy = outgoing_.copies.front();
    copy.arrival.segment.payload.owner = &copy.bytes;
    if (copy.lost_since != kNever || !carrier_->Send(copy.arrival.segment)) return;
    Remove(outgoing_);
  }
  CloseIfDrained();
}

bool FaultyStream::HasRoom() {
  return outgoing_.copies.empty() ? carrier_->HasRoom() : outgoing_.bytes <= kMostLineBytes;
}

bool FaultyStream::Send(const Segment& segment) {
  const PacketFaults faults = FaultsOn(outgoing_, segment);
  if (faults.empty() && outgoing_.copies.empty()) return carrier_->Send(segment);
  if (outgoing_.bytes > kMostLineBytes) return false;
  Push(outgoing_, {segment}, faults);
  return true;
}

void FaultyStream::Flush() {
  while (const Arrival* due = Due(outgoing_)) {
    if (!carrier_->Send(due->segment)) break;
    Remove(outgoing_);
    qp_.transport().Wake();
  }
  CloseIfDrained();
  carrier_->Flush();
}

void FaultyStream::Close(const Segment* last) {
  closing_ = true;
  if (last != nullptr) last_ = CopyOf({*last});
  CloseIfDrained();
}

void FaultyStream::CloseIfDrained() {
  if (!outgoing_.copies.empty() || !std::exchange(closing_, false)) return;
  carrier_->Close(last_ ? &last_->arrival.segment : nullptr);
}

const Stream::Arrival* FaultyStream::Peek() {
  if (passing_) return carrier_->Peek();
  while (incoming_.bytes <= kMostLineBytes && !timed_out_) {
    const Arrival* arrival = carrier_->Peek();
    if (arrival == nullptr) break;
    const PacketFaults faults = FaultsOn(incoming_, arrival->segment);
    passing_ = faults.empty() && incoming_.copies.empty();
    if (passing_) return arrival;
    Push(incoming_, *arrival, faults);
    carrier_->Pop();
  }
  return Due(incoming_);
}

void FaultyStream::Pop() { std::exchange(passing_, false) ? carrier_->Pop() : Remove(incoming_); }

Stream::Ending FaultyStream::ending() const {
  if (timed_out_) return Ending::kLost;
  return incoming_.copies.empty() ? carrier_->ending() : Ending::kNone;
}

FaultyStream::Copy FaultyStream::CopyOf(const Arrival& arrival) {
  const std::span<const std::byte> bytes = arrival.segment.payload.bytes;
  const auto owned = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  Copy copy{arrival, owned};
  copy.arrival.segment.payload = {*owned};
  return copy;
}

PacketFaults FaultyStream::FaultsOn(const Line& line, const Segment& segment) const {
  FaultSubject subject = FaultSubject::Of(qp_, ClassOfSegment(segment));
  subject.peer = &qp_.transport().iwarp_status()->terms.remote_address;
  return FaultsOnPacket(faults_, subject, line.inbound, now());
}

void FaultyStream::Push(Line& line, const Arrival& arrival, const PacketFaults& faults) {
  line.bytes += sizeof(Copy) + arrival.segment.bytes();
  Suffer(line, line.copies.emplace_back(CopyOf(arrival)), faults);
}

void FaultyStream::Suffer(const Line& line, Copy& copy, const PacketFaults& faults) {
  const PacketFate fate = PacketFate::Draw(faults, copy.arrival.segment.bytes(), now());
  if (fate.lost || (fate.damaged && !qp_.transport().iwarp_status()->terms.crc)) {
    qp_.NoteDrop(Drop::kInjected, 1);
    copy.lost_since = std::min(copy.lost_since, now());
    copy.due = now() + kRetransmissionTimeout;
    return;
  }
  copy.lost_since = kNever;
  if (fate.damaged && line.inbound) copy.arrival.fault = Fault::kBadCrc;
  copy.arrival.segment.damaged = fate.damaged;
  copy.due = now() + fate.delay;
  if (fate.transmission != Duration()) {
    Instant& free_at = clocks_[line.inbound ? 1 : 0];
    copy.due = free_at = std::max(copy.due, free_at) + fate.transmission;
  }
}

const Stream::Arrival* FaultyStream::Due(Line& line) {
  if (line.copies.empty() || timed_out_) return nullptr;
  Copy& copy = line.copies.front();
  if (copy.lost_since != kNever && now() >= copy.due) {
    timed_out_ = now() - copy.lost_since >= IwarpEndpoint::kPatience;
    Suffer(line, copy, FaultsOn(line, copy.arrival.segment));
  }
  if (timed_out_ || now() < copy.due) {
    qp_.transport().WakeBy(timed_out_ ? now() : copy.due);
    return nullptr;
  }
  copy.arrival.segment.payload.owner = &copy.bytes;
  return &copy.arrival;
}

void FaultyStream::Remove(Line& line) {
  line.bytes -= sizeof(Copy) + line.copies.front().arrival.segment.bytes();
  line.copies.pop_front();
}

Instant FaultyStream::now() const { return qp_.transport().now(); }

}  // namespace vrnic::daemon
