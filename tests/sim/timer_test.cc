// Timeouts, RNR waits and retry counts, to the microsecond.
#include <gmock/gmock.h>

#include "daemon/transport/request_rules.h"
#include "tests/sim/node.h"

namespace vrnic::daemon::sim {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using ::testing::AllOf;
using ::testing::Ge;
using ::testing::Le;

class Timers : public ::testing::Test {
 protected:
  void Connect(const Settings& settings) {
    sender_.ConnectTo(target_, settings);
    target_.ConnectTo(sender_, settings);
  }

  Status SendAndAwait() {
    sender_.Post({.opcode = Opcode::kSend}, 0, 100);
    EXPECT_TRUE(world_.RunUntil([&] { return sender_.completed() == 1; }));
    return sender_.Completions(/*received=*/false).at(0).status;
  }

  World world_{1};
  Node sender_{world_, 1};
  Node target_{world_, 2};
};

TEST_F(Timers, SilentPeerIsTriedOnceMoreThanTheRetryCount) {
  Connect({.timeout = 14, .retry_count = 3});
  world_.weather.loss = 1;
  EXPECT_EQ(SendAndAwait(), Status::kRetryExceeded);
  EXPECT_EQ(world_.elapsed(), 4 * (4096ns * (1 << 14)));
  EXPECT_EQ(sender_.counters().sent_packets.value(), 4);
  EXPECT_EQ(sender_.counters().retransmissions.value(), 3);
}

TEST_F(Timers, TimeoutOfZeroWaitsForEver) {
  Connect({.timeout = 0});
  world_.weather.loss = 1;
  sender_.Post({.opcode = Opcode::kSend}, 0, 100);
  world_.RunFor(24h);
  EXPECT_EQ(sender_.completed(), 0);
  EXPECT_EQ(sender_.counters().sent_packets.value(), 1);
}

TEST_F(Timers, RnrRetriesWaitAsLongAsTheReceiverAsks) {
  Connect({.rnr_retry = 2, .min_rnr_timer = 20});
  EXPECT_EQ(SendAndAwait(), Status::kRnrRetryExceeded);
  EXPECT_THAT(world_.elapsed(), AllOf(Ge(2 * 10240us), Le(2 * 10240us + 50us)));
  EXPECT_EQ(target_.counters().rnr_naks_sent.value(), 3);
}

TEST_F(Timers, EndlessRnrRetryOutlastsTheRetryCount) {
  Connect({.retry_count = 0, .min_rnr_timer = 25});
  sender_.Post({.opcode = Opcode::kSend}, 0, 100);
  world_.RunFor(1min);
  EXPECT_EQ(sender_.completed(), 0);
  target_.PostReceive(0, 0, 100);
  world_.RunFor(62ms);
  EXPECT_EQ(sender_.Completions(/*received=*/false).at(0).status, Status::kSuccess);
}

TEST_F(Timers, GapIsMendedByANakWithoutATimeout) {
  Connect({});
  world_.weather.cut = true;
  int pieces = 0;
  world_.meddle = [&](const Burst& burst) { return burst.is_response() || ++pieces != 2; };
  sender_.PostTo(target_, {.opcode = Opcode::kWrite}, 0, 8000);
  world_.RunFor(1ms);
  EXPECT_EQ(sender_.Completions(/*received=*/false).at(0).status, Status::kSuccess);
  EXPECT_EQ(sender_.counters().ack_timeouts.value(), 0);
}

TEST(RnrDelay, FollowsTheSpecificationsTable) {
  const std::pair<uint8_t, Duration> kKnown[] = {{0, 655360us}, {1, 10us},     {2, 20us},
                                                 {3, 30us},     {7, 120us},    {12, 640us},
                                                 {17, 3840us},  {31, 491520us}};
  for (const auto& [code, delay] : kKnown) EXPECT_EQ(RnrDelay(code), delay) << int{code};
}

}  // namespace
}  // namespace vrnic::daemon::sim
