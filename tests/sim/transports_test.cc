// What XRC and DC do in the middle of a message, and how much a DC target remembers.
#include <gtest/gtest.h>

#include "daemon/transport/dc_target.h"
#include "daemon/transport/dispatch.h"
#include "tests/sim/node.h"

namespace vrnic::daemon::sim {
namespace {

constexpr auto kAMoment = std::chrono::milliseconds(1);

struct Joined {
  explicit Joined(QpType sender_type)
      : sender(world, 1, sender_type), target(world, 2, PeerTypeOf(sender_type)) {
    sender.ConnectTo(target, {});
    target.ConnectTo(sender, {});
  }

  // Only the first of its four packets arrives, until `world.meddle` is changed.
  void BeginLongSend() {
    world.weather.cut = true;
    world.meddle = [](Burst& burst) {
      if (!burst.is_request()) return true;
      burst = burst.Part(0, 1);
      return burst.first;
    };
    target.PostReceive(7, 0, 1024);
    sender.PostTo(target, {.opcode = Opcode::kSend}, 0, 1024);
    world.RunFor(kAMoment);
    ASSERT_EQ(target.completed(), 0U);
  }

  size_t connections() const {
    return static_cast<const DcTarget&>(target.qp().transport()).connections();
  }

  World world{1};
  Node sender;
  Node target;
};

TEST(Xrc, SrqThatGoesInTheMiddleOfAMessageFailsOnlyTheQps) {
  Joined link(QpType::kXrcSend);
  link.BeginLongSend();
  link.target.DestroySrq();
  link.world.meddle = nullptr;
  ASSERT_TRUE(link.world.RunUntil([&] { return link.sender.completed() == 1; }));
  EXPECT_EQ(link.sender.Completions(false).at(0).status, Status::kRemoteInvalidRequest);
  EXPECT_EQ(link.target.qp().state(), QpState::kError);
  EXPECT_EQ(link.target.completed(), 0U);
}

TEST(Dc, InitiatorThatIsResetInTheMiddleOfAMessageGivesTheReceiveBack) {
  Joined link(QpType::kDci);
  link.BeginLongSend();
  ASSERT_EQ(link.connections(), 1U);
  ASSERT_TRUE(link.sender.qp().Modify({.state = QpState::kReset}).ok());
  link.world.RunFor(kAMoment);
  EXPECT_EQ(link.connections(), 0U);
  const abi::NativeCompletion receive = link.target.Completions(true).at(0);
  EXPECT_EQ(std::pair(receive.id, receive.status), std::pair(uint64_t{7}, Status::kRemoteAborted));
  EXPECT_EQ(link.target.qp().state(), QpState::kRtr);
}

TEST(Dc, TargetHasBoundedStateAndTurnsTheRestAwayUntilThereIsRoom) {
  Joined link(QpType::kDci);
  // One real request serves as the pattern for many initiators that never say goodbye.
  Burst pattern;
  link.world.meddle = [&](Burst& burst) {
    if (burst.is_request()) pattern = burst;
    return true;
  };
  const abi::NativeSend add{.opcode = Opcode::kFetchAdd, .swap_or_add = 1};
  link.sender.PostTo(link.target, add, 0, 8);
  link.world.RunFor(kAMoment);
  ASSERT_EQ(link.sender.completed(), 1U);
  ASSERT_EQ(link.connections(), 0U);
  link.world.meddle = nullptr;

  Device& device = link.target.qp().device();
  const Path path{.source = Gid::FromIpv4({127, 0, 0, 9}),
                  .destination = Gid::FromIpv4({127, 0, 0, 2})};
  pattern.atomic.swap_or_add = 0;
  for (uint32_t number = 0; number < 5000; ++number) {
    pattern.source_qp = Qpn{number};
    Dispatch(device, 1, path, pattern);
  }
  EXPECT_EQ(link.connections(), DcTarget::kMostConnections);

  link.world.RunFor(kAMoment);
  link.sender.PostTo(link.target, add, 0, 8);
  link.world.RunFor(DcTarget::kLongestSilence / 2);
  EXPECT_EQ(link.sender.completed(), 1U);
  link.world.RunFor(2 * DcTarget::kLongestSilence);
  EXPECT_EQ(link.sender.Completions(false).at(1).status, Status::kSuccess);
  EXPECT_EQ(link.target.memory()[0], 2);
  EXPECT_EQ(link.connections(), 0U);
}

}  // namespace
}  // namespace vrnic::daemon::sim
