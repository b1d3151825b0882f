// Sequence numbers, timers, retries and read depths.
#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

constexpr uint8_t kShortTimeout = 12;
constexpr double AckTimeoutMs(int code) { return 0.004096 * (1 << code); }

// Connects a pair so that requests arrive and their answers go astray, to `stray`, which is in
// Reset.
void ConnectOneWay(const Pair& pair, const Endpoint& stray, const Path& path) {
  pair.near.Connect(pair.near.PeerFor(pair.far), path);
  pair.far.Connect(pair.far.PeerFor(stray), path);
}

TEST_P(EveryLink, PsnsCountPacketsAndWrap) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  constexpr uint32_t kFirst = 0xff'fffe;
  auto [sender, receiver] = ConnectedPair({}, {.send_psn = kFirst, .receive_psn = kFirst});
  const Region source = near().RegisterNoise(4 * 1024 + 1);
  const Region target = far().Register(source.size());
  const Region copy = near().Register(3 * 1024);

  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());  // Five packets.
  EXPECT_THAT(sender.Run(Read({copy.All()}, target.At(0))), Succeeded());     // Three.
  EXPECT_THAT(sender.Run(Write({}, Remote{})), Succeeded());                  // One.
  EXPECT_EQ(sender.Query().sq_psn, 7);
  EXPECT_EQ(receiver.Query().rq_psn, 7);
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_THAT(copy, Holds(Slice(source.bytes(), 0, copy.size())));
}

TEST_P(EveryLink, PsnAheadOfTheExpectedIsNeverExecuted) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [sender, receiver] = ConnectedPair(
      {}, {.send_psn = 101, .receive_psn = 100, .timeout = kShortTimeout, .retries = 1});
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), HasStatus(IBV_WC_RETRY_EXC_ERR));
  EXPECT_THAT(target, IsUntouched());
  EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
}

TEST_P(EveryLink, PsnJustBehindIsAcknowledgedAsADuplicate) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [sender, receiver] = ConnectedPair({}, {.send_psn = 99, .receive_psn = 100});
  const Region source = near().RegisterNoise(64);
  const Region target = far().Register(64);

  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());
  EXPECT_THAT(target, IsUntouched());
  EXPECT_TRUE(Carries(sender, receiver));
}

TEST_P(EveryLink, UcTakesUpAnyPsnAtTheStartOfAMessage) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] =
      ConnectedPair({.type = IBV_QPT_UC}, {.send_psn = 5, .receive_psn = 900});
  EXPECT_TRUE(Carries(sender, receiver));
}

TEST_P(EveryLink, SilentPeerCostsATimeoutForEachTry) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  for (const auto& [timeout, retries] : {std::pair<uint8_t, uint8_t>(13, 0), {12, 3}}) {
    auto [sender, silent] = UnconnectedPair();
    sender.Connect(sender.PeerFor(silent), {.timeout = timeout, .retries = retries});

    const Stopwatch stopwatch;
    sender.PostAll({Send({}).Id(1), Send({}).Id(2)});
    EXPECT_THAT(sender.NextSend(), Ends(1, IBV_WC_RETRY_EXC_ERR));
    EXPECT_GE(stopwatch.elapsed_ms(), (retries + 1) * AckTimeoutMs(timeout));
    EXPECT_THAT(sender.NextSend(), Flushes(2));
    EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  }
}

TEST_F(OneDevice, TimeoutZeroWaitsForEver) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [sender, silent] = UnconnectedPair();
  sender.Connect(sender.PeerFor(silent), {.timeout = 0, .retries = 0});
  sender.Post(Send({}));
  std::this_thread::sleep_for(milliseconds(100));
  EXPECT_FALSE(sender.send_cq().Poll());
  EXPECT_EQ(sender.state(), IBV_QPS_RTS);
}

TEST_P(EveryLink, RetransmissionReachesAPeerThatWasLate) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [sender, receiver] = UnconnectedPair();
  const Region source = near().RegisterNoise(3 * kPage);
  const Region target = far().Register(source.size());
  const Region copy = near().Register(source.size());
  sender.Connect(sender.PeerFor(receiver), {.timeout = 15});

  sender.PostAll(
      {Write({source.All()}, target.At(0)).Id(1), Read({copy.All()}, target.At(0)).Id(2)});
  EXPECT_TRUE(sender.send_cq().StaysEmpty());
  receiver.Connect(receiver.PeerFor(sender));
  for (uint64_t id : {1, 2}) EXPECT_THAT(sender.NextSend(), Completes(id));
  EXPECT_THAT(copy, Holds(source.bytes()));
}

TEST_P(EveryLink, PeerThatIsInErrorOrDestroyedAnswersNothing) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  const Path impatient = {.timeout = kShortTimeout, .retries = 0};
  Pair failed = ConnectedPair({}, impatient);
  Pair destroyed = ConnectedPair({}, impatient);
  failed.far.MoveTo(IBV_QPS_ERR);
  destroyed.far.DestroyQp();

  EXPECT_THAT(failed.near.Run(Write({}, Remote{})), HasStatus(IBV_WC_RETRY_EXC_ERR));
  EXPECT_THAT(destroyed.near.Run(Write({}, Remote{})), HasStatus(IBV_WC_RETRY_EXC_ERR));
}

TEST_P(EveryLink, RetransmittedRequestsTakeEffectOnce) {
  SKIP_UNLESS(Feature::kAtomics, Feature::kAcknowledgements);
  const Pair pair = UnconnectedPair();
  const Endpoint stray(near());
  ConnectOneWay(pair, stray, {.timeout = kShortTimeout, .retries = 2});
  const Region result = near().Register(8);
  const Region counter = far().Register(8);
  for (uint64_t id : {1, 2}) pair.far.PostReceive({}, id);

  pair.near.PostAll({Send({}), FetchAdd(result.All(), counter.At(0), 5)});
  EXPECT_THAT(pair.near.NextSend(), HasStatus(IBV_WC_RETRY_EXC_ERR));
  EXPECT_THAT(pair.far.NextReceive(), Completes(1));
  EXPECT_TRUE(pair.far.receive_cq().StaysEmpty());
  EXPECT_EQ(counter.word(0), 5);
}

TEST_P(EveryLink, ReceiverNotReadyFailsAtOnceWithNoRnrRetries) {
  SKIP_UNLESS(Feature::kRnr);
  // The wait that this timer code asks for is never begun, so only the status can be checked.
  auto [sender, receiver] = ConnectedPair({}, {.rnr_timer = 31, .rnr_retries = 0});
  sender.PostAll({Send({}).Id(1), Send({}).Id(2)});
  EXPECT_THAT(sender.NextSend(), Ends(1, IBV_WC_RNR_RETRY_EXC_ERR));
  EXPECT_THAT(sender.NextSend(), Flushes(2));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
}

TEST_F(OneDevice, EachRnrRetryWaitsAsLongAsTheReceiverAsks) {
  SKIP_UNLESS(Feature::kRnr);
  struct Timer {
    uint8_t code;
    uint8_t retries;
    double wait_ms;  // IBA table 45.
  };
  for (const Timer& timer :
       {Timer{14, 6, 1.28}, Timer{19, 3, 7.68}, Timer{24, 1, 40.96}, Timer{0, 1, 655.36}}) {
    auto [sender, receiver] = UnconnectedPair();
    sender.Connect(sender.PeerFor(receiver), {.rnr_timer = 1, .rnr_retries = timer.retries});
    receiver.Connect(receiver.PeerFor(sender), {.rnr_timer = timer.code});

    const Stopwatch stopwatch;
    EXPECT_THAT(sender.Run(Send({})), HasStatus(IBV_WC_RNR_RETRY_EXC_ERR));
    EXPECT_GE(stopwatch.elapsed_ms(), timer.retries * timer.wait_ms) << "code " << +timer.code;
  }
}

TEST_F(OneDevice, RnrRetrySevenOutlastsEveryTimeoutWhileOtherQpsRun) {
  SKIP_UNLESS(Feature::kRnr);
  auto [sender, receiver] = ConnectedPair({}, {.timeout = 16, .retries = 1});
  const Pair other = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  sender.Post(Send({source.All()}));
  for (const Stopwatch stopwatch; stopwatch.elapsed_ms() < 2000;) {
    ASSERT_TRUE(Carries(other.near, other.far));
    ASSERT_TRUE(sender.send_cq().StaysEmpty());
  }
  receiver.PostReceive({target.All()});
  EXPECT_THAT(sender.NextSend(), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(kPage));
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryLink, WorkBehindAnRnrNakWaitsAndKeepsItsOrder) {
  SKIP_UNLESS(Feature::kRnr, Feature::kImmediates);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(3 * kPage);
  const Region first = far().Register(source.size());
  const Region second = far().Register(source.size());

  sender.PostAll({Write({source.All()}, first.At(0)).WithImmediate(1).Id(1),
                  Write({source.All()}, second.At(0)).Id(2)});
  EXPECT_TRUE(sender.send_cq().StaysEmpty());
  EXPECT_THAT(second, IsUntouched());

  receiver.PostReceive({});
  for (uint64_t id : {1, 2}) EXPECT_THAT(sender.NextSend(), Completes(id));
  EXPECT_EQ(receiver.NextReceive().byte_len, source.size());
  EXPECT_THAT(first, Holds(source.bytes()));
  EXPECT_THAT(second, Holds(source.bytes()));
}

TEST_P(EveryLink, ManyReadsPassThroughADepthOfOne) {
  constexpr uint32_t kReads = 48;
  auto [reader, owner] = ConnectedPair({}, {.initiator_depth = 1, .responder_resources = 1});
  const Region source = far().RegisterNoise(kReads * kPage);
  const Region target = near().Register(source.size());

  for (uint32_t i = 0; i < kReads; ++i) {
    reader.Post(Read({target.Piece(i * kPage, kPage)}, source.At(i * kPage)).Id(i));
  }
  for (uint32_t i = 0; i < kReads; ++i) ASSERT_THAT(reader.NextSend(), Completes(i));
  EXPECT_THAT(target, Holds(source.bytes()));
}

// No READ is ever answered, so the WRITEs between them show how many were issued.
TEST_P(EveryLink, NoMoreReadsAreOutstandingThanTheInitiatorDepth) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  constexpr uint8_t kDepth = 2;
  const Pair pair = UnconnectedPair();
  const Endpoint stray(near());
  ConnectOneWay(pair, stray, {.timeout = 0, .initiator_depth = kDepth});
  const Region local = near().RegisterNoise(16);
  const Region remote = far().Register(16);

  for (uint32_t i = 0; i < 4; ++i) {
    pair.near.PostAll(
        {Read({local.Piece(8, 8)}, remote.At(8)), Write({local.Piece(i, 1)}, remote.At(i))});
  }
  ASSERT_TRUE(Eventually([&] { return remote.data()[kDepth - 1] != 0; }));
  WaitAWhile();
  EXPECT_THAT(remote, Holds(Slice(local.bytes(), 0, kDepth)));
}

TEST_P(EveryLink, FenceHoldsWorkBackWhileAReadIsUnanswered) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  const Pair pair = UnconnectedPair();
  const Endpoint stray(near());
  ConnectOneWay(pair, stray, {.timeout = 0});
  const Region local = near().RegisterNoise(16);
  const Region remote = far().Register(16);

  pair.near.PostAll({Read({local.Piece(8, 8)}, remote.At(8)),
                     Write({local.Piece(0, 1)}, remote.At(0)),
                     Write({local.Piece(1, 1)}, remote.At(1)).Fenced()});
  ASSERT_TRUE(Eventually([&] { return remote.data()[0] != 0; }));
  WaitAWhile();
  EXPECT_THAT(remote, Holds(Slice(local.bytes(), 0, 1)));
}

TEST_P(EveryLink, ResponderWithNoResourcesRefusesReads) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [reader, owner] = ConnectedPair({}, {.responder_resources = 0});
  const Region source = far().RegisterNoise(64);
  const Region target = near().Register(64);
  EXPECT_THAT(reader.Run(Read({target.All()}, source.At(0))), HasStatus(IBV_WC_REM_INV_REQ_ERR));
  EXPECT_THAT(target, IsUntouched());
}

}  // namespace
}  // namespace vrnic::test
