// Takes QPs from Reset to RTS with sound attributes.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "clients/cpp/queue_pair.h"

namespace vrnic {

struct ConnectOptions {
  uint32_t port = 1;
  std::optional<uint8_t> gid_index;  // By default the link-local entry, which every port has.
  uint32_t first_psn = 0;
  uint32_t pkey_index = 0;
  uint8_t service_level = 0;
  // What the peer may do. Its requests must satisfy their regions' access too.
  Access access = Access::kRemoteWrite | Access::kRemoteRead | Access::kRemoteAtomic;
  uint32_t mtu = 4096;

  // For reliable QPs alone, with the meanings that QpAttributes gives them.
  uint32_t timeout = 14;  // 67 ms.
  uint32_t retry_count = 7;
  uint32_t rnr_retry = 7;       // For ever.
  uint32_t min_rnr_timer = 12;  // 0.64 ms.
  uint32_t read_depth = 16;     // Or the device's limit, if that is lower.
};

// What a QP's peer must be told. It is plain bytes, so it can be sent to another process.
struct Endpoint {
  GidBytes gid{};
  uint32_t qp_number = 0;
  uint32_t first_psn = 0;
  uint16_t lid = 0;
};

absl::StatusOr<Endpoint> EndpointOf(const QueuePair& qp, const ConnectOptions& options = {});

// Connects one end of an RC, UC or XRC connection. After a failure the QP is in Reset. For iWARP,
// see iwarp.h.
absl::Status Connect(const QueuePair& qp, const Endpoint& peer, const ConnectOptions& options = {});

// Connects two QPs of this process to each other. On iWARP, `a` is the initiator.
absl::Status Connect(const QueuePair& a, const QueuePair& b, const ConnectOptions& options = {});

// Gives a connected QP an alternate path to `peer`, and asks for it to be armed. It is armed once a
// packet of the peer's shows that the peer has done the same. Of `options`, the port, GID index,
// P_Key index, service level and timeout count.
absl::Status ArmAlternatePath(const QueuePair& qp, const Endpoint& peer,
                              const ConnectOptions& options);

// Makes a DC initiator ready to send, or a DC target to receive.
absl::Status ActivateDc(const QueuePair& qp, const ConnectOptions& options = {});

// Makes a UD QP ready to send, and to receive datagrams that carry `qkey`.
absl::Status ActivateDatagrams(const QueuePair& qp, uint32_t qkey, uint32_t port = 1,
                               uint32_t pkey_index = 0);

// Makes a raw packet QP ready to send from `port` and to receive, or a work queue to receive.
absl::Status ActivateEthernet(const QueuePair& qp, uint32_t port = 1);

}  // namespace vrnic
