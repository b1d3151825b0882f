// iWARP's connections through libvrnic, and what a QP keeps of them.
#include <future>

#include "tests/native/node.h"

namespace vrnic::test {
namespace {

class Iwarp : public testing::Test {
 protected:
  static v1::IwarpConnection ConnectionOf(const QueuePair& qp) {
    return Check(qp.Query()).iwarp.value();
  }
  static bool Reaches(const QueuePair& qp, QpState state) {
    return Eventually([&] { return Check(qp.Query()).state == state; });
  }

  Daemon daemon{{"--model", "erdma:shard=0", "--model", "cxgb3:shard=1,markers=on"}};
  Admin admin = Check(Admin::Connect(daemon.runtime_dir()));
  Node erdma{daemon.runtime_dir(), "erdma_0"};
  Node t3{daemon.runtime_dir(), "cxgb3_0"};
};

TEST_F(Iwarp, AListenerAndADiallerExchangePrivateData) {
  const Link link{erdma.Qp(), t3.Qp()};
  const Listener listener = Check(Listener::Create(t3.context, "127.0.1.1"));
  EXPECT_THAT(listener.Accept(link.b, {.timeout = absl::ZeroDuration()}), FailsWith(ETIMEDOUT));
  EXPECT_THAT(Dial(link.a, "127.0.1.1", listener.port() - 1), FailsWith(ECONNREFUSED));
  EXPECT_THAT(Dial(link.a, "no address", 1), FailsWith(EINVAL));
  EXPECT_THAT(link.a.MoveTo(QpState::kRts), FailsWith(EINVAL));

  auto accepted = std::async([&] { return listener.Accept(link.b, {.private_data = "welcome"}); });
  EXPECT_EQ(Check(Dial(link.a, "127.0.1.1", listener.port(), {.private_data = "hello"})),
            "welcome");
  EXPECT_EQ(Check(accepted.get()), "hello");
  const v1::IwarpConnection connection = ConnectionOf(link.a);
  EXPECT_EQ(connection.remote_address(), "127.0.1.1:" + std::to_string(listener.port()));
  EXPECT_EQ(connection.mpa_revision(), 1U);
  EXPECT_TRUE(connection.initiator() && connection.crc() && connection.markers_sent());
  EXPECT_FALSE(connection.markers_received() || connection.has_terminate());
  EXPECT_THAT(Dial(link.a, "127.0.1.1", listener.port()), FailsWith(EINVAL));
}

TEST_F(Iwarp, WithoutPeerToPeerThePassiveSideWaitsForTheFirstMessage) {
  const Link link = Connected(t3, erdma);
  Check(link.b.PostSend({.id = 1, .opcode = Opcode::kWrite}));
  EXPECT_TRUE(erdma.StaysQuiet());
  EXPECT_TRUE(ConnectionOf(link.b).awaits_first_message());
  EXPECT_TRUE(Eventually([&] {
    return Check(admin.ListQps("erdma_0")).at(0).last_error().starts_with("its sends wait");
  }));
  EXPECT_THAT(t3.Run(link.a, {.opcode = Opcode::kWrite}), Succeeded(0));
  EXPECT_THAT(erdma.Next(), Succeeded(1));
}

TEST_F(Iwarp, BothQpsKeepTheTerminateMessageAndWhoSentIt) {
  const Link link = Connected(erdma, t3);
  const MemoryRegion sink = erdma.Region(64);
  const MemoryRegion source = t3.Region(64, Access::kLocalWrite | Access::kRemoteRead);
  EXPECT_THAT(
      erdma.Run(link.a, {.opcode = Opcode::kRead, .local = {sink.All()}, .remote = source.At(1)}),
      Ended(0, Status::kRemoteAccessError));
  EXPECT_EQ(t3.NextEvent().type, EventType::kQpAccessError);
  EXPECT_EQ(erdma.NextEvent().type, EventType::kQpFatal);

  const v1::Terminate received = ConnectionOf(link.a).terminate();
  const v1::Terminate sent = Check(admin.ListQps("cxgb3_0")).at(0).iwarp().terminate();
  EXPECT_TRUE(sent.sent() && !received.sent());
  EXPECT_EQ(sent.header(), received.header().substr(0, 4)) << "a list shows no STag or address";
  EXPECT_EQ(received.header(), ConnectionOf(link.b).terminate().header());
  EXPECT_EQ(received.header().size(), 52U);
  EXPECT_EQ(received.explanation(), "RDMAP: base or bounds violation");
}

TEST_F(Iwarp, ASendInvalidatesThePeersStag) {
  const Link link = Connected(erdma, t3);
  const MemoryRegion source = erdma.RegionWith("late");
  const MemoryRegion target = t3.Region(4, Access::kLocalWrite | Access::kRemoteWrite);
  Check(link.b.PostReceive({}));
  erdma.Run(link.a, {.opcode = Opcode::kSendWithInvalidate, .key = target.At(0).key});
  EXPECT_EQ(t3.Next().immediate, target.At(0).key);
  erdma.Run(link.a, {.opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(0)});
  ASSERT_TRUE(Reaches(link.a, QpState::kError));
  EXPECT_EQ(ConnectionOf(link.a).terminate().explanation(), "DDP: invalid STag");
  EXPECT_TRUE(AllZero(target.bytes()));
}

TEST_F(Iwarp, Cxgb3ConnectsAgainAfterAGracefulClose) {
  const QueuePair qp = t3.Qp();
  for (uint64_t round = 0; round < 2; ++round) {
    const QueuePair peer = erdma.Qp();
    Check(qp.PostReceive({.id = round}));
    Check(Connect(peer, qp));
    EXPECT_THAT(erdma.Run(peer, {}), Succeeded(0));
    EXPECT_THAT(t3.Next(), Succeeded(round));
    Check(qp.MoveTo(QpState::kSqd));
    ASSERT_TRUE(Reaches(qp, QpState::kInit));
  }
}

TEST_F(Iwarp, APausedPeerNeverReadsMemoryThatHasBeenDeregistered) {
  const Link link = Connected(erdma, t3);
  MemoryRegion source = erdma.Region(4096);
  const std::span<std::byte> reused = source.bytes();
  const MemoryRegion target = t3.Region(4096, Access::kLocalWrite | Access::kRemoteWrite);
  Check(link.b.SetPaused(true));
  Check(
      link.a.PostSend({.opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(0)}));
  ASSERT_TRUE(Eventually(
      [&] { return Check(admin.ListDevices("erdma_0")).at(0).counters().at("sent_bytes") != 0; }));
  const MemoryRegion keeper = Check(MemoryRegion::Create(erdma.domain, reused, Access::kNone));
  Check(source.Deregister());
  std::ranges::fill(reused, std::byte{1});
  Check(link.b.SetPaused(false));
  EXPECT_NE(erdma.Next().status, Status::kSuccess);
  EXPECT_TRUE(AllZero(target.bytes()));
}

TEST_F(Iwarp, DeletingADeviceEndsItsPeersConnections) {
  const Link link = Connected(erdma, t3);
  Check(link.a.PostReceive({.id = 1}));
  Check(admin.DeleteDevice("cxgb3_0"));
  EXPECT_THAT(erdma.Next(), Ended(1, Status::kFlushed));
}

}  // namespace
}  // namespace vrnic::test
