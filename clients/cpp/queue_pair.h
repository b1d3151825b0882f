// Queue pairs. connect.h has the usual ways to bring one up.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "clients/cpp/address_handle.h"
#include "clients/cpp/completion_queue.h"
#include "clients/cpp/memory.h"
#include "clients/cpp/shared_receive_queue.h"
#include "clients/cpp/work.h"

namespace vrnic {

class IndirectionTable;

// Receive-side scaling: a hash of each frame chooses the table's work queue that takes it.
struct RssOptions {
  const IndirectionTable* table = nullptr;
  uint32_t fields = kHashIpv4;                                         // HashFields.
  std::optional<std::array<uint8_t, kToeplitzKeyBytes>> toeplitz_key;  // Or the hash is XOR.
};

struct QpOptions {
  QpType type = QpType::kRc;
  const CompletionQueue* send_cq = nullptr;
  const CompletionQueue* receive_cq = nullptr;  // By default, `send_cq`.
  const SharedReceiveQueue* srq = nullptr;      // With one, the receive sizes are ignored.
  uint32_t max_send_wr = 64;
  uint32_t max_recv_wr = 64;
  uint32_t max_send_sge = 1;
  uint32_t max_recv_sge = 1;
  uint32_t max_inline_data = 0;
  bool signal_all = false;
  uint64_t cookie = 0;      // Names the QP in its events.
  uint32_t user_index = 0;  // 24 bits that come back in its completions.
  bool block_own_multicast = false;
  std::optional<Congestion> congestion;  // By default, the device's.
  // Such requests fail on this QP. Only a card with FEATURE_STAG_RULES has the switches.
  bool no_bind = false;
  bool no_fast_registration = false;
  // What is posted to that queue waits to be enabled. These need FEATURE_CROSS_CHANNEL.
  bool managed_sends = false;
  bool managed_receives = false;
  // As in v1::EthernetOptions. A work queue has no send queue, and a QP with `rss` no queue or CQ.
  bool strip_vlan = false;
  bool loopback_unicast = false;
  bool loopback_multicast = false;
  std::optional<RssOptions> rss;
  // Of a DC target, which needs an SRQ and has no send queue. A DC initiator and an XRC send QP
  // have no receive queue.
  uint64_t dc_key = 0;
};

class QueuePair : public Object {
 public:
  struct Description {
    v1::QpAttributes attributes;
    QpState state = QpState::kReset;
    bool draining = false;  // In SQD: sends are still outstanding.
    bool signal_all = false;
    Congestion congestion{};
    bool paused = false;
    std::optional<v1::IwarpConnection> iwarp;  // The latest, with its Terminate message.
  };

  // The new QP is in Reset.
  static absl::StatusOr<QueuePair> Create(const ProtectionDomain& domain, const QpOptions& options);
  // An XRC receive QP lasts until all who have made or opened it have dropped it.
  static absl::StatusOr<QueuePair> CreateXrcReceive(const XrcDomain& domain, uint64_t cookie = 0);
  static absl::StatusOr<QueuePair> OpenXrcReceive(const XrcDomain& domain, uint32_t number,
                                                  uint64_t cookie = 0);

  // Sets the attributes that are present. Moving to Reset empties the queues, except on iWARP.
  absl::Status Modify(const v1::QpAttributes& attributes) const;
  // For a transition that needs no attribute, such as to Reset, SQD or Error.
  absl::Status MoveTo(QpState state) const;
  absl::StatusOr<Description> Query() const;

  // A paused QP finishes what it has begun, and begins nothing new. Its work and its peer's wait.
  absl::Status SetPaused(bool paused) const;

  // Each posts all its requests or none. ENOMEM if there is no room: an entry is free again once
  // its completion, or that of a later send, has been polled.
  absl::Status PostSends(std::span<const SendRequest> requests) const;
  absl::Status PostReceives(std::span<const ReceiveRequest> requests) const;
  absl::Status PostSend(const SendRequest& request) const { return PostSends({&request, 1}); }
  absl::Status PostReceive(const ReceiveRequest& request) const {
    return PostReceives({&request, 1});
  }

  // Requests, for any QP of the context, that enable the first `count` which have been or will be
  // posted to a managed queue of this one since it was in Reset.
  SendRequest EnableSends(uint64_t count) const {
    return {.opcode = Opcode::kEnableSends, .queue_number = number(), .count = count};
  }
  SendRequest EnableReceives(uint64_t count) const {
    return {.opcode = Opcode::kEnableReceives, .queue_number = number(), .count = count};
  }

  // A QP leaves its groups when it is destroyed.
  absl::Status AttachMulticast(const GidBytes& group) const;
  absl::Status DetachMulticast(const GidBytes& group) const;

  uint32_t number() const;
  QpType type() const;
  Context context() const;

 private:
  friend class internal::CmId;
  struct State;

  static absl::StatusOr<QueuePair> CreateWithRss(const ProtectionDomain& domain,
                                                 const QpOptions& options, const RssOptions& rss);

  static QueuePair OfXrcDomain(const XrcDomain& domain, uint32_t handle, uint32_t number);

  // The connection lasts as long as its id.
  void OnConnected(std::shared_ptr<internal::CmId> id) const;

  std::shared_ptr<State> state_;
};

}  // namespace vrnic
