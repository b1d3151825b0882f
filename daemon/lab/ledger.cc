#include "daemon/lab/ledger.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "daemon/lab/sentences.h"

namespace vrnic::daemon {
namespace {

using abi::Note;

// Beyond this, further requests go unchecked.
constexpr size_t kMostLedgerEntries = 1 << 21;

// Of a longer buffer, this many windows are read, spread from its start to its end.
constexpr uint64_t kFingerprintWindows = 16;
constexpr uint64_t kFingerprintWindowBytes = 4096;

uint32_t NumberOfQp(const QueuePair& qp) { return static_cast<uint32_t>(qp.number()); }

uint32_t HandleOfCq(const CompletionQueue* cq) { return cq != nullptr ? cq->handle() : UINT32_MAX; }

}  // namespace

void Ledger::Open(const QueuePair& qp, uint32_t depth) {
  queues_[{&qp.context(), ObjectKind::kQp, NumberOfQp(qp)}] = {
      .subject = Subject::Of(qp),
      .name = SayQp(NumberOfQp(qp)),
      .depth = depth,
      .signal_all = qp.signal_all(),
      .datagrams = qp.type() == QpType::kUd,
      .anonymous = qp.type() == QpType::kRawPacket,
      .send_cq = HandleOfCq(qp.send_cq()),
      .receive_cq = HandleOfCq(qp.receive_cq()),
      .srq = qp.has_srq() ? std::optional(qp.srq()->handle()) : std::nullopt};
  if (qp.type() == QpType::kUd) {
    ReceiverOf(&qp.context(), *Find(&qp.context(), ObjectKind::kQp, NumberOfQp(qp))).datagrams =
        true;
  }
}

void Ledger::Open(const SharedReceiveQueue& srq) {
  queues_[{&srq.context(), ObjectKind::kSrq, srq.handle()}] = {
      .subject = Subject::Of(srq.context()),
      .name = absl::StrFormat("SRQ %d", srq.number()),
      .anonymous = srq.cq() != nullptr,
      .receive_cq = HandleOfCq(srq.cq())};
}

void Ledger::Clear(const QueuePair& qp) {
  if (Queue* queue = Find(&qp.context(), ObjectKind::kQp, NumberOfQp(qp))) Forget(*queue);
}

void Ledger::Close(const Object& object) {
  const uint32_t number = object.kind() == ObjectKind::kQp
                              ? NumberOfQp(static_cast<const QueuePair&>(object))
                              : object.handle();
  if (auto closed = queues_.extract({&object.context(), object.kind(), number})) {
    CheckSignalling(closed.mapped(), 0);
    Forget(closed.mapped());
  }
}

void Ledger::CheckUnused(const MemoryRegion& mr) {
  const Key key = mr.grant().key;
  for (const auto& [name, queue] : queues_) {
    if (std::get<0>(name) != &mr.context() || queue.sends.empty()) continue;
    // A QP that has failed or is disconnected touches its buffers no more.
    const QueuePair* qp = mr.context().device().qps().Find(queue.subject.qp);
    if (qp->state() != QpState::kRts && qp->state() != QpState::kSqd) continue;
    for (const Request& send : queue.sends) {
      if (std::ranges::count(send.buffers, key, &Buffer::key) == 0) continue;
      const std::string object = absl::StrFormat("MR %#x", static_cast<uint32_t>(key));
      checks_.Report(
          {Check::kMrInUse, queue.subject, object, send.wr_id,
           absl::StrFormat("%s was deregistered while wr_id %d on %s used it: %s", object,
                           send.wr_id, queue.name,
                           send.signalled
                               ? "its completion had not been polled"
                               : "it is unsignalled, and no later completion had been polled")});
    }
  }
}

void Ledger::Enter(const Context* context, std::span<const Note> notes) {
  while (!notes.empty()) {
    const Note& note = notes.front();
    const auto next = std::find_if(notes.begin() + 1, notes.end(),
                                   [](const Note& other) { return other.kind != Note::kBuffer; });
    const std::span<const Note> buffers(notes.begin() + 1, next);
    notes = {next, notes.end()};
    if (note.kind >= Note::kSendCompleted) {
      Complete(context, note);
      continue;
    }
    const bool shared =
        note.kind == Note::kSharedReceive || note.kind == Note::kSharedReceiveRefused;
    Queue* queue = Find(context, shared ? ObjectKind::kSrq : ObjectKind::kQp, note.queue);
    if (queue == nullptr || note.kind == Note::kBuffer) continue;
    if (note.kind >= Note::kSendRefused) {
      Withdraw(*queue, note);
    } else if (entries_ < kMostLedgerEntries) {
      entries_ += 1 + buffers.size();
      note.kind == Note::kSend ? PostSend(*queue, note, buffers)
                               : PostReceive(*queue, note, buffers);
    }
  }
}

Ledger::Queue* Ledger::Find(const Context* context, ObjectKind kind, uint32_t number) {
  const auto found = queues_.find({context, kind, number});
  return found != queues_.end() ? &found->second : nullptr;
}

Ledger::Queue& Ledger::ReceiverOf(const Context* context, Queue& qp) {
  return qp.srq ? *Find(context, ObjectKind::kSrq, *qp.srq) : qp;
}

Ledger::Queue* Ledger::FindCompleted(const Context* context, const Note& note) {
  if ((note.flags & Note::kByCq) == 0) return Find(context, ObjectKind::kQp, note.queue);
  for (auto& [name, queue] : queues_) {
    if (std::get<0>(name) != context || std::get<1>(name) != ObjectKind::kQp) continue;
    const auto has = [&](const std::deque<Request>& requests, uint32_t cq) {
      return cq == note.queue &&
             std::ranges::find(requests, note.wr_id, &Request::wr_id) != requests.end();
    };
    if ((note.kind != Note::kReceiveCompleted && has(queue.sends, queue.send_cq)) ||
        (note.kind != Note::kSendCompleted &&
         has(ReceiverOf(context, queue).receives, queue.receive_cq))) {
      return &queue;
    }
  }
  return nullptr;
}

void Ledger::PostSend(Queue& queue, const Note& note, std::span<const Note> buffers) {
  Request& send = queue.sends.emplace_back(
      Request{.wr_id = note.wr_id,
              .signalled = queue.signal_all || (note.flags & Note::kSignalled) != 0,
              .fetches = (note.flags & Note::kFetches) != 0});
  for (const Note& sge : buffers) {
    Buffer& buffer = send.buffers.emplace_back(Buffer{sge.address, sge.length, Key{sge.key}});
    buffer.fingerprint = Fingerprint(buffer);
  }
}

void Ledger::PostReceive(Queue& queue, const Note& note, std::span<const Note> buffers) {
  Request& receive = queue.receives.emplace_back(Request{.wr_id = note.wr_id});
  for (const Note& sge : buffers) {
    // Programs that do not want a datagram's header let all headers land in one place.
    const bool is_header =
        queue.datagrams && receive.buffers.empty() && buffers.size() > 1 && sge.length <= kGrhBytes;
    const uint64_t address = is_header || sge.length == 0 ? kNowhere : sge.address;
    receive.buffers.push_back({address, sge.length, Key{sge.key}});
    if (address == kNowhere) continue;
    const auto after = receive_buffers_.lower_bound(address + sge.length);
    if (after != receive_buffers_.begin() && std::prev(after)->second.end > address) {
      Report(Check::kReceivePostedTwice, queue, note.wr_id,
             absl::StrFormat(
                 "wr_id %d on %s posts the %d bytes at %#x, where wr_id %d is still posted",
                 note.wr_id, queue.name, sge.length, address, std::prev(after)->second.wr_id));
    }
    Posted& posted = receive_buffers_[address];
    posted = {std::max(posted.end, address + sge.length), note.wr_id, posted.count + 1};
  }
}

void Ledger::Withdraw(Queue& queue, const Note& note) {
  const bool sends = note.kind == Note::kSendRefused;
  std::deque<Request>& requests = sends ? queue.sends : queue.receives;
  if (note.length == 0 || note.length > requests.size()) return;
  // Another thread's requests may have come since.
  const auto found = std::ranges::find(requests.rbegin() + (note.length - 1), requests.rend(),
                                       note.wr_id, &Request::wr_id);
  if (found == requests.rend()) return;
  const auto first = std::prev(found.base());
  for (auto request = first; request != first + note.length; ++request) {
    entries_ -= 1 + request->buffers.size();
    if (!sends) Release(*request);
  }
  requests.erase(first, first + note.length);
  if (sends && note.error == ENOMEM) CheckSignalling(queue, note.length);
}

void Ledger::Complete(const Context* context, const Note& note) {
  Queue* queue = FindCompleted(context, note);
  if (queue == nullptr) return CompleteAnonymous(context, note);
  if (note.kind == Note::kSendCompleted) return CompleteSends(*queue, note.wr_id);
  CompleteReceive(ReceiverOf(context, *queue), note.wr_id);
  if (note.kind == Note::kReceiveCompleted) return;
  // An error does not say which queue it is of, and everything else will be flushed.
  const auto failed = std::ranges::find(queue->sends, note.wr_id, &Request::wr_id);
  if (note.kind == Note::kFailed && failed != queue->sends.end()) CheckBuffers(*queue, *failed);
  Forget(*queue);
}

// An XRC SRQ's completion names a QP that may be another client's, and a frame's may have a flow
// tag in that place. So every queue that could be meant gives up the wr_id, which can hide a
// finding but never makes one.
void Ledger::CompleteAnonymous(const Context* context, const Note& note) {
  if (note.kind == Note::kSendCompleted) return;
  for (auto& [name, queue] : queues_) {
    if (std::get<0>(name) == context && queue.anonymous) {
      CompleteReceive(ReceiverOf(context, queue), note.wr_id);
    }
  }
}

// A completion that fits nothing is of a request that the program wrote into the ring itself.
void Ledger::CompleteSends(Queue& queue, uint64_t wr_id) {
  std::deque<Request>& sends = queue.sends;
  const auto match = std::ranges::find_if(
      sends, [&](const Request& send) { return send.signalled && send.wr_id == wr_id; });
  const auto end =
      match != sends.end() ? match + 1 : std::ranges::find(sends, true, &Request::signalled);
  for (auto send = sends.begin(); send != end; ++send) {
    CheckBuffers(queue, *send);
    entries_ -= 1 + send->buffers.size();
  }
  sends.erase(sends.begin(), end);
}

void Ledger::CompleteReceive(Queue& queue, uint64_t wr_id) {
  const auto receive = std::ranges::find(queue.receives, wr_id, &Request::wr_id);
  if (receive == queue.receives.end()) return;
  Release(*receive);
  entries_ -= 1 + receive->buffers.size();
  queue.receives.erase(receive);
}

void Ledger::Release(const Request& receive) {
  for (const Buffer& buffer : receive.buffers) {
    const auto posted = receive_buffers_.find(buffer.address);
    if (posted != receive_buffers_.end() && --posted->second.count == 0) {
      receive_buffers_.erase(posted);
    }
  }
}

void Ledger::Forget(Queue& queue) {
  for (const Request& receive : queue.receives) Release(receive);
  for (std::deque<Request>* requests : {&queue.sends, &queue.receives}) {
    for (const Request& request : *requests) entries_ -= 1 + request.buffers.size();
    requests->clear();
  }
}

// A provider may give a queue more room than was asked for, so this is certain only when it has
// refused a request, or the queue has come to its end.
void Ledger::CheckSignalling(const Queue& queue, size_t refused) {
  const std::deque<Request>& sends = queue.sends;
  const bool full = refused != 0 ? sends.size() + refused > queue.depth
                                 : sends.size() >= std::max(queue.depth, 2U);
  if (sends.empty() || !full || std::ranges::any_of(sends, &Request::signalled)) return;
  Report(
      Check::kNothingSignalled, queue, sends.back().wr_id,
      absl::StrFormat("the send queue of %s is full, and none of its %d requests, up to wr_id %d, "
                      "is signalled, so no completion will ever make room",
                      queue.name, sends.size(), sends.back().wr_id));
}

void Ledger::CheckBuffers(const Queue& queue, const Request& send) {
  for (const Buffer& buffer : send.buffers) {
    const std::optional<size_t> now = Fingerprint(buffer);
    const bool unmapped = !now || !buffer.fingerprint;
    // A process that is being killed loses all its memory at once.
    if (memory_->vanished()) return;
    if (!unmapped && (send.fetches || now == buffer.fingerprint)) continue;
    Report(
        unmapped ? Check::kBufferUnmapped : Check::kBufferChanged, queue, send.wr_id,
        absl::StrFormat("the %d bytes at %#x in MR %#x were %s before wr_id %d on %s had completed",
                        buffer.length, buffer.address, static_cast<uint32_t>(buffer.key),
                        unmapped ? "unmapped" : "changed", send.wr_id, queue.name));
  }
}

std::optional<size_t> Ledger::Fingerprint(const Buffer& buffer) const {
  if (buffer.address == kNowhere || buffer.length == 0 || !memory_->has_descriptor()) return 0;
  std::string bytes(
      std::min<uint64_t>(buffer.length, kFingerprintWindows * kFingerprintWindowBytes), '\0');
  const uint64_t windows = bytes.size() < buffer.length ? kFingerprintWindows : 1;
  const uint64_t each = bytes.size() / windows;
  for (uint64_t index = 0; index < windows; ++index) {
    const uint64_t offset = index == 0 ? 0 : (buffer.length - each) * index / (windows - 1);
    const auto window = std::as_writable_bytes(std::span(bytes)).subspan(index * each, each);
    if (!memory_->Read(ClientAddress{buffer.address + offset}, window)) return std::nullopt;
  }
  return absl::Hash<std::string>()(bytes);
}

void Ledger::Report(Check check, const Queue& queue, uint64_t wr_id, std::string text) {
  checks_.Report({check, queue.subject, queue.name, wr_id, std::move(text)});
}

}  // namespace vrnic::daemon
