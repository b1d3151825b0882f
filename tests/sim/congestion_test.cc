// A fast sender behind a slow link, and READs that are too large to ask for at once.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "tests/sim/node.h"

namespace vrnic::daemon::sim {
namespace {

constexpr uint32_t kBulkBytes = 200'000;

// Sends 20 MB through 1 Gb/s, which takes 160 ms at best.
struct SlowLink {
  SlowLink(QpType type, const Bottleneck& bottleneck)
      : sender(world, 1, type), target(world, 2, type) {
    constexpr uint32_t kMessages = 100;
    world.weather = {.capacity = 1 << 20};
    world.bottleneck = bottleneck;
    sender.ConnectTo(target, {.mtu = 4096});
    target.ConnectTo(sender, {.mtu = 4096});
    for (uint32_t index = 0; index < kMessages; ++index) {
      sender.PostTo(target, {.opcode = Opcode::kWrite}, 0, kBulkBytes);
      // Nothing else would keep an unreliable sender from finishing before the first notice.
      if (type != QpType::kRc) world.RunFor(std::chrono::microseconds(400));
    }
    EXPECT_TRUE(world.RunUntil([&] { return sender.completed() == kMessages; }));
    EXPECT_EQ(sender.qp().state(), QpState::kRts);
  }

  World world{1};
  Node sender;
  Node target;
};

TEST(Congestion, WindowKeepsASmallQueueBusyWithFewLosses) {
  const SlowLink link(QpType::kRc, {.room_bytes = 256 << 10});
  const DeviceCounters& counters = link.sender.counters();
  EXPECT_GT(link.world.overflows, 0);
  EXPECT_LT(counters.retransmissions.value(), counters.sent_packets.value() / 5);
  EXPECT_LT(link.world.elapsed(), std::chrono::milliseconds(240));
  EXPECT_EQ(counters.cnps_received.value(), 0);
}

TEST(Congestion, MarksCutTheRateBeforeTheQueueOverflows) {
  const SlowLink link(QpType::kRc, {.room_bytes = 768 << 10, .marks_from_bytes = 64 << 10});
  EXPECT_EQ(link.world.overflows, 0);
  EXPECT_GT(link.target.counters().cnps_sent.value(), 0);
  EXPECT_LE(link.target.counters().cnps_sent.value(),
            link.target.counters().ecn_marked_packets.value());
  EXPECT_GT(link.sender.counters().cnps_received.value(), 0);
  EXPECT_LT(link.world.elapsed(), std::chrono::milliseconds(320));
}

TEST(Congestion, NoticesSlowAnUnreliableSenderToo) {
  const SlowLink unmarked(QpType::kUc, {.room_bytes = 2 << 20});
  const SlowLink marked(QpType::kUc, {.room_bytes = 2 << 20, .marks_from_bytes = 64 << 10});
  EXPECT_GT(unmarked.world.overflows, 2000);
  EXPECT_LT(marked.world.overflows, unmarked.world.overflows / 20);
}

TEST(Congestion, LargeReadsComeInPiecesAndSurviveLoss) {
  for (uint32_t seed = 0; seed < kSeeds / 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    World world(seed);
    world.weather = {.loss = world.Roll(3) * 0.01,
                     .duplication = world.Roll(2) * 0.01,
                     .jitter = std::chrono::microseconds(world.Roll(2)),
                     .capacity = 256 << 10};
    Node reader(world, 1, QpType::kRc, /*mapped=*/world.Roll(2) == 0);
    Node target(world, 2, QpType::kRc, /*mapped=*/world.Roll(2) == 0);
    const Settings settings{.mtu = 4096, .depth = 1 + world.Roll(3), .first_psn = Psn(0) - 20};
    reader.ConnectTo(target, settings);
    target.ConnectTo(reader, settings);
    for (uint32_t i = 0; i < kBulkBytes; i += 7)
      target.memory()[i] = static_cast<uint8_t>(i >> 9 | 1);
    uint32_t longest = 0;
    world.meddle = [&](Burst& packet) {
      longest = std::max(longest, packet.remote_length);
      return true;
    };

    const uint32_t split = 70'000 + world.Roll(70'000);
    reader.PostTo(target, {.opcode = Opcode::kRead}, 0, split);
    reader.PostTo(target, {.opcode = Opcode::kRead, .remote_address = split}, split,
                  kBulkBytes - split);
    ASSERT_TRUE(world.RunUntil([&] { return reader.completed() == 2; }));
    EXPECT_EQ(reader.qp().state(), QpState::kRts) << reader.qp().last_error();
    EXPECT_EQ(memcmp(reader.memory().data(), target.memory().data(), Node::kMemoryBytes), 0);
    EXPECT_EQ(longest, 64 << 10);
  }
}

}  // namespace
}  // namespace vrnic::daemon::sim
