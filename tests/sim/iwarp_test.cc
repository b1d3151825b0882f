// The iWARP transport in virtual time: over the local stream, and over one that is cut at random.
#include <gmock/gmock.h>

#include <cstring>

#include "daemon/fabric/local_stream.h"
#include "daemon/models/model.h"
#include "daemon/transport/iwarp/endpoint.h"
#include "tests/sim/framed_stream.h"
#include "tests/sim/node.h"

namespace vrnic::daemon::sim::iwarp {
namespace {

using std::chrono::milliseconds;
using ::testing::Each;
using ::testing::ElementsAre;

constexpr Duration kWhile = milliseconds(100);

struct End : Node {
  End(World& world, uint32_t id, const Model& model = kErdmaModel, bool mapped = true)
      : Node(world, id, QpType::kRc, mapped, model) {}

  void Begin(std::unique_ptr<Stream> stream, StreamTerms terms, uint32_t depth = 4) {
    terms.outbound_reads = terms.inbound_reads = depth;
    ended.reset();
    static_cast<IwarpEndpoint&>(qp().transport())
        .Begin(std::move(stream), terms, Fault::kNone, [this](int error) { ended = error; });
  }
  // Before `ended` goes, since the handler sets it.
  ~End() { qp().Modify({.state = QpState::kError}).IgnoreError(); }

  std::vector<Status> Statuses(bool received) const {
    std::vector<Status> statuses;
    for (const auto& completion : Completions(received)) statuses.push_back(completion.status);
    return statuses;
  }
  const IwarpStatus& status() const { return *qp().transport().iwarp_status(); }
  TerminateCause cause() const { return TerminateHeader::Decode(status().terminate).cause; }

  std::optional<int> ended;
};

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

uint64_t Word(const Node& node, uint32_t offset) {
  uint64_t word;
  memcpy(&word, &node.memory()[offset], sizeof word);
  return word;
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
  std::vector<uint8_t> before[2];
  for (uint32_t side = 0; side < 2; ++side) {
    for (uint32_t i = 0; i < kSum; i += 4) {
      const uint32_t word = (i + side) * 2654435761U;
      memcpy(&ends[side].memory()[i], &word, sizeof word);
    }
    before[side].assign(ends[side].memory().begin(), ends[side].memory().end());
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
  for (uint32_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RunTraffic(seed);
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

struct Breakage {
  const char* name;
  TerminateCause cause;
  Segment segment;
  std::string payload;
  // A byte of the stream to change, after the marker that starts it.
  size_t at = 0;
  uint8_t flip = 0;
  bool crc = false;
};

template <typename Header>
std::string Encoded(const Header& header) {
  const typename Header::Bytes bytes = header.Encode();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<Breakage> Breakages(Key key) {
  using enum RdmapOpcode;
  using Cause = TerminateCause;
  const Key unknown{0x7700};
  const Segment send{.opcode = kSend, .number = 1};
  const Segment write{.opcode = kWrite, .stag = key};
  const Segment read{.opcode = kReadRequest, .number = 1};
  const Segment atomic{.opcode = kAtomicRequest, .number = 1};
  return {
      {"CRC", Cause::kCrc, write, "data", 16, 1, true},
      {"marker", Cause::kMarker, write, std::string(600, 'x'), 511, 4},
      {"short segment", Cause::kStreamCatastrophe, write, "", 2, 0x80},
      {"tagged version", Cause::kTaggedVersion, write, "data", 2, 2},
      {"untagged version", Cause::kUntaggedVersion, send, "data", 2, 2},
      {"RDMAP version", Cause::kRdmapVersion, send, "data", 3, 0x80},
      {"opcode", Cause::kUnexpectedOpcode, send, "data", 3, 0x0c},
      {"tagged Send", Cause::kUnexpectedOpcode, send, "data", 2, 0x80},
      {"queue", Cause::kInvalidQueue, send, "data", 11, 1},
      {"MSN", Cause::kInvalidMsn, {.opcode = kSend, .number = 2}, "data"},
      {"offset", Cause::kInvalidOffset, {.opcode = kSend, .number = 1, .offset = 4}, "data"},
      {"long Send", Cause::kMessageTooLong, send, "nine byte"},
      {"invalidate", Cause::kCannotInvalidate,
       Segment{.opcode = kSendInvalidate, .stag = unknown, .number = 1}, "data"},
      {"Write STag", Cause::kTaggedInvalidStag, {.stag = unknown}, "data"},
      {"Write bounds", Cause::kTaggedOutOfBounds, {.stag = key, .offset = UINT64_MAX - 1}, "data"},
      {"Read STag", Cause::kInvalidStag, read,
       Encoded(ReadRequestHeader{.length = 1, .source_stag = unknown})},
      {"short Read", Cause::kStreamCatastrophe, read, "data"},
      {"stray response", Cause::kUnexpectedOpcode, {.opcode = kReadResponse, .stag = key}, "data"},
      {"misaligned atomic", Cause::kStreamCatastrophe, atomic,
       Encoded(AtomicRequestHeader{.stag = key, .offset = 4, .swap_or_add = 1})},
      {"atomic opcode", Cause::kUnexpectedOpcode, atomic,
       Encoded(AtomicRequestHeader{.operation = 9, .stag = key})},
  };
}

std::string Written(const FpduWriter& writer) {
  std::vector<iovec> vectors;
  writer.Gather(vectors);
  return {static_cast<const char*>(vectors.at(0).iov_base), vectors.at(0).iov_len};
}

// The cause in the Terminate that ends a stream without markers.
std::optional<TerminateCause> CauseIn(const std::string& stream, bool crc) {
  FpduReader reader({.crc = crc});
  const std::span<std::byte> room = reader.Room();
  reader.Add(stream.copy(reinterpret_cast<char*>(room.data()), room.size()));
  Segment segment;
  for (Payload ulpdu; reader.Next(ulpdu) == Fault::kNone;) DecodeSegment(ulpdu.bytes, segment);
  if (segment.opcode != RdmapOpcode::kTerminate || segment.number != 1) return std::nullopt;
  const auto* start = reinterpret_cast<const char*>(segment.payload.bytes.data());
  return TerminateHeader::Decode({start, segment.bytes()}).cause;
}

TEST(IwarpBrokenStream, GetsItsTerminateAndChangesNothing) {
  for (size_t index = 0; index < Breakages({}).size(); ++index) {
    World world(1);
    End end(world, 1);
    Breakage breakage = Breakages(end.key())[index];
    SCOPED_TRACE(breakage.name);
    const Framing framing{breakage.crc, /*markers=*/true};
    const auto ways = std::make_shared<std::array<ByteWay, 2>>();
    end.Begin(MakeFramedStream(world, ways, 0, {.crc = breakage.crc}, framing), {});
    end.PostReceive(1, 0, 8);

    FpduWriter writer(framing);
    breakage.segment.payload = {std::as_bytes(std::span(breakage.payload))};
    writer.Add(breakage.segment, /*may_refer=*/false);
    writer.Add({.stag = end.key(), .payload = {std::as_bytes(std::span("later"))}}, false);
    std::string& bytes = (*ways)[1].bytes = Written(writer);
    bytes[4 + breakage.at] = static_cast<char>(bytes[4 + breakage.at] ^ breakage.flip);
    world.RunFor(kWhile);

    EXPECT_EQ(CauseIn((*ways)[0].bytes, breakage.crc), breakage.cause);
    EXPECT_TRUE((*ways)[0].closed);
    EXPECT_EQ(end.qp().state(), QpState::kError);
    EXPECT_THAT(end.Statuses(true), ElementsAre(testing::Ne(Status::kSuccess)));
    EXPECT_THAT(std::vector(&end.memory()[0], &end.memory()[1024]), Each(0));
  }
}

TEST(IwarpBrokenStream, MoreReadsThanTheIrdAreRefused) {
  World world(1);
  End end(world, 1);
  const auto ways = std::make_shared<std::array<ByteWay, 2>>();
  end.Begin(MakeFramedStream(world, ways, 0, {}, {}), {}, /*depth=*/2);
  FpduWriter writer({});
  const ReadRequestHeader::Bytes read =
      ReadRequestHeader{.length = 1, .source_stag = end.key()}.Encode();
  for (uint32_t number = 1; number <= 8; ++number) {
    writer.Add({.opcode = RdmapOpcode::kReadRequest, .number = number, .payload = {read}}, false);
  }
  (*ways)[1].bytes = Written(writer);
  world.RunFor(kWhile);
  EXPECT_EQ(CauseIn((*ways)[0].bytes, /*crc=*/false), TerminateCause::kInvalidMsn);
}

TEST(IwarpBrokenStream, AResponseThatOverrunsItsReadIsRefused) {
  World world(1);
  End end(world, 1);
  const auto ways = std::make_shared<std::array<ByteWay, 2>>();
  end.Begin(MakeFramedStream(world, ways, 0, {}, {}), {.initiator = true});
  end.Post({.opcode = Opcode::kRead}, 0, 4);
  world.RunFor(kWhile);
  FpduWriter writer({});
  writer.Add({.opcode = RdmapOpcode::kReadResponse,
              .stag = end.key(),
              .payload = {std::as_bytes(std::span("too long"))}},
             false);
  (*ways)[1].bytes = Written(writer);
  world.RunFor(kWhile);
  EXPECT_EQ(CauseIn((*ways)[0].bytes, /*crc=*/false), TerminateCause::kTaggedOutOfBounds);
  EXPECT_THAT(end.Statuses(false), ElementsAre(Status::kBadResponse));
  EXPECT_EQ(Word(end, 0), 0U);
}

}  // namespace
}  // namespace vrnic::daemon::sim::iwarp
