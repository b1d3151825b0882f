// The transport of a DC target: a responder for each initiator that is connected to it just now.
// What one of them does wrong ends its own connection, and the target serves on.
#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/transport/responder.h"

namespace vrnic::daemon {

class DcTarget final : public QpTransport {
 public:
  // Further initiators are told to come back, which costs them no retry.
  static constexpr size_t kMostConnections = 256;
  // Ends the connection of an initiator whose last word was lost.
  static constexpr Duration kLongestSilence = std::chrono::seconds(30);

  DcTarget(QueuePair& qp, Scheduler& scheduler, CopyQueue& copies, Link& link)
      : QpTransport(scheduler), qp_(qp), copies_(copies), link_(link) {}

  // As Endpoint::Receive.
  void Receive(const Path& path, const Burst& burst);

  void Run() override;
  void Settle() override;
  void OnModified(QpState /*previous*/) override { Wake(); }
  Psn next_send_psn() const override { return {}; }
  Psn next_receive_psn() const override { return {}; }

  size_t connections() const { return connections_.size(); }

 private:
  using Initiator = std::tuple<Gid, uint16_t, Qpn>;  // Its GID, LID and number.

  struct Connection final : CopyWaiter {
    explicit Connection(DcTarget& owner)
        : target(owner), responder(owner.qp_, owner.copies_, *this, &caller) {}
    ~Connection() { DropWaiting(); }

    void Take(const Path& path, const Burst& request);
    void OnCopyFinished() override;
    void OnSignatureError(const Dma& /*dma*/, const SignatureError& error) override {
      target.qp_.NoteSignatureError(error, /*received=*/true);
    }
    void DropWaiting();

    DcTarget& target;
    Responder::Caller caller;
    Responder responder;
    Fifo<HeldBurst> waiting;  // Behind a copy that has yet to finish.
    Instant last_heard{};
    bool wants_turn = false;
  };
  using Connections = absl::flat_hash_map<Initiator, std::unique_ptr<Connection>>;

  // Null if the request is of a connection that is over, or there is no room.
  Connection* Admit(const Initiator& initiator, const Path& path, const Burst& request);
  void End(Connections::iterator connection);
  void NoteEnded(const Initiator& initiator, uint64_t connection);
  void EndSilent();
  void AskForTurn(Connection& connection);
  void Answer(Turn& turn);

  QueuePair& qp_;
  CopyQueue& copies_;
  Link& link_;
  Connections connections_;
  std::vector<std::unique_ptr<Connection>> spare_;
  std::vector<Connection*> owing_;
  Fifo<Responder::Caller> turned_away_;
  // The latest connection that each initiator has ended, so that a late copy of a request is not
  // carried out again. The older table is emptied whenever the two change places.
  absl::flat_hash_map<Initiator, uint64_t> ended_[2];
  Instant next_sweep_ = kNever;
};

}  // namespace vrnic::daemon
