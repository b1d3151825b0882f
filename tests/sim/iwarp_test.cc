// The iWARP transport in virtual time: over the local stream, and over one that is cut at random.
#include <gmock/gmock.h>

#include <cstring>

#include "daemon/fabric/local_stream.h"
#include "tests/sim/framed_stream.h"
#include "tests/sim/iwarp_end.h"

namespace vrnic::daemon::sim::iwarp {
namespace {

using std::chrono::milliseconds;
using ::testing::ElementsAre;

void Join(World& world, End& initiator, End& responder, bool framed,
          ReadyToReceive ready = ReadyToReceive::kWrite, uint32_t depth = 4) {
  std::array<std::unique_ptr<Stream>, 2> streams;
  if (framed) {
    const bool crc = world.Roll(2) == 0;
    const Framing there{crc, world.Roll(2) == 0};
    const Framing back{crc, world.Roll(2) == 0};
    const auto ways = std::make_shared<std::array<ByteWay, 2>>();
    streams = {MakeFramedStream(world, ways, 0, there, back),
               MakeFramedStream(world, ways, 1, back, there)};
  } else {
    const StreamSite site{nullptr, &world.copies.buffers()};
    streams = MakeLocalStream({site, site}).value();
  }
  responder.Begin(std::move(streams[1]), {.ready_to_receive = ready}, depth);
  initiator.Begin(std::move(streams[0]), {.initiator = true, .ready_to_receive = ready}, depth);
}

std::vector<uint8_t> NoiseOf(uint32_t seed, size_t length) {
  std::vector<uint8_t> bytes(length);
  std::ranges::generate(bytes, std::mt19937(seed));
  return bytes;
}

// Both ends send at once, and then one closes with its work still posted.
void RunTraffic(uint32_t seed) {
  constexpr uint32_t kCount = 30;
  constexpr uint32_t kLaneBytes = 8000;
  constexpr uint32_t kSum = kCount * kLaneBytes;
  constexpr Opcode kChoices[] = {Opcode::kSend,  Opcode::kSendWithImmediate,  Opcode::kRead,
                                 Opcode::kWrite, Opcode::kWriteWithImmediate, Opcode::kFetchAdd};
  struct Plan {
    Opcode opcode;
    uint32_t lane;
    uint32_t length;
    bool received;
  };

  World world(seed);
  End ends[] = {{world, 1, kErdmaModel, world.Roll(2) == 0},
                {world, 2, kErdmaModel, world.Roll(2) == 0}};
  Join(world, ends[0], ends[1], /*framed=*/world.Roll(3) != 0,
       static_cast<ReadyToReceive>(1 + world.Roll(3)), 1 + world.Roll(4));
  static const std::vector<uint8_t> before[] = {NoiseOf(1, kSum), NoiseOf(2, kSum)};
  for (uint32_t side = 0; side < 2; ++side) {
    memcpy(ends[side].memory().data(), before[side].data(), kSum);
  }

  std::vector<Plan> plans[2];
  for (uint32_t index = 0; index < kCount; ++index) {
    const uint32_t side = world.Roll(2);
    const Opcode opcode = kChoices[world.Roll(std::size(kChoices))];
    const bool atomic = opcode == Opcode::kFetchAdd;
    const Plan plan{opcode, index * kLaneBytes,
                    atomic ? 8 : world.Roll(world.Roll(3) == 0 ? 5 : kLaneBytes),
                    !atomic && opcode != Opcode::kRead && opcode != Opcode::kWrite};
    if (plan.received) ends[1 - side].PostReceive(plan.lane, plan.lane, kLaneBytes);
    ends[side].PostTo(ends[1 - side],
                      {.id = plan.lane,
                       .opcode = opcode,
                       .flags = static_cast<uint8_t>(world.Roll(4) == 0 ? abi::kNativeFence : 0),
                       .immediate = plan.lane,
                       .remote_address = atomic ? kSum : plan.lane,
                       .swap_or_add = 1},
                      plan.lane, plan.length);
    plans[side].push_back(plan);
    if (world.Roll(4) == 0) world.RunFor(std::chrono::microseconds(world.Roll(2000)));
  }
  const uint32_t closer = world.Roll(2);
  ASSERT_TRUE(world.RunUntil(
      [&] { return ends[1 - closer].Completions(false).size() == plans[1 - closer].size(); },
      std::chrono::seconds(5)));
  world.RunFor(milliseconds(world.Roll(2)));
  ASSERT_EQ(ends[closer].qp().Modify({.state = QpState::kSqd}), absl::OkStatus());
  ASSERT_TRUE(world.RunUntil([&] { return ends[0].ended && ends[1].ended; }, milliseconds(5000)));

  for (uint32_t side = 0; side < 2; ++side) {
    const End& own = ends[side];
    const End& peer = ends[1 - side];
    const auto sends = own.Completions(/*received=*/false);
    const auto receives = peer.Completions(/*received=*/true);
    ASSERT_EQ(sends.size(), plans[side].size());
    EXPECT_EQ(own.qp().last_error(), "");
    auto send = sends.begin();
    auto receive = receives.begin();
    uint64_t atomics = 0;
    for (const Plan& plan : plans[side]) {
      ASSERT_EQ(send->status, Status::kSuccess);
      ASSERT_EQ(send++->id, plan.lane);
      if (plan.opcode == Opcode::kFetchAdd) {
        EXPECT_EQ(Word(own, plan.lane), atomics++);
        continue;
      }
      const bool reads = plan.opcode == Opcode::kRead;
      const uint8_t* const got = &(reads ? own : peer).memory()[plan.lane];
      EXPECT_EQ(memcmp(got, &before[reads ? 1 - side : side][plan.lane], plan.length), 0);
      EXPECT_EQ(got[plan.length], before[reads ? side : 1 - side][plan.lane + plan.length]);
      if (!plan.received) continue;
      ASSERT_NE(receive, receives.end());
      EXPECT_EQ(std::tuple(receive->status, receive->id, receive->opcode, receive->length),
                std::tuple(Status::kSuccess, plan.lane, plan.opcode, plan.length));
      EXPECT_EQ(receive++->immediate, plan.opcode == Opcode::kSend ? 0 : plan.lane);
    }
    EXPECT_EQ(receive, receives.end());
    EXPECT_EQ(Word(peer, kSum), atomics);
  }
}

TEST(IwarpTraffic, ArrivesOnceInOrderAndIntactBeforeAGracefulClose) {
  for (uint32_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RunTraffic(seed);
  }
}

// A bit of the stream is flipped, or the stream ends, at any byte.
void RunAccident(uint32_t seed) {
  constexpr uint32_t kCount = 8;
  constexpr uint32_t kLaneBytes = 700;
  World world(seed);
  End sender(world, 1);
  End receiver(world, 2);
  const Framing framing{/*crc=*/true, world.Roll(2) == 0};
  const auto near = std::make_shared<std::array<ByteWay, 2>>();
  const auto far = std::make_shared<std::array<ByteWay, 2>>();
  sender.Begin(MakeFramedStream(world, near, 0, framing, framing), {.initiator = true});
  receiver.Begin(MakeFramedStream(world, far, 1, framing, framing), {});
  for (uint32_t lane = 0; lane < kCount * kLaneBytes; lane += kLaneBytes) {
    memset(&sender.memory()[lane], 1 + world.Roll(255), kLaneBytes);
    receiver.PostReceive(lane, lane, kLaneBytes);
    sender.Post({.opcode = Opcode::kSend}, lane, kLaneBytes);
  }
  ASSERT_TRUE(world.RunUntil([&] { return sender.completed() == kCount; }, kWhile));

  std::string& bytes = (*far)[0].bytes = (*near)[0].bytes;
  const size_t at = world.Roll(bytes.size());
  if (world.Roll(2) == 0) {
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << world.Roll(8));
  } else {
    bytes.resize(at);
  }
  (*far)[0].lost = true;
  ASSERT_TRUE(world.RunUntil([&] { return receiver.ended.has_value(); }, kWhile));

  const auto receives = receiver.Completions(/*received=*/true);
  ASSERT_EQ(receives.size(), kCount);
  const size_t whole = at * kCount / (*near)[0].bytes.size();
  for (uint32_t index = 0; index < kCount; ++index) {
    const uint32_t lane = index * kLaneBytes;
    EXPECT_EQ(receives[index].id, lane);
    if (receives[index].status == Status::kSuccess) {
      EXPECT_LE(index, whole);
      EXPECT_EQ(memcmp(&receiver.memory()[lane], &sender.memory()[lane], kLaneBytes), 0);
    } else {
      EXPECT_GE(index + 1, whole);
    }
  }
  EXPECT_NE(receives.back().status, Status::kSuccess);
}

TEST(IwarpTraffic, WhatComesBeforeAnAccidentIsIntactAndTheRestFails) {
  for (uint32_t seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RunAccident(seed);
  }
}

class EachStream : public testing::TestWithParam<bool> {
 protected:
  void Connect(End& initiator, End& responder, ReadyToReceive ready = ReadyToReceive::kWrite,
               uint32_t depth = 4) {
    Join(world, initiator, responder, GetParam(), ready, depth);
  }

  World world{1};
  End a{world, 1};
  End b{world, 2};
};

INSTANTIATE_TEST_SUITE_P(Iwarp, EachStream, testing::Bool(),
                         [](const auto& each) { return each.param ? "Framed" : "Local"; });

TEST_P(EachStream, AResponderSendsNothingBeforeTheFirstFpdu) {
  Connect(a, b, ReadyToReceive::kNone);
  a.PostReceive(1, 0, 8);
  b.Post({.opcode = Opcode::kSend}, 0, 8);
  world.RunFor(kWhile);
  EXPECT_EQ(a.completed() + b.completed(), 0U);
  a.PostTo(b, {.opcode = Opcode::kWrite}, 0, 8);
  world.RunFor(kWhile);
  EXPECT_THAT(a.Statuses(true), ElementsAre(Status::kSuccess));
}

TEST_P(EachStream, ASendThatFindsNoReceiveSucceedsAndEndsTheConnection) {
  Connect(a, b);
  a.PostReceive(1, 0, 8);
  a.Post({.opcode = Opcode::kSend}, 0, 8);
  world.RunFor(kWhile);
  EXPECT_THAT(a.Statuses(false), ElementsAre(Status::kSuccess));
  EXPECT_THAT(a.Statuses(true), ElementsAre(Status::kFlushed));
  for (const End* end : {&a, &b}) {
    EXPECT_EQ(end->cause(), TerminateCause::kNoBuffer);
    EXPECT_EQ(end->status().terminate_sent, end == &b);
    EXPECT_EQ(end->qp().state(), QpState::kError);
    EXPECT_EQ(end->ended, 0);
  }
  a.Post({.opcode = Opcode::kSend}, 0, 8);
  world.RunFor(kWhile);
  EXPECT_THAT(a.Statuses(false), ElementsAre(Status::kSuccess, Status::kFlushed));
}

TEST_P(EachStream, ARefusedReadFailsAfterThoseBeforeItHaveSucceeded) {
  Connect(a, b);
  b.memory()[99'999] = 7;
  a.PostTo(b, {.opcode = Opcode::kRead}, 0, 100'000);
  a.PostTo(b, {.opcode = Opcode::kRead, .remote_address = Node::kMemoryBytes - 1}, 0, 2);
  a.PostTo(b, {.opcode = Opcode::kRead}, 0, 2);
  world.RunFor(10 * kWhile);
  EXPECT_THAT(a.Statuses(false),
              ElementsAre(Status::kSuccess, Status::kRemoteAccessError, Status::kFlushed));
  EXPECT_EQ(a.memory()[99'999], 7);
  EXPECT_EQ(a.cause(), TerminateCause::kOutOfBounds);
  EXPECT_EQ(a.status().terminate.size(), kMostTerminateBytes);
}

TEST_P(EachStream, ALocalErrorIsToldAsACatastrophe) {
  Connect(a, b, ReadyToReceive::kRead, /*depth=*/0);
  a.PostTo(b, {.opcode = Opcode::kWrite}, 0, 8);
  a.PostTo(b, {.opcode = Opcode::kRead}, 0, 8);
  world.RunFor(kWhile);
  EXPECT_THAT(a.Statuses(false), ElementsAre(Status::kSuccess, Status::kLocalQpOperationError));
  EXPECT_EQ(b.cause(), TerminateCause::kLocalCatastrophe);
  EXPECT_EQ(b.qp().state(), QpState::kError);
}

TEST_P(EachStream, AProgramCanTerminateOrAbort) {
  for (const QpState state : {QpState::kSqError, QpState::kError}) {
    End own(world, 3, kCxgb3Model);
    End peer(world, 4, kCxgb3Model);
    Connect(own, peer);
    peer.PostReceive(1, 0, 8);
    ASSERT_EQ(own.qp().Modify({.state = state}), absl::OkStatus());
    world.RunFor(kWhile);
    EXPECT_THAT(peer.Statuses(true), ElementsAre(Status::kFlushed));
    EXPECT_EQ(peer.qp().state(), QpState::kError);
    EXPECT_EQ(peer.status().terminate.empty(), state == QpState::kError);
    EXPECT_EQ(peer.ended, state == QpState::kError ? ECONNRESET : 0);
  }
}

TEST_P(EachStream, Cxgb3ReturnsToIdleAfterAGracefulCloseAndConnectsAgain) {
  End t3(world, 3, kCxgb3Model);
  for (End* peer : {&a, &b}) {
    Connect(*peer, t3);
    EXPECT_EQ(ErrnoOf(t3.qp().Modify({.state = QpState::kInit})), EINVAL);
    EXPECT_EQ(ErrnoOf(t3.qp().Modify({.access = Access::kNone})), EIO);
    t3.PostReceive(1, 0, 8);
    t3.PostReceive(2, 0, 8);
    peer->Post({.opcode = Opcode::kSend}, 0, 8);
    ASSERT_EQ(peer->qp().Modify({.state = QpState::kSqd}), absl::OkStatus());
    world.RunFor(kWhile);
    EXPECT_EQ(t3.qp().state(), QpState::kInit);
    EXPECT_EQ(peer->qp().state(), QpState::kError);
  }
  EXPECT_THAT(t3.Statuses(true),
              ElementsAre(Status::kSuccess, Status::kFlushed, Status::kSuccess, Status::kFlushed));
}

TEST_P(EachStream, Cxgb3SwitchesInboundReadsAndWritesForEachQp) {
  for (const Opcode allowed : {Opcode::kRead, Opcode::kWrite}) {
    End own(world, 3);
    End t3(world, 4, kCxgb3Model);
    const bool reads = allowed == Opcode::kRead;
    ASSERT_EQ(t3.qp().Modify({.access = reads ? Access::kRemoteRead : Access::kRemoteWrite}),
              absl::OkStatus());
    Connect(own, t3);
    own.PostTo(t3, {.opcode = allowed}, 0, 8);
    world.RunFor(kWhile);
    EXPECT_EQ(t3.qp().state(), QpState::kRts);
    own.PostTo(t3, {.opcode = reads ? Opcode::kWrite : Opcode::kRead}, 0, 8);
    world.RunFor(kWhile);
    EXPECT_EQ(own.cause(), TerminateCause::kAccessRights);
  }
}

TEST_P(EachStream, Cxgb3HasNoImmediates) {
  End t3(world, 3, kCxgb3Model);
  Connect(a, t3);
  t3.PostReceive(1, 0, 8);
  a.PostTo(t3, {.opcode = Opcode::kWriteWithImmediate}, 0, 8);
  world.RunFor(kWhile);
  EXPECT_EQ(a.cause(), TerminateCause::kUnexpectedOpcode);
}

TEST(IwarpClose, APeerThatNeverClosesItsHalfIsGivenUp) {
  World world(1);
  End end(world, 1);
  const auto ways = std::make_shared<std::array<ByteWay, 2>>();
  end.Begin(MakeFramedStream(world, ways, 0, {}, {}), {.initiator = true});
  ASSERT_EQ(end.qp().Modify({.state = QpState::kSqd}), absl::OkStatus());
  EXPECT_TRUE((*ways)[0].closed);
  ASSERT_TRUE(world.RunUntil([&] { return end.ended.has_value(); }));
  EXPECT_EQ(world.elapsed(), IwarpEndpoint::kPatience);
  EXPECT_EQ(end.qp().state(), QpState::kError);
}

}  // namespace
}  // namespace vrnic::daemon::sim::iwarp
