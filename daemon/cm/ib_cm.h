// The InfiniBand CM's state machine (IBA volume 1, 12.9), for every device of a daemon. Where the
// specification leaves a choice, it does as Linux does. It has no sockets and no clock.
#pragma once

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <tuple>

#include "daemon/cm/connector.h"
#include "daemon/verbs/scheduler.h"
#include "daemon/wire/cm_message.h"

namespace vrnic::daemon {

class MadSender {
 public:
  // It may lose the datagram, and must not deliver it before it returns.
  virtual void Send(const Route& route, const Mad& mad) = 0;

 protected:
  ~MadSender() = default;
};

class IbCm final : public Connector {
 public:
  IbCm(MadSender& sender, uint32_t seed) : sender_(sender), random_(seed) {}

  // Sets the time for the calls that follow, and does what has fallen due.
  void Advance(Instant now);
  Instant next_deadline() const { return timers_.empty() ? kNever : timers_.begin()->first; }
  // A datagram from `from` has reached QP1. It may hold anything.
  void Receive(const LocalAddress& at, const Gid& from, const Mad& mad);

  void Serve(User& user) override { user_ = &user; }
  absl::StatusOr<ConnectionId> Connect(const ConnectionRequest& request) override;
  absl::Status Accept(ConnectionId id, const CmParameters& parameters) override;
  absl::Status Confirm(ConnectionId id) override;
  absl::Status Reject(ConnectionId id, const std::string& private_data,
                      bool vendor_option_unsupported) override;
  absl::Status NotifyEstablished(ConnectionId id) override;
  void Disconnect(ConnectionId id) override;
  void Release(ConnectionId id) override;
  absl::StatusOr<QpChange> QpAttributesFor(ConnectionId id, QpState state) const override;

 private:
  enum class State : uint8_t {
    kIdle,
    kReqSent,
    kReqReceived,
    kRepSent,
    kRepReceived,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimewait,
    kSidrSent,
    kSidrReceived,
  };

  // The local device, the remote GID, and a number that is unique there.
  using RemoteName = std::tuple<uint32_t, std::array<uint8_t, 16>, uint32_t>;

  struct Connection {
    template <typename... States>
    bool In(States... states) const {
      return ((state == states) || ...);
    }
    RemoteName NameOf(uint32_t number) const {
      return {route.local.device, route.remote.bytes, number};
    }

    ConnectionId id{};
    State state = State::kIdle;
    QpType qp_type{};
    Route route;
    uint64_t service_id = 0;
    uint64_t transaction = 0;
    uint32_t remote_id = 0;

    Qpn local_qp{};
    Qpn remote_qp{};
    Psn send_psn;
    Psn receive_psn;
    uint8_t responder_resources = 0;
    uint8_t initiator_depth = 0;
    uint8_t retry_count = 0;
    uint8_t rnr_retry = 0;
    uint8_t ack_timeout = 0;

    // The message that waits for an answer.
    Mad unanswered{};
    Duration patience{};
    uint8_t max_retries = 0;
    uint8_t retries_left = 0;
    std::optional<Duration> extension;  // What an MRA has put in the place of `patience`.
    Instant deadline = kNever;
  };

  // A message, and the way back to its sender.
  struct Arrival {
    const CmMessage& message;
    Route back;
  };

  // How long this end may take to acknowledge a packet.
  static constexpr uint8_t kAckDelay = 15;

  // Linux rounds these to a power of two of milliseconds.
  static Duration TimeOf(uint8_t code) {
    return std::chrono::milliseconds(int64_t{1} << std::max(code - 8, 0));
  }
  // Twice the packet lifetime and the peer's delay, as a code.
  static uint8_t AckTimeout(uint8_t ack_delay, uint8_t packet_lifetime);

  Connection& Add(QpType qp_type, const Route& route);
  absl::StatusOr<CmBody> MakeRequest(Connection& connection, const ConnectionRequest& request);
  absl::Status AnswerSidr(Connection& connection, SidrStatus status,
                          const CmParameters& parameters);
  bool SendRej(Connection& connection, CmRej rej);
  void Send(const Connection& connection, const CmBody& body);
  // Enters `state`, and sends the message until that is left.
  void Ask(Connection& connection, State state, const CmBody& body, uint32_t vendor_options = 0);
  void Enter(Connection& connection, State state);
  void SetDeadline(Connection& connection, Instant deadline);
  void Expire(Connection& connection);

  void On(const Arrival& arrival, const CmReq& req);
  void On(const Arrival& arrival, const CmMra& mra);
  void On(const Arrival& arrival, const CmRej& rej);
  void On(const Arrival& arrival, const CmRep& rep);
  void On(const Arrival& arrival, const CmRtu& rtu);
  void On(const Arrival& arrival, const CmDreq& dreq);
  void On(const Arrival& arrival, const CmDrep& drep);
  void On(const Arrival& arrival, const CmSidrReq& req);
  void On(const Arrival& arrival, const CmSidrRep& rep);
  // The connection that a message names, if its sender is that connection's peer.
  Connection* Addressee(const Arrival& arrival);
  // The connection that the sender's own ID belongs to.
  Connection* OfSender(const Arrival& arrival);
  // If a connection has the sender's QP already, ends it and rejects the message.
  bool RefuseIfStale(const Arrival& arrival, CmSubject subject, uint32_t qp);
  Admission Offer(const Connection& connection, std::span<const uint8_t> private_data,
                  CmParameters parameters);
  // Answers without a connection.
  void Reply(const Arrival& arrival, const CmBody& body);

  MadSender& sender_;
  User* user_ = nullptr;
  std::mt19937 random_;
  Instant now_{};
  std::map<ConnectionId, Connection> connections_;
  std::set<std::pair<Instant, ConnectionId>> timers_;
  // These tell a repeated request and a stale connection. One that has ended is in neither.
  std::map<RemoteName, ConnectionId> by_remote_id_;
  std::map<RemoteName, ConnectionId> by_remote_qp_;
};

}  // namespace vrnic::daemon
