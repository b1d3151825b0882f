// The iWARP CM's lines: inside the daemon between its own devices, and otherwise over TCP.
// All but Await and Interrupt need the CmHost's lock.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "daemon/cm/iw_cm.h"
#include "daemon/control/inventory.h"
#include "daemon/control/mpa_sockets.h"
#include "daemon/lab/stream_tap.h"

namespace vrnic::daemon {

class IwarpLines final : private IwarpHost, private MpaSockets::User {
 public:
  IwarpLines(Engine& engine, Inventory& inventory, Topology& topology);

  IwCm& cm() { return cm_; }

  // Returns once Poll may have something to do, or after a call of Interrupt.
  void Await() const;
  void Interrupt() const;
  // Tells the CM what has become of sockets and QPs.
  void Poll();
  // Passes on what local lines have sent.
  void Deliver();
  // When Deliver will next try the frames that a partition has stopped.
  Instant next_deadline() const { return retry_at_; }

 private:
  // Where shards leave word of connections that have ended. No other lock is taken under its own.
  struct Endings {
    std::mutex mutex;
    std::vector<std::pair<ConnectionId, int>> waiting;
    ipc::UniqueFd bell;
  };

  struct Line {
    std::shared_ptr<HostedDevice> device;
    uint8_t port = 0;
    Gid remote;
    std::optional<ConnectionId> peer;  // Of a local line.
    std::unique_ptr<Stream> stream;    // Made when that peer accepted, and waiting for the QP.
    std::unique_ptr<StreamTap> tap;    // Until the QP has it. A local responder has none.
    Qpn qp{};
    std::shared_ptr<bool> connected;  // Whether the QP has the line. It needs the shard held.
  };

  // What a local line has sent: a frame, or else its end.
  struct Delivery {
    ConnectionId to;
    std::optional<MpaFrame> frame;
    int error = 0;
  };

  absl::StatusOr<Card> CardAt(const LocalAddress& at) override;
  void Count(const LocalAddress& at, Drop drop) override;
  absl::Status Listen(const IwarpListener& listening, CmCaller& caller) override;
  void StopListening(uint32_t handle) override;
  absl::Status Dial(ConnectionId id, const ConnectionRequest& request, QpName qp,
                    const MpaFrame& frame) override;
  void Send(ConnectionId id, const MpaFrame& frame) override;
  absl::Status Establish(ConnectionId id, QpName qp, const StreamTerms& terms,
                         const MpaFrame* last_frame, Fault fault) override;
  void Close(ConnectionId id) override;
  void HangUp(ConnectionId id) override;

  std::optional<ConnectionId> OnCall(uint64_t namespace_id, const SocketAddress& local,
                                     const SocketAddress& remote) override;
  void OnFrame(ConnectionId id, const MpaFrame& frame) override;
  void OnEnd(ConnectionId id, int error) override { cm_.OnEnd(id, error); }

  void Tap(Line& line, bool initiator, const SocketAddress& local, const SocketAddress& remote);
  static bool IsPartitioned(const Line& line);
  static void Show(const Line& line, const MpaFrame& frame);

  absl::StatusOr<std::shared_ptr<HostedDevice>> DeviceAt(const LocalAddress& at) const;
  bool Listens(uint64_t namespace_id, const SocketAddress& address) const;
  // These two need the line's shard held.
  absl::StatusOr<std::unique_ptr<Stream>> MakeStream(ConnectionId id, const QueuePair& qp,
                                                     const StreamTerms& terms,
                                                     const MpaFrame* last_frame);
  static void Leave(const Line& line, QpState state);

  Engine& engine_;
  Inventory& inventory_;
  Topology& topology_;
  IwCm cm_;
  MpaSockets sockets_;
  const std::shared_ptr<Endings> endings_;
  std::map<ConnectionId, Line> lines_;
  std::map<uint32_t, IwarpListener> listeners_;
  std::deque<Delivery> deliveries_;
  std::vector<Delivery> stopped_;
  Instant retry_at_ = kNever;
};

}  // namespace vrnic::daemon
