// Completion events and asynchronous events.
#include "tests/native/node.h"

namespace vrnic::test {
namespace {

class CqEvents : public TwoDevices {
 protected:
  CqEvents() { Check(Connect(link.a, link.b)); }

  void Deliver(bool solicited = false) {
    Check(link.b.PostReceive({}));
    EXPECT_THAT(a.Run(link.a, {.solicited = solicited}), Succeeded(0));
  }

  CompletionChannel channel = Check(CompletionChannel::Create(b.context));
  CompletionQueue cq =
      Check(CompletionQueue::Create(b.context, {.channel = &channel, .cookie = 0xc00c1e}));
  Link link{a.Qp(), b.Qp({.send_cq = &cq})};
};

TEST_F(CqEvents, EachArmingGivesOneEvent) {
  Deliver();
  EXPECT_THAT(channel.Wait(kQuiet), FailsWith(ETIMEDOUT));
  EXPECT_THAT(Check(cq.Next(kPatience)), Succeeded(0));
  for (int round = 0; round < 2; ++round) {
    Check(cq.Arm());
    Deliver();
    Deliver();
    EXPECT_EQ(Check(channel.Wait(kPatience)), 0xc00c1e);
    EXPECT_THAT(channel.Wait(kQuiet), FailsWith(ETIMEDOUT));
    for (int i = 0; i < 2; ++i) EXPECT_THAT(Check(cq.Next(kPatience)), Succeeded(0));
  }
}

TEST_F(CqEvents, SolicitedArmingIgnoresPlainSends) {
  Check(cq.Arm(/*solicited_only=*/true));
  Deliver();
  EXPECT_THAT(channel.Wait(kQuiet), FailsWith(ETIMEDOUT));
  Deliver(/*solicited=*/true);
  EXPECT_EQ(Check(channel.Wait(kPatience)), 0xc00c1e);
}

TEST_F(CqEvents, SleeperMissesNoCompletion) {
  for (int i = 0; i < 500; ++i) {
    Check(cq.Arm());
    Check(link.b.PostReceive({}));
    Check(link.a.PostSend({}));
    Check(channel.Wait(kPatience));
    ASSERT_THAT(Check(cq.Next(absl::ZeroDuration())), Succeeded(0));
    ASSERT_THAT(a.Next(), Succeeded(0));
  }
}

TEST_F(CqEvents, ModeratedEventComesEvenIfTheCountIsNotReached) {
  Check(cq.Moderate(16, absl::Milliseconds(2)));
  Check(cq.Arm());
  Deliver();
  EXPECT_EQ(Check(channel.Wait(kPatience)), 0xc00c1e);
}

using AsyncEvents = TwoDevices;

TEST_F(AsyncEvents, PortGoesDownAndUp) {
  EXPECT_FALSE(Check(admin.SetPortState("mlx5_1", 1, false)).active());
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kPortError, 1));
  EXPECT_FALSE(Check(b.context.QueryPort(1)).active());
  Check(admin.SetPortState("mlx5_1", 1, true));
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kPortActive, 1));
  EXPECT_THAT(a.context.WaitForEvent(kQuiet), FailsWith(ETIMEDOUT));
}

TEST_F(AsyncEvents, SrqLimitFiresOnce) {
  const auto srq = Check(SharedReceiveQueue::Create(b.domain, {.max_wr = 8, .cookie = 31}));
  const Link link{a.Qp(), b.Qp({.srq = &srq, .cookie = 32})};
  Check(Connect(link.a, link.b));
  Check(srq.PostReceives(std::vector<ReceiveRequest>(4)));
  Check(srq.ArmLimit(3));
  EXPECT_EQ(Check(srq.Query()).limit, 3);

  for (int i = 0; i < 3; ++i) EXPECT_THAT(a.Run(link.a, {}), Succeeded(0));
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kSrqLimitReached, 31));
  EXPECT_EQ(Check(srq.Query()).limit, 0);

  Check(link.b.MoveTo(QpState::kError));
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kLastWqeReached, 32));
}

TEST_F(AsyncEvents, CqOverruns) {
  const auto small = Check(CompletionQueue::Create(a.context, {.capacity = 3, .cookie = 41}));
  const Link link{a.Qp({.send_cq = &small}), b.Qp()};
  Check(Connect(link.a, link.b));
  Check(link.a.PostSends(std::vector<SendRequest>(4, {.opcode = Opcode::kWrite})));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kCqError, 41));
}

TEST_F(AsyncEvents, StoppingDaemonFlushesAndSaysSo) {
  const Link link = Connected(a, b);
  Check(link.a.PostReceive({.id = 9}));
  daemon.Stop();
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kDeviceFatal, 0));
  EXPECT_THAT(a.Next(), Ended(9, Status::kFlushed));
  EXPECT_THAT(a.cq.Next(kPatience), FailsWith(EIO));
}

}  // namespace
}  // namespace vrnic::test
