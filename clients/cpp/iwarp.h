// Connects iWARP QPs, which get to RTS only by a connection to a TCP port. A connection lasts until
// its QP is destroyed or moved: to SQD for a graceful close, or to Error for an abortive one.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "clients/cpp/connect.h"

namespace vrnic {

struct IwarpOptions {
  ConnectOptions connect;    // Only `port`, `access` and `read_depth` count.
  std::string private_data;  // Up to 255 bytes.
  absl::Duration timeout = absl::Seconds(30);
};

// Copies of a Listener are the same listener.
class Listener {
 public:
  // `address` is one of the device's, as text. Port 0 asks for a free one.
  static absl::StatusOr<Listener> Create(const Context& context, const std::string& address,
                                         uint16_t port = 0);

  // Gives the next request to `qp`, and returns the peer's private data. ETIMEDOUT if none comes.
  absl::StatusOr<std::string> Accept(const QueuePair& qp, const IwarpOptions& options = {}) const;

  uint16_t port() const { return port_; }

 private:
  std::shared_ptr<internal::CmId> id_;
  uint16_t port_ = 0;
};

// Connects `qp` to a listener, and returns the peer's private data.
absl::StatusOr<std::string> Dial(const QueuePair& qp, const std::string& address, uint16_t port,
                                 const IwarpOptions& options = {});

}  // namespace vrnic
