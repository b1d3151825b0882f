// An iWARP stream that frames its segments as over TCP, and moves a few bytes at a time.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "daemon/transport/iwarp/stream.h"
#include "daemon/wire/fpdu.h"
#include "tests/sim/world.h"

namespace vrnic::daemon::sim {

// One direction's bytes. A test may write or read them in a peer's stead.
struct ByteWay {
  std::string bytes;
  bool closed = false;
  bool lost = false;
};

using ByteWays = std::shared_ptr<std::array<ByteWay, 2>>;

// It writes to `ways[side]`.
std::unique_ptr<Stream> MakeFramedStream(World& world, ByteWays ways, size_t side, Framing sent,
                                         Framing received);

}  // namespace vrnic::daemon::sim
