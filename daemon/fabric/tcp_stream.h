// An iWARP stream over TCP: segments are cut into FPDUs, and a turn's FPDUs go in one system call.
#pragma once

#include <memory>
#include <string_view>

#include "daemon/fabric/poller.h"
#include "daemon/fabric/tcp_socket.h"
#include "daemon/transport/iwarp/stream.h"
#include "daemon/verbs/iwarp.h"

namespace vrnic::daemon {

// `last_frame`, the last streaming-mode message, goes before any FPDU. The stream is made, used and
// destroyed with the shard held.
absl::StatusOr<std::unique_ptr<Stream>> MakeTcpStream(TcpSocket socket, const StreamTerms& terms,
                                                      std::string_view last_frame,
                                                      Scheduler& scheduler, Poller& poller);

}  // namespace vrnic::daemon
