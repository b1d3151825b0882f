// Completion queues: polling, overrun, resizing and timestamps.
#include <atomic>
#include <thread>
#include <utility>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

constexpr QpOptions kExtendedCalls = {.cq = {.calls = Calls::kExtended}};

// Leaves `count` completions in the receiver's CQ, with ids from `first`.
void Deliver(const Pair& pair, uint64_t first, uint64_t count) {
  for (uint64_t id = first; id < first + count; ++id) {
    pair.far.PostReceive({}, id);
    ASSERT_THAT(pair.near.Run(Send({})), Succeeded());
  }
}

TEST_F(OneDevice, ExtendedPollingShowsOneCompletionOnce) {
  SKIP_UNLESS(Feature::kExtendedPolling);
  auto [sender, receiver] = ConnectedPair(kExtendedCalls);
  ibv_cq_ex* const cq = sender.send_cq().extended();
  ibv_poll_cq_attr none = {};
  EXPECT_EQ(ibv_start_poll(cq, &none), ENOENT);

  sender.Post(Write({}, Remote{}).Id(1));
  ASSERT_TRUE(Eventually([&] { return ibv_start_poll(cq, &none) == 0; }));
  EXPECT_EQ(cq->wr_id, 1);
  EXPECT_EQ(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
  EXPECT_EQ(ibv_start_poll(cq, &none), ENOENT);
}

TEST_F(OneDevice, TwoPollingThreadsShareTheCompletionsExactly) {
  constexpr int kCount = 1000;
  const Pair pair = ConnectedPair({.depth = kCount, .cq = {kCount, Calls::kExtended}});
  std::vector<std::atomic<int>> seen(kCount);
  std::atomic<int> total = 0;
  const auto poll = [&] {
    Eventually([&] {
      while (const std::optional<ibv_wc> completion = pair.near.send_cq().Poll()) {
        ++seen.at(completion->wr_id);
        ++total;
      }
      return total >= kCount;
    });
  };
  {
    const std::jthread threads[] = {std::jthread(poll), std::jthread(poll)};
    for (int id = 0; id < kCount; ++id) pair.near.Post(Write({}, Remote{}).Id(id));
  }
  for (int id = 0; id < kCount; ++id) ASSERT_EQ(seen[id], 1) << "request " << id;
  EXPECT_TRUE(pair.near.send_cq().StaysEmpty());
}

TEST_F(OneDevice, CqHoldsAsManyCompletionsAsItSays) {
  const Pair pair = ConnectedPair({.depth = 128, .cq = {.depth = 5}});
  const int capacity = pair.far.receive_cq().get()->cqe;
  EXPECT_GE(capacity, 5);
  for (int round = 0; round < 3; ++round) {
    Deliver(pair, 0, capacity);
    for (int id = 0; id < capacity; ++id) ASSERT_THAT(pair.far.NextReceive(), Completes(id));
  }
  EXPECT_TRUE(far().RaisesNoEvent());
}

TEST_P(EveryLink, OverrunFailsTheCqAndItsQpAndOverwritesNothing) {
  SKIP_UNLESS(Feature::kOverrunDetection);
  auto [sender, receiver] = ConnectedPair({.depth = 256, .cq = {.depth = 4}});
  const Pair other = ConnectedPair();
  const int capacity = sender.send_cq().get()->cqe;
  for (int id = 0; id < capacity + 3; ++id) sender.Post(Write({}, Remote{}).Id(id));

  const Event events[] = {near().NextEvent(), near().NextEvent()};
  EXPECT_THAT(events, testing::UnorderedElementsAre(Event{IBV_EVENT_CQ_ERR, sender.send_cq().get()},
                                                    Event{IBV_EVENT_QP_FATAL, sender.qp()}));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  for (int id = 0; id < capacity; ++id) EXPECT_THAT(sender.NextSend(), Completes(id));
  EXPECT_TRUE(near().RaisesNoEvent());
  EXPECT_TRUE(Carries(other.near, other.far));
}

TEST_F(OneDevice, OverrunFailsEveryQpThatUsesTheCq) {
  SKIP_UNLESS(Feature::kOverrunDetection);
  const CompletionQueue cq(near(), {.depth = 1});
  const Endpoint busy(near(), {.depth = 256, .shared_cq = cq.get()});
  const Endpoint idle(near(), {.shared_cq = cq.get()});
  Connect(busy, idle);
  for (int i = 0; i < cq.get()->cqe + 2; ++i) busy.Post(Write({}, Remote{}));

  const Event events[] = {near().NextEvent(), near().NextEvent(), near().NextEvent()};
  EXPECT_THAT(events, testing::UnorderedElementsAre(Event{IBV_EVENT_CQ_ERR, cq.get()},
                                                    Event{IBV_EVENT_QP_FATAL, busy.qp()},
                                                    Event{IBV_EVENT_QP_FATAL, idle.qp()}));
  EXPECT_EQ(idle.state(), IBV_QPS_ERR);
}

TEST_F(OneDevice, DestroyedQpsCompletionsLeaveASharedCq) {
  SKIP_UNLESS(Feature::kCqCleaning);
  const CompletionQueue cq(near());
  const Endpoint staying(near(), {.shared_cq = cq.get()});
  Endpoint leaving(near(), {.shared_cq = cq.get()});
  for (const Endpoint* endpoint : {&std::as_const(leaving), &staying}) {
    endpoint->Connect({}, {}, IBV_QPS_INIT);
    endpoint->PostReceive({}, endpoint->number());
    endpoint->MoveTo(IBV_QPS_ERR);
  }
  leaving.DestroyQp();
  EXPECT_THAT(cq.Next(), Flushes(staying.number()));
  EXPECT_TRUE(cq.StaysEmpty());
}

TEST_F(OneDevice, DestroyedQpsCompletionsMakeRoomForOthers) {
  SKIP_UNLESS(Feature::kCqCompaction);
  const CompletionQueue cq(near(), {.depth = 8});
  const Endpoint staying(near(), {.depth = 256, .shared_cq = cq.get()});
  Endpoint leaving(near(), {.shared_cq = cq.get()});
  for (const Endpoint* endpoint : {&staying, &std::as_const(leaving)}) {
    endpoint->Connect({}, {}, IBV_QPS_INIT);
    for (uint64_t id = 0; id < 4; ++id) endpoint->PostReceive({}, id);
    endpoint->MoveTo(IBV_QPS_ERR);
  }

  leaving.DestroyQp();
  for (int id = 4; id < cq.get()->cqe; ++id) staying.PostReceive({}, id);
  EXPECT_TRUE(near().RaisesNoEvent());
  for (int id = 0; id < cq.get()->cqe; ++id) {
    const ibv_wc completion = cq.Next();
    EXPECT_THAT(completion, Flushes(id));
    EXPECT_EQ(completion.qp_num, staying.number());
  }
  EXPECT_FALSE(cq.Poll());
}

TEST_P(EveryLink, ResizeKeepsUnpolledCompletionsInOrder) {
  SKIP_UNLESS(Feature::kCqResize);
  const Pair pair = ConnectedPair({.depth = 128, .cq = {.depth = 7}});
  ibv_cq* const cq = pair.far.receive_cq().get();
  uint64_t delivered = 0;
  uint64_t polled = 0;
  // Each round starts at another place in the ring.
  for (const int depth : {60, 15, 100, 7, 31}) {
    SCOPED_TRACE(depth);
    Deliver(pair, delivered, 5);
    delivered += 5;
    ASSERT_EQ(ibv_resize_cq(cq, depth), 0);
    EXPECT_GE(cq->cqe, depth);
    Deliver(pair, delivered, depth - 5);
    delivered += depth - 5;
    while (polled < delivered) ASSERT_THAT(pair.far.NextReceive(), Completes(polled++));
    ASSERT_FALSE(pair.far.receive_cq().Poll());
  }
  EXPECT_TRUE(far().RaisesNoEvent());
}

TEST_P(EveryLink, ResizeDuringTrafficLosesNothing) {
  SKIP_UNLESS(Feature::kCqResize);
  constexpr uint64_t kBatch = 50;
  auto [sender, receiver] = ConnectedPair();
  for (uint64_t round = 0; round < 10; ++round) {
    for (uint64_t id = 0; id < kBatch; ++id) sender.Post(Write({}, Remote{}).Id(id));
    ASSERT_EQ(ibv_resize_cq(sender.send_cq().get(), round % 2 == 0 ? 100 : 1000), 0);
    for (uint64_t id = 0; id < kBatch; ++id) ASSERT_THAT(sender.NextSend(), Completes(id));
  }
}

TEST_F(OneDevice, ResizeThatCannotBeDoneChangesNothing) {
  SKIP_UNLESS(Feature::kCqResize);
  const Pair pair = ConnectedPair({.depth = 256});
  ibv_cq* const cq = pair.far.receive_cq().get();
  const int capacity = cq->cqe;
  Deliver(pair, 0, 200);

  EXPECT_EQ(ibv_resize_cq(cq, 3), EINVAL);
  EXPECT_EQ(cq->cqe, capacity);
  Deliver(pair, 200, 1);
  for (uint64_t id = 0; id <= 200; ++id) ASSERT_THAT(pair.far.NextReceive(), Completes(id));
}

uint64_t ReadDeviceClock(const Device& device) {
  ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  Must(ibv_query_rt_values_ex(device.context(), &values), "ibv_query_rt_values_ex");
  return values.raw_clock.tv_sec * 1'000'000'000 + values.raw_clock.tv_nsec;
}

uint64_t NextTimestamp(const CompletionQueue& cq) {
  ibv_poll_cq_attr none = {};
  const bool polled = Eventually([&] { return ibv_start_poll(cq.extended(), &none) == 0; });
  Must(polled ? 0 : ETIMEDOUT, "ibv_start_poll");
  const uint64_t timestamp = ibv_wc_read_completion_ts(cq.extended());
  ibv_end_poll(cq.extended());
  return timestamp;
}

TEST_F(OneDevice, DeviceClockRunsAtItsStatedRate) {
  SKIP_UNLESS(Feature::kTimestamps, Feature::kExtendedPolling);
  const Stopwatch outer;
  const uint64_t start = ReadDeviceClock(near());
  WaitAWhile();
  const double ticks = ReadDeviceClock(near()) - start;
  const double elapsed_ms = ticks / near().attributes().hca_core_clock;  // The rate is in kHz.
  EXPECT_GE(elapsed_ms, kWhile.count());
  EXPECT_LE(elapsed_ms, outer.elapsed_ms());
}

TEST_P(EveryLink, TimestampsLieBetweenReadingsOfTheDeviceClock) {
  SKIP_UNLESS(Feature::kTimestamps, Feature::kExtendedPolling);
  auto [sender, receiver] = ConnectedPair(
      {.cq = {.calls = Calls::kExtended, .extra_fields = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP}});
  for (int round = 0; round < 20; ++round) {
    const uint64_t near_before = ReadDeviceClock(near());
    const uint64_t far_before = ReadDeviceClock(far());
    receiver.PostReceive({});
    sender.Post(Send({}));
    const uint64_t sent = NextTimestamp(sender.send_cq());
    const uint64_t received = NextTimestamp(receiver.receive_cq());
    ASSERT_GE(sent, near_before);
    ASSERT_LE(sent, ReadDeviceClock(near()));
    ASSERT_GE(received, far_before);
    ASSERT_LE(received, ReadDeviceClock(far()));
  }
}

}  // namespace
}  // namespace vrnic::test
