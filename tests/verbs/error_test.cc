// Error completions, other than those for keys and timers, and what each does to the two ends.
#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

// No device issues this key.
constexpr uint32_t kNoSuchKey = 0x7fff'ff00;

TEST_P(EveryLink, RemoteErrorEndsEarlierWorkWellAndFlushesTheRestInOrder) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region copy = near().Register(kPage);
  const Region before = far().Register(kPage);
  const Region after = far().Register(kPage);
  for (uint64_t id : {11, 12}) sender.PostReceive({}, id);
  for (uint64_t id : {21, 22}) receiver.PostReceive({}, id);

  sender.PostAll({Write({source.All()}, before.At(0)).Id(1), Read({copy.All()}, before.At(0)).Id(2),
                  Write({source.All()}, {after.address(), kNoSuchKey}).Id(3).Unsignalled(),
                  Write({source.All()}, after.At(0)).Id(4).Unsignalled(), Send({}).Id(5)});
  EXPECT_THAT(sender.NextSend(), Completes(1));
  EXPECT_THAT(sender.NextSend(), Completes(2));
  const ibv_wc failed = sender.NextSend();
  EXPECT_THAT(failed, Ends(3, IBV_WC_REM_ACCESS_ERR));
  EXPECT_EQ(failed.qp_num, sender.number());
  for (uint64_t id : {4, 5}) EXPECT_THAT(sender.NextSend(), Flushes(id));
  for (uint64_t id : {11, 12}) EXPECT_THAT(sender.NextReceive(), Flushes(id));
  for (uint64_t id : {21, 22}) EXPECT_THAT(receiver.NextReceive(), Flushes(id));

  EXPECT_THAT(copy, Holds(source.bytes()));
  EXPECT_THAT(after, IsUntouched());
  EXPECT_TRUE(near().RaisesNoEvent());
}

TEST_P(EveryLink, LocalErrorWaitsItsTurnBehindUnfinishedWork) {
  SKIP_UNLESS(Feature::kRnr);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  sender.PostAll({Send({}).Id(1), Send({PieceOf(source.data(), 8, kNoSuchKey)}).Id(2),
                  Write({source.All()}, target.At(0)).Id(3)});
  EXPECT_TRUE(sender.send_cq().StaysEmpty());
  receiver.PostReceive({});
  EXPECT_THAT(sender.NextSend(), Completes(1));
  EXPECT_THAT(sender.NextSend(), Ends(2, IBV_WC_LOC_PROT_ERR));
  EXPECT_THAT(sender.NextSend(), Flushes(3));
  EXPECT_THAT(target, IsUntouched());
  EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
}

TEST_P(EveryLink, ErrorLeavesOtherQpsAlone) {
  const Pair failing = ConnectedPair();
  const Pair sound = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  EXPECT_TRUE(
      failing.near.IsRefused(Write({source.All()}, {0, kNoSuchKey}), IBV_WC_REM_ACCESS_ERR));
  EXPECT_TRUE(Carries(sound.near, sound.far));
}

TEST_P(EveryPath, SendLongerThanTheReceiveFailsBothEnds) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage + 1);
  Region target = far().Register(2 * kPage);
  receiver.PostReceive({target.Piece(0, kPage)}, 1);
  receiver.PostReceive({target.All()}, 2);

  EXPECT_TRUE(sender.IsRefused(Send({source.All()}), IBV_WC_REM_INV_REQ_ERR));
  EXPECT_THAT(receiver.NextReceive(), Ends(1, IBV_WC_LOC_LEN_ERR));
  EXPECT_THAT(receiver.NextReceive(), Flushes(2));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
  // The completion has told the receiver, so no event does. But every Terminate has one.
  EXPECT_EQ(static_cast<bool>(far().RaisesNoEvent()), !TheCard().iwarp());
  target.Store(Bytes(kPage));  // What the failed receive's own buffer holds is undefined.
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, WriteWithImmediateAndABadKeyFailsItsReceive) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(64);
  const Region target = far().Register(64, {.access = IBV_ACCESS_LOCAL_WRITE});
  receiver.PostReceive({}, 1);

  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, target.At(0)).WithImmediate(1),
                               IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(receiver.NextReceive(), Ends(1, IBV_WC_LOC_ACCESS_ERR));
  EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, MisalignedAtomicIsAnInvalidRequest) {
  SKIP_UNLESS(Feature::kAtomics);
  auto [sender, receiver] = ConnectedPair();
  const Region result = near().Register(8);
  const Region target = far().Register(kPage);

  EXPECT_TRUE(sender.IsRefused(FetchAdd(result.All(), target.At(4), 1), IBV_WC_REM_INV_REQ_ERR));
  // IBA 11.6.3.2 counts it among the access violations, although the NAK says otherwise.
  EXPECT_EQ(far().NextEvent(), (Event{TheCard().Raises(IBV_EVENT_QP_ACCESS_ERR), receiver.qp()}));
  EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, EndsThatDisagreeOnTheMtuFailOnceItMatters) {
  SKIP_UNLESS(Feature::kAcknowledgements);
  const Region source = near().RegisterNoise(kPage);
  for (const auto& [sending, receiving] :
       {std::pair(IBV_MTU_1024, IBV_MTU_512), std::pair(IBV_MTU_512, IBV_MTU_1024)}) {
    auto [sender, receiver] = UnconnectedPair();
    sender.Connect(sender.PeerFor(receiver), {.mtu = sending});
    receiver.Connect(receiver.PeerFor(sender), {.mtu = receiving});
    const Region target = far().Register(kPage);

    EXPECT_THAT(sender.Run(Write({source.Piece(0, 512)}, target.At(0))), Succeeded());
    EXPECT_TRUE(sender.IsRefused(Write({source.All()}, target.At(0)), IBV_WC_REM_INV_REQ_ERR));
    EXPECT_THAT(target, Holds(Slice(source.bytes(), 0, 512)));
  }
}

TEST_F(OneDevice, ReadOnUcIsAQpOperationError) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  const Region target = near().Register(64);
  const Region source = far().RegisterNoise(64);

  EXPECT_THAT(sender.Run(Read({target.All()}, source.At(0))), HasStatus(IBV_WC_LOC_QP_OP_ERR));
  EXPECT_EQ(sender.state(), TheCard().StateAfterUnreliableSendFails());
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, UcSendErrorStopsOnlyTheSendQueueUntilItIsRestarted) {
  SKIP_UNLESS(Feature::kUc, Feature::kSqError);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  sender.PostReceive({}, 11);

  sender.PostAll({Send({PieceOf(&sender, 8, kNoSuchKey)}).Id(1), Send({}).Id(2)});
  EXPECT_THAT(sender.NextSend(), Ends(1, IBV_WC_LOC_PROT_ERR));
  EXPECT_THAT(sender.NextSend(), Flushes(2));
  EXPECT_EQ(sender.state(), IBV_QPS_SQE);
  EXPECT_THAT(sender.Run(Send({}).Id(3)), Flushes(3));

  EXPECT_THAT(receiver.Run(Send({})), Succeeded());
  EXPECT_THAT(sender.NextReceive(), Completes(11));

  sender.MoveTo(IBV_QPS_RTS);
  EXPECT_TRUE(Carries(sender, receiver));
}

TEST_P(EveryLink, UcSendWithNoReceiveIsLost) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  const Region source = near().RegisterNoise(kPage);
  const Region marker = far().Register(1);

  EXPECT_THAT(sender.Run(Send({source.All()})), Succeeded());
  EXPECT_THAT(sender.Run(Write({source.Piece(0, 1)}, marker.At(0))), Succeeded());
  ASSERT_TRUE(Eventually([&] { return marker.data()[0] != 0; }));
  EXPECT_TRUE(Carries(sender, receiver));
}

TEST_P(EveryLink, UcSendLongerThanTheReceiveFailsOnlyTheReceiver) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  const Region source = near().RegisterNoise(65);
  const Region target = far().Register(64);
  receiver.PostReceive({target.All()}, 1);

  EXPECT_THAT(sender.Run(Send({source.All()})), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Ends(1, IBV_WC_LOC_LEN_ERR));
  EXPECT_EQ(sender.state(), IBV_QPS_RTS);
  EXPECT_EQ(target.data()[64], 0);
}

}  // namespace
}  // namespace vrnic::test
