#include "daemon/transport/dc_target.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostSpareConnections = 4;
constexpr size_t kMostTurnedAway = 1024;
constexpr size_t kMostEndedInTable = 1024;

}  // namespace

void DcTarget::Connection::Take(const Path& path, const Burst& request) {
  QueuePair& qp = target.qp_;
  uint32_t& count = qp.context().waiting_bursts();
  last_heard = target.now();
  if (responder.failed()) {
    qp.meter().CountDrop(Drop::kOutOfSequence, request.packets);
  } else if (count >= Context::kMostWaitingBursts) {
    qp.NoteDrop(Drop::kCongestion, request.packets);
  } else if (!waiting.empty() || responder.OnRequest(path, request) == Handled::kLater) {
    waiting.Push(HeldBurst(path, request, target.copies_.buffers()));
    ++count;
  }
  if (responder.owes()) target.AskForTurn(*this);
}

void DcTarget::Connection::OnCopyFinished() {
  last_heard = target.now();
  while (!waiting.empty() && !responder.failed() &&
         responder.OnRequest(waiting.front().path(), waiting.front().burst()) == Handled::kYes) {
    waiting.Pop();
    --target.qp_.context().waiting_bursts();
  }
  if (responder.failed()) DropWaiting();
  target.AskForTurn(*this);
}

void DcTarget::Connection::DropWaiting() {
  target.qp_.context().waiting_bursts() -= waiting.size();
  waiting.Clear();
}

void DcTarget::Receive(const Path& path, const Burst& burst) {
  const bool ends = burst.operation == Operation::kDisconnect;
  if (!qp_.receiving() || burst.dc_key != qp_.dc_key()) {
    const Drop drop = qp_.receiving() ? Drop::kWrongDcKey : Drop::kQpNotReady;
    if (!ends) qp_.NoteDrop(drop, burst.packets, {&path, &burst});
    return;
  }
  if (next_sweep_ == kNever) WakeBy(next_sweep_ = now() + kLongestSilence);

  const Initiator initiator{path.source, path.source_lid, burst.source_qp};
  if (const auto found = connections_.find(initiator); found != connections_.end()) {
    const uint64_t current = found->second->caller.connection;
    if (burst.connection < current) return;
    if (burst.connection == current && !ends) return found->second->Take(path, burst);
    End(found);
  }
  if (ends) return NoteEnded(initiator, burst.connection);
  if (Connection* connection = Admit(initiator, path, burst)) connection->Take(path, burst);
}

DcTarget::Connection* DcTarget::Admit(const Initiator& initiator, const Path& path,
                                      const Burst& request) {
  for (const auto& ended : ended_) {
    const auto found = ended.find(initiator);
    if (found != ended.end() && found->second >= request.connection) return nullptr;
  }
  Responder::Caller caller{path.Reversed(static_cast<uint8_t>(qp_.attributes().port)),
                           request.source_qp, request.connection};
  caller.path.pkey = qp_.path().pkey;
  if (connections_.size() == kMostConnections) {
    if (turned_away_.size() == kMostTurnedAway) {
      qp_.NoteDrop(Drop::kCongestion, request.packets, {&path, &request});
    } else if (request.psn == Psn(request.connection)) {
      turned_away_.Push(caller);
      Wake();
    }
    return nullptr;
  }
  if (spare_.empty()) spare_.push_back(std::make_unique<Connection>(*this));
  Connection& connection = *(connections_[initiator] = std::move(spare_.back()));
  spare_.pop_back();
  connection.caller = caller;
  connection.responder.Begin(Psn(request.connection));
  return &connection;
}

void DcTarget::End(Connections::iterator connection) {
  std::unique_ptr<Connection> ended = std::move(connection->second);
  connections_.erase(connection);
  ended->DropWaiting();
  ended->responder.Abandon();
  if (std::exchange(ended->wants_turn, false)) std::erase(owing_, ended.get());
  if (spare_.size() < kMostSpareConnections) spare_.push_back(std::move(ended));
}

void DcTarget::NoteEnded(const Initiator& initiator, uint64_t connection) {
  if (ended_[0].size() == kMostEndedInTable) ended_[1] = std::exchange(ended_[0], {});
  uint64_t& latest = ended_[0][initiator];
  latest = std::max(latest, connection);
}

// In Error, that is all of them.
void DcTarget::EndSilent() {
  ended_[1] = std::exchange(ended_[0], {});
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto connection = next++;
    if (qp_.receiving() && now() - connection->second->last_heard < kLongestSilence) continue;
    NoteEnded(connection->first, connection->second->caller.connection);
    End(connection);
  }
  const bool blank = connections_.empty() && ended_[0].empty() && ended_[1].empty();
  next_sweep_ = blank ? kNever : now() + kLongestSilence;
}

void DcTarget::AskForTurn(Connection& connection) {
  if (!std::exchange(connection.wants_turn, true)) owing_.push_back(&connection);
  Wake();
}

// A connection that uses up the turn goes to the back of the line.
void DcTarget::Answer(Turn& turn) {
  while (turn.open() && !owing_.empty()) {
    Connection& connection = *owing_.front();
    owing_.erase(owing_.begin());
    connection.wants_turn = false;
    connection.responder.Answer(turn);
    connection.responder.Conclude();
    if (!turn.open() && connection.responder.owes()) AskForTurn(connection);
  }
}

void DcTarget::Run() {
  if (!qp_.receiving() || now() >= next_sweep_) EndSilent();
  Turn answering(link_, qp_.device().counters());
  Answer(answering);
  Turn refusing(link_, qp_.device().counters());
  while (refusing.open() && !turned_away_.empty()) {
    const Responder::Caller& caller = turned_away_.front();
    const Burst busy{.service = QpType::kDct,
                     .operation = Operation::kAcknowledge,
                     .destination_qp = caller.qp,
                     .psn = Psn(caller.connection),
                     .source_qp = qp_.number(),
                     .syndrome = Syndrome::kReceiverNotReady,
                     .rnr_timer = kPausedRnrTimer,
                     .paused = true,
                     .connection = caller.connection};
    if (!refusing.Send(caller.path, busy)) break;
    qp_.meter().Count(&QueueCounters::rnr_naks_sent);
    turned_away_.Pop();
  }
  if (answering.blocked() || refusing.blocked()) {
    WakeBy(now() + Turn::kPauseWhenBlocked);
  } else if (!owing_.empty() || !turned_away_.empty()) {
    Wake();
  }
  WakeBy(next_sweep_);
}

void DcTarget::Settle() {
  for (Connection* connection : owing_) {
    Turn turn(link_, qp_.device().counters());
    connection->responder.Answer(turn);
  }
}

}  // namespace vrnic::daemon
