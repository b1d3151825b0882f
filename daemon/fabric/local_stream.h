// An iWARP stream between two QPs of the daemon. A segment's payload is referred to, so the
// receiver's copy is the only one, and the segment is released once that is made.
#pragma once

#include <array>
#include <memory>

#include "absl/status/statusor.h"
#include "daemon/fabric/poller.h"
#include "daemon/transport/iwarp/stream.h"

namespace vrnic::daemon {

// What the end of a stream needs of its shard. Ends with one `poller` share a shard.
struct StreamSite {
  Poller* poller;
  BufferPool* buffers;
};

// Each end is used, and destroyed, with its shard held.
absl::StatusOr<std::array<std::unique_ptr<Stream>, 2>> MakeLocalStream(
    const std::array<StreamSite, 2>& sites);

}  // namespace vrnic::daemon
