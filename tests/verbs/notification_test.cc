// Completion events (IBA 11.4.2.2), and how events of either kind end with their object.
#include <fcntl.h>

#include <atomic>
#include <thread>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

// A connection whose receiver has a completion channel, and receives enough for any test.
struct Listener {
  Listener(const Device& near, const Device& far)
      : channel(far), sender(near), receiver(far, {.cq = {.channel = channel.get()}}) {
    Connect(sender, receiver);
    for (int i = 0; i < 32; ++i) receiver.PostReceive({});
  }

  const CompletionQueue& cq() const { return receiver.receive_cq(); }
  void Deliver(const Work& work = Send({})) const { ASSERT_THAT(sender.Run(work), Succeeded()); }

  Channel channel;
  Endpoint sender;
  Endpoint receiver;
};

TEST_P(EveryLink, EachArmingGivesOneEvent) {
  const Listener listener(near(), far());
  listener.Deliver();
  EXPECT_THAT(listener.cq().Next(), Succeeded());
  EXPECT_TRUE(listener.channel.StaysSilent());

  // More rounds than an mlx5 CQ has arming sequence numbers.
  for (int round = 0; round < 6; ++round) {
    listener.cq().Arm();
    listener.cq().Arm();
    listener.Deliver();
    listener.Deliver();
    ASSERT_EQ(listener.channel.NextEvent(), listener.cq().get());
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(listener.cq().Poll());
  }
  listener.Deliver();
  EXPECT_TRUE(listener.channel.StaysSilent());
}

TEST_P(EveryLink, ArmingAnEmptyCqGivesNoEvent) {
  const Listener listener(near(), far());
  listener.Deliver();
  listener.cq().Next();
  listener.cq().Arm();
  EXPECT_TRUE(listener.channel.StaysSilent());
}

TEST_P(EveryLink, SolicitedArmingWaitsForASolicitedMessage) {
  const Listener listener(near(), far());
  for (const Work& solicited :
       {Send({}).Solicited(), Write({}, Remote{}).WithImmediate(1).Solicited()}) {
    if (solicited.request().opcode != IBV_WR_SEND && !TheCard().Has(Feature::kImmediates)) continue;
    listener.cq().ArmForSolicited();
    listener.Deliver();
    EXPECT_TRUE(listener.channel.StaysSilent());
    listener.Deliver(solicited);
    EXPECT_EQ(listener.channel.NextEvent(), listener.cq().get());
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(listener.cq().Poll());
  }
}

TEST_F(OneDevice, ErrorCompletionCountsAsSolicited) {
  const Listener listener(near(), far());
  listener.cq().ArmForSolicited();
  listener.receiver.MoveTo(IBV_QPS_ERR);
  EXPECT_EQ(listener.channel.NextEvent(), listener.cq().get());
}

TEST_F(OneDevice, ArmingForAnyCompletionOverridesSolicitedArming) {
  const Listener listener(near(), far());
  listener.cq().ArmForSolicited();
  WaitAWhile();
  listener.cq().Arm();
  listener.Deliver();
  EXPECT_EQ(listener.channel.NextEvent(), listener.cq().get());
}

TEST_F(OneDevice, SolicitedArmingDoesNotNarrowAnEarlierArming) {
  const Listener listener(near(), far());
  listener.cq().Arm();
  WaitAWhile();
  listener.cq().ArmForSolicited();
  listener.Deliver();
  EXPECT_EQ(listener.channel.NextEvent(), listener.cq().get());
}

TEST_F(OneDevice, ChannelTellsItsCqsApartAndCanBeNonBlocking) {
  const Listener listener(near(), far());
  const int descriptor = listener.channel.get()->fd;
  ASSERT_EQ(fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK), 0);
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  EXPECT_EQ(ibv_get_cq_event(listener.channel.get(), &cq, &cq_context), -1);
  EXPECT_EQ(errno, EAGAIN);

  listener.cq().Arm();
  listener.receiver.send_cq().Arm();
  listener.receiver.Post(Write({}, Remote{}));
  EXPECT_EQ(listener.channel.NextEvent(), listener.receiver.send_cq().get());
  listener.Deliver();
  EXPECT_EQ(listener.channel.NextEvent(), listener.cq().get());
}

// The loop of ibv_get_cq_event(3): arm, poll what is there, and only then sleep.
TEST_P(EveryLink, EventLoopNeverSleepsThroughACompletion) {
  const Channel channel(near());
  const Endpoint sender = NewEndpoint(near(), {.cq = {.channel = channel.get()}});
  const Endpoint receiver = NewEndpoint(far());
  Connect(sender, receiver);
  for (int round = 0; round < 1000; ++round) {
    sender.Post(Write({}, Remote{}));
    for (sender.send_cq().Arm(); !sender.send_cq().Poll(); sender.send_cq().Arm()) {
      ASSERT_EQ(channel.NextEvent(), sender.send_cq().get());
    }
  }
}

int Moderate(const CompletionQueue& cq, uint16_t count, uint16_t period_us) {
  ibv_modify_cq_attr change = {IBV_CQ_ATTR_MODERATE, {count, period_us}};
  return ibv_modify_cq(cq.get(), &change);
}

TEST_F(OneDevice, ModerationHoldsALoneEventBackForItsPeriod) {
  SKIP_UNLESS(Feature::kModeration);
  const uint16_t period_us = far().attributes().cq_mod_caps.max_cq_period;
  const Listener listener(near(), far());
  ASSERT_EQ(Moderate(listener.cq(), far().attributes().cq_mod_caps.max_cq_count, 1), 0);
  ASSERT_EQ(Moderate(listener.cq(), 8, period_us), 0);
  if (period_us != UINT16_MAX) {
    EXPECT_EQ(Moderate(listener.cq(), 8, period_us + 1), EINVAL);
  }

  for (const int completions : {1, 8, 1}) {
    listener.cq().Arm();
    const Stopwatch stopwatch;
    for (int i = 0; i < completions; ++i) listener.Deliver();
    EXPECT_EQ(listener.channel.NextEvent(), listener.cq().get());
    EXPECT_GE(stopwatch.elapsed_ms(), completions < 8 ? period_us / 1000.0 : 0);
    for (int i = 0; i < completions; ++i) EXPECT_TRUE(listener.cq().Poll());
  }
}

TEST_F(OneDevice, DestroyingACqWaitsUntilItsEventIsAcknowledged) {
  SKIP_UNLESS(Feature::kEventAcknowledgements);
  const Channel channel(near());
  auto endpoint = std::make_unique<Endpoint>(near(), QpOptions{.cq = {.channel = channel.get()}});
  const Endpoint peer(far());
  Connect(*endpoint, peer);
  endpoint->send_cq().Arm();
  endpoint->Post(Write({}, Remote{}));
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  ASSERT_TRUE(channel.HasEventSoon());
  ASSERT_EQ(ibv_get_cq_event(channel.get(), &cq, &cq_context), 0);

  std::atomic<bool> destroyed = false;
  std::jthread destroyer([&] {
    endpoint.reset();
    destroyed = true;
  });
  std::this_thread::sleep_for(milliseconds(100));
  ASSERT_FALSE(destroyed);
  ibv_ack_cq_events(cq, 1);
  EXPECT_TRUE(Eventually([&] { return destroyed.load(); }));
}

// Such an event would hand the program a pointer to freed memory.
TEST_F(OneDevice, UnreadEventOfADestroyedCqIsWithdrawn) {
  const Channel channel(near());
  std::vector<Endpoint> peers;
  std::unique_ptr<Endpoint> endpoints[3];
  for (std::unique_ptr<Endpoint>& endpoint : endpoints) {
    endpoint = std::make_unique<Endpoint>(near(), QpOptions{.cq = {.channel = channel.get()}});
    Connect(*endpoint, peers.emplace_back(far()));
    endpoint->send_cq().Arm();
    ASSERT_THAT(endpoint->Run(Write({}, Remote{})), Succeeded());
  }

  endpoints[1].reset();
  EXPECT_EQ(channel.NextEvent(), endpoints[0]->send_cq().get());
  EXPECT_EQ(channel.NextEvent(), endpoints[2]->send_cq().get());
  EXPECT_TRUE(channel.StaysSilent());
}

TEST_F(OneDevice, UnreadEventOfADestroyedQpIsWithdrawn) {
  const Region source = near().RegisterNoise(8);
  Pair pairs[] = {ConnectedPair(), ConnectedPair(), ConnectedPair()};
  for (const Pair& pair : pairs) {
    ASSERT_TRUE(pair.near.IsRefused(Write({source.All()}, Remote{}), IBV_WC_REM_ACCESS_ERR));
  }

  pairs[1].far.DestroyQp();
  EXPECT_EQ(far().NextEvent(),
            (Event{TheCard().Raises(IBV_EVENT_QP_ACCESS_ERR), pairs[0].far.qp()}));
  EXPECT_EQ(far().NextEvent(),
            (Event{TheCard().Raises(IBV_EVENT_QP_ACCESS_ERR), pairs[2].far.qp()}));
  EXPECT_TRUE(far().RaisesNoEvent());
}

TEST_F(OneDevice, DestroyingAQpWaitsUntilItsEventIsAcknowledged) {
  SKIP_UNLESS(Feature::kEventAcknowledgements);
  const Region source = near().RegisterNoise(8);
  Pair pair = ConnectedPair();
  pair.near.Post(Write({source.All()}, Remote{}));
  ibv_async_event event = {};
  ASSERT_TRUE(ReadableWithin(far().context()->async_fd, kPatience));
  ASSERT_EQ(ibv_get_async_event(far().context(), &event), 0);

  std::atomic<bool> destroyed = false;
  std::jthread destroyer([&] {
    pair.far.DestroyQp();
    destroyed = true;
  });
  std::this_thread::sleep_for(milliseconds(100));
  ASSERT_FALSE(destroyed);
  ibv_ack_async_event(&event);
  EXPECT_TRUE(Eventually([&] { return destroyed.load(); }));
}

}  // namespace
}  // namespace vrnic::test
