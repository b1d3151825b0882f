// Whatever the link does, each message arrives once, in order and intact, or fails.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "tests/sim/node.h"

namespace vrnic::daemon::sim {
namespace {

using std::chrono::microseconds;

constexpr uint32_t kRequests = 40;
// Each request has this much of both nodes' memory to itself. The counter comes after them all.
constexpr uint32_t kLane = 6000;
constexpr uint32_t kCounter = kRequests * kLane;

struct Planned {
  Opcode opcode;
  uint32_t offset;
  uint32_t length;

  bool consumes_receive() const {
    return opcode == Opcode::kSend || opcode == Opcode::kWriteWithImmediate;
  }
};

void FillDifferently(const Node& first, const Node& second) {
  for (uint32_t i = 0; i < kCounter; i += 4) {
    const uint32_t words[] = {i * 2654435761U | 0x01010101, i * 2246822519U & 0xfefefefe};
    memcpy(&first.memory()[i], &words[0], 4);
    memcpy(&second.memory()[i], &words[1], 4);
  }
}

uint64_t WordAt(const Node& node, uint32_t offset) {
  uint64_t word;
  memcpy(&word, &node.memory()[offset], sizeof word);
  return word;
}

bool SameBytes(const Node& first, const Node& second, uint32_t offset, uint32_t length) {
  return memcmp(&first.memory()[offset], &second.memory()[offset], length) == 0;
}

Planned PostAtRandom(World& world, Node& sender, const Node& target, uint32_t index) {
  constexpr Opcode kChoices[] = {Opcode::kSend, Opcode::kWrite, Opcode::kWriteWithImmediate,
                                 Opcode::kRead, Opcode::kFetchAdd};
  constexpr uint32_t kEdges[] = {0, 1, 255, 256, 257, 513};
  Planned plan{kChoices[world.Roll(std::size(kChoices))], index * kLane,
               world.Roll(3) == 0 ? kEdges[world.Roll(std::size(kEdges))] : world.Roll(kLane - 1)};
  const bool atomic = plan.opcode == Opcode::kFetchAdd;
  if (atomic) plan.length = 8;
  sender.PostTo(target,
                {.id = index,
                 .opcode = plan.opcode,
                 .immediate = index,
                 .remote_address = atomic ? kCounter : plan.offset,
                 .swap_or_add = 1},
                plan.offset, plan.length);
  return plan;
}

// Returns how many requests succeeded.
uint32_t RunReliableTraffic(uint32_t seed, QpType type) {
  World world(seed);
  world.weather = {.loss = world.Roll(4) * 0.02,
                   .duplication = world.Roll(3) * 0.03,
                   .full = world.Roll(2) * 0.1,
                   .cut = world.Roll(4) != 0,
                   .jitter = microseconds(world.Roll(3) == 0 ? 10 : 0)};
  if (seed % 3 == 0 && !IsDc(type)) world.weather.capacity = 1024 << world.Roll(8);
  Node sender(world, 1, type, /*mapped=*/world.Roll(2) == 0);
  Node target(world, 2, PeerTypeOf(type), /*mapped=*/world.Roll(2) == 0);
  const Settings settings{.depth = 1 + world.Roll(8), .first_psn = Psn(0) - world.Roll(400)};
  sender.ConnectTo(target, settings);
  target.ConnectTo(sender, settings);
  FillDifferently(sender, target);
  const std::vector<uint8_t> sent(sender.memory().begin(), sender.memory().end());

  std::vector<Planned> plans;
  for (uint32_t index = 0; index < kRequests; ++index) {
    const Planned& plan = plans.emplace_back(PostAtRandom(world, sender, target, index));
    if (world.Roll(4) == 0) world.RunFor(microseconds(world.Roll(100)));
    if (plan.consumes_receive()) target.PostReceive(index, plan.offset, kLane);
  }
  EXPECT_TRUE(world.RunUntil([&] { return sender.completed() == kRequests; }));
  world.RunFor(std::chrono::seconds(1));

  const auto sends = sender.Completions(/*received=*/false);
  const auto receives = target.Completions(/*received=*/true);
  EXPECT_EQ(sends.size(), kRequests);
  EXPECT_TRUE(target.qp().receiving()) << target.qp().last_error();
  uint32_t index = 0;
  uint32_t atomics = 0;
  auto receive = receives.begin();
  for (; index < sends.size() && sends[index].status == Status::kSuccess; ++index) {
    const Planned& plan = plans[index];
    EXPECT_EQ(sends[index].id, index);
    if (plan.opcode == Opcode::kFetchAdd) {
      EXPECT_EQ(WordAt(sender, plan.offset), atomics++);
      continue;
    }
    EXPECT_TRUE(SameBytes(sender, target, plan.offset, plan.length)) << "request " << index;
    EXPECT_FALSE(SameBytes(sender, target, plan.offset + plan.length, 1)) << "request " << index;
    const bool source_kept = memcmp(&sent[plan.offset], &sender.memory()[plan.offset], kLane) == 0;
    EXPECT_EQ(source_kept, plan.opcode != Opcode::kRead || plan.length == 0);
    if (!plan.consumes_receive()) continue;
    if (receive == receives.end()) {
      ADD_FAILURE() << "request " << index << " completed no receive";
      break;
    }
    EXPECT_EQ(std::tuple(receive->id, receive->opcode, receive->status, receive->length),
              std::tuple(index, plan.opcode, Status::kSuccess, plan.length));
    ++receive;
  }
  if (index == kRequests) {
    EXPECT_EQ(receive, receives.end());
    EXPECT_EQ(WordAt(target, kCounter), atomics);
  }
  for (uint32_t failed = index; failed < sends.size(); ++failed) {
    EXPECT_EQ(sends[failed].status, failed == index ? Status::kRetryExceeded : Status::kFlushed);
  }
  return index;
}

void RunReliableSeeds(QpType type, uint32_t seeds) {
  uint32_t finished = 0;
  for (uint32_t seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    finished += RunReliableTraffic(seed, type) == kRequests ? 1 : 0;
  }
  // Eight failures of one packet in a row are rare at these rates.
  EXPECT_GE(finished, seeds * 97 / 100);
}

TEST(BadLink, ReliableMessagesArriveOnceInOrderAndIntact) { RunReliableSeeds(QpType::kRc, kSeeds); }
TEST(BadLink, SoDoThoseOfXrc) { RunReliableSeeds(QpType::kXrcSend, kSeeds / 10); }
TEST(BadLink, SoDoThoseOfDc) { RunReliableSeeds(QpType::kDci, kSeeds / 10); }

TEST(BadLink, UnreliableMessagesArriveWholeOrNotAtAll) {
  size_t arrived = 0;
  for (uint32_t seed = 0; seed < kSeeds / 4 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    World world(seed);
    world.weather = {.loss = 0.05, .full = 0.1, .cut = true};
    if (seed % 3 == 0) world.weather.capacity = 16 << 10;
    Node sender(world, 1, QpType::kUc, /*mapped=*/seed % 2 == 0);
    Node target(world, 2, QpType::kUc, /*mapped=*/seed % 4 < 2);
    sender.ConnectTo(target, {.first_psn = Psn(0) - 100});
    target.ConnectTo(sender, {.first_psn = Psn(0) - 100});
    FillDifferently(sender, target);
    std::vector<uint32_t> lengths;
    for (uint32_t index = 0; index < kRequests; ++index) {
      target.PostReceive(index, index * kLane, kLane);
      sender.Post({.opcode = Opcode::kSendWithImmediate, .immediate = index}, index * kLane,
                  lengths.emplace_back(world.Roll(kLane)));
    }
    world.RunFor(std::chrono::seconds(1));

    EXPECT_EQ(sender.completed(), kRequests);
    int64_t previous = -1;
    for (const abi::NativeCompletion& receive : target.Completions(/*received=*/true)) {
      EXPECT_EQ(receive.status, Status::kSuccess);
      EXPECT_GT(receive.immediate, std::exchange(previous, receive.immediate));
      ASSERT_EQ(receive.length, lengths.at(receive.immediate));
      EXPECT_EQ(memcmp(&target.memory()[receive.id * kLane],
                       &sender.memory()[receive.immediate * kLane], receive.length),
                0);
      ++arrived;
    }
  }
  EXPECT_GT(arrived, kSeeds / 4 * kRequests / 2);
  EXPECT_LT(arrived, kSeeds / 4 * kRequests);
}

TEST(BadLink, ResponseThatRunsPastAllThatWasAskedIsDropped) {
  World world(1);
  Node idle(world, 1);
  Node peer(world, 2);
  idle.ConnectTo(peer, {.first_psn = Psn(10)});
  peer.ConnectTo(idle, {});
  const std::vector<std::byte> bytes(512);
  world.Send(peer.qp().path(), {.service = QpType::kRc,
                                .operation = Operation::kReadResponse,
                                .destination_qp = idle.qp().number(),
                                .psn = Psn(9),
                                .packets = 2,
                                .mtu = 256,
                                .payload = {bytes}});
  world.RunFor(std::chrono::seconds(1));
  EXPECT_EQ(idle.counters().drops[static_cast<size_t>(Drop::kStaleResponse)].value(), 2);
  EXPECT_EQ(idle.qp().state(), QpState::kRts);
}

TEST(BadLink, ReadThatPosesAsADuplicateStillNeedsTheQpsLeave) {
  World world(1);
  Node reader(world, 1);
  Node target(world, 2);
  reader.ConnectTo(target, {.first_psn = Psn(9)});
  target.ConnectTo(reader, {.first_psn = Psn(10)});
  ASSERT_TRUE(target.qp().Modify({.access = Access::kRemoteWrite}).ok());
  std::ranges::fill(target.memory(), 7);
  reader.PostTo(target, {.opcode = Opcode::kRead}, 0, 8);
  world.RunFor(std::chrono::seconds(1));
  EXPECT_EQ(reader.Completions(/*received=*/false).at(0).status, Status::kRetryExceeded);
  EXPECT_EQ(WordAt(reader, 0), 0);
}

TEST(BadLink, ConnectedQpListensToItsPeerAlone) {
  World world(1);
  Node stranger(world, 1);
  Node target(world, 2);
  Node peer(world, 3);
  stranger.ConnectTo(target, {});
  target.ConnectTo(peer, {});
  std::ranges::fill(stranger.memory(), 7);
  stranger.PostTo(target, {.opcode = Opcode::kWrite}, 0, 8);
  world.RunFor(std::chrono::seconds(1));
  EXPECT_EQ(stranger.Completions(/*received=*/false).at(0).status, Status::kRetryExceeded);
  EXPECT_EQ(WordAt(target, 0), 0);
}

TEST(BadLink, ResponseOfTheWrongKindIsABadResponse) {
  World world(1);
  Node reader(world, 1);
  Node target(world, 2);
  reader.ConnectTo(target, {});
  target.ConnectTo(reader, {});
  std::ranges::fill(target.memory(), 7);
  world.meddle = [](Burst& burst) {
    if (burst.operation == Operation::kReadResponse) burst.operation = Operation::kAtomicResponse;
    return true;
  };
  reader.PostTo(target, {.opcode = Opcode::kRead}, 0, 8);
  world.RunFor(std::chrono::seconds(1));
  EXPECT_EQ(reader.Completions(/*received=*/false).at(0).status, Status::kBadResponse);
  EXPECT_EQ(WordAt(reader, 0), 0);
}

}  // namespace
}  // namespace vrnic::daemon::sim
