// Peers that cannot be reached, refuse, or die.
#include "tests/native/victim.h"

namespace vrnic::test {
namespace {

using Failures = TwoDevices;

TEST_F(Failures, FailedRequestFlushesTheRestInOrder) {
  const Link link = Connected(a, b);
  const MemoryRegion source = a.Region(8);
  Check(link.a.PostReceive({.id = 10}));
  const SendRequest requests[] = {
      {.id = 1, .opcode = Opcode::kWrite, .local = {source.All()}, .remote = {0, 0xbad}},
      {.id = 2, .signalled = false},
      {.id = 3}};
  Check(link.a.PostSends(requests));
  EXPECT_THAT(a.Next(), Ended(1, Status::kRemoteAccessError));
  std::vector<Completion> rest = {a.Next(), a.Next(), a.Next()};
  std::stable_partition(rest.begin(), rest.end(), std::mem_fn(&Completion::received));
  EXPECT_THAT(rest, testing::ElementsAre(Ended(10, Status::kFlushed), Ended(2, Status::kFlushed),
                                         Ended(3, Status::kFlushed)));
  EXPECT_EQ(Check(link.a.Query()).state, QpState::kError);
  EXPECT_THAT(Check(admin.ListQps("mlx5_0"))[0].last_error(), testing::Not(testing::IsEmpty()));

  Check(link.a.PostReceive({.id = 11}));
  EXPECT_THAT(a.Next(), Ended(11, Status::kFlushed));
  EXPECT_THAT(a.Run(link.a, {.id = 4}), Ended(4, Status::kFlushed));
}

TEST_F(Failures, SendLongerThanItsReceiveFailsBothEnds) {
  const Link link = Connected(a, b);
  const MemoryRegion source = a.RegionWith("too long");
  const MemoryRegion target = b.Region(64);
  Check(link.b.PostReceive({.id = 1, .local = {target.Slice(0, 4)}}));
  EXPECT_THAT(a.Run(link.a, {.id = 2, .local = {source.All()}}),
              Ended(2, Status::kRemoteInvalidRequest));
  EXPECT_THAT(b.Next(), Ended(1, Status::kLocalLengthError));
  EXPECT_TRUE(AllZero(target.bytes().subspan(4)));
}

TEST_F(Failures, RnrRetriesRunOut) {
  const Link link = Connected(a, b, {}, {.rnr_retry = 2});
  EXPECT_THAT(a.Run(link.a, {.id = 1}), Ended(1, Status::kRnrRetryExceeded));
  EXPECT_EQ(Check(admin.ListDevices("mlx5_1"))[0].counters().at("rnr_naks_sent"), 3);
}

TEST_F(Failures, PortThatIsDownGivesARetryError) {
  const Link link = Connected(a, b, {}, kImpatient);
  Check(admin.SetPortState("mlx5_1", 1, false));
  EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kWrite}), Ended(0, Status::kRetryExceeded));
}

TEST_F(Failures, KilledClientsObjectsAreFreedAndItsPeerGetsARetryError) {
  const QueuePair qp = a.Qp();
  const MemoryRegion source = a.Region(1 << 20);
  Victim victim(daemon, qp);
  const SendRequest write{
      .opcode = Opcode::kWrite, .local = {source.All()}, .remote = victim.region()};
  const auto owned_by_victim = [&](const auto& objects) {
    return std::ranges::count(Check(objects), victim.client_id(),
                              [](const auto& object) { return object.owner().client(); });
  };
  const auto objects = [&] {
    return owned_by_victim(admin.ListQps()) + owned_by_victim(admin.ListCqs()) +
           owned_by_victim(admin.ListMrs()) +
           std::ranges::count(Check(admin.ListClients()), victim.client_id(), &v1::Client::id);
  };
  EXPECT_THAT(a.Run(qp, write), Succeeded(0));
  EXPECT_EQ(objects(), 4);

  victim.Kill();
  EXPECT_TRUE(Eventually([&] { return objects() == 0; }));
  EXPECT_THAT(a.Run(qp, write), Ended(0, Status::kRetryExceeded));

  const Link afterwards = Connected(a, b);
  EXPECT_THAT(a.Run(afterwards.a, {.opcode = Opcode::kWrite}), Succeeded(0));
}

TEST_F(Failures, ClientKilledInMidTransferGivesItsPeerARetryError) {
  const QueuePair qp = a.Qp();
  const MemoryRegion source = a.Region(1 << 20);
  Victim victim(daemon, qp);
  const SendRequest write{
      .opcode = Opcode::kWrite, .local = {source.All()}, .remote = victim.region()};
  Check(qp.PostSends(std::vector(32, write)));
  Completion done = a.Next();
  victim.Kill();
  const absl::Time deadline = absl::Now() + kPatience;
  while (done.status == Status::kSuccess && absl::Now() < deadline) done = a.Run(qp, write);
  EXPECT_THAT(done, Ended(0, Status::kRetryExceeded));
}

TEST_F(Failures, DeadDaemonGivesErrorsAndNoHang) {
  const Link link = Connected(a, b);
  const auto channel = Check(CompletionChannel::Create(a.context));
  daemon.Kill();
  EXPECT_THAT(a.cq.Next(kPatience), FailsWith(EIO));
  EXPECT_THAT(link.a.PostSend({}), FailsWith(EIO));
  EXPECT_THAT(link.a.PostReceive({}), FailsWith(EIO));
  EXPECT_THAT(channel.Wait(kPatience), FailsWith(EIO));
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kDeviceFatal, 0));
  EXPECT_THAT(b.context.WaitForEvent(kPatience), FailsWith(EIO));
  EXPECT_THAT(ProtectionDomain::Create(a.context), FailsWith(EIO));
  EXPECT_THAT(admin.GetServer(), FailsWith(EIO));
  EXPECT_THAT(Client::Connect(daemon.runtime_dir()), FailsWith(ECONNREFUSED));
}

TEST(Fabrics, NeverReachEachOther) {
  const Daemon daemon(
      {"--model", "mlx5:fabric=red", "--model", "mlx5:fabric=blue", "--model", "mlx5:fabric=red"});
  Node red(daemon.runtime_dir(), "mlx5_0");
  Node blue(daemon.runtime_dir(), "mlx5_1");
  Node also_red(daemon.runtime_dir(), "mlx5_2");
  const MemoryRegion source = red.RegionWith("red");
  const auto write_to = [&](const Link& link, const MemoryRegion& target) {
    return red.Run(link.a,
                   {.opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(0)});
  };

  EXPECT_THAT(Connect(red.Qp(), blue.Qp()), FailsWith(ETIMEDOUT));
  EXPECT_THAT(
      AddressHandle::Create(red.domain, {.destination = blue.Gid(3), .source_gid_index = 3}),
      FailsWith(ETIMEDOUT));

  // A link-local RoCE v1 address needs no resolving, so these connect, and then hear nothing.
  ConnectOptions link_local = kImpatient;
  link_local.gid_index = 0;
  const MemoryRegion unreachable = blue.Region(3);
  EXPECT_THAT(write_to(Connected(red, blue, {}, link_local), unreachable),
              Ended(0, Status::kRetryExceeded));
  EXPECT_TRUE(AllZero(unreachable.bytes()));

  const MemoryRegion reachable = also_red.Region(3);
  EXPECT_THAT(write_to(Connected(red, also_red, {}, {.gid_index = 0}), reachable), Succeeded(0));
  EXPECT_EQ(Text(reachable, 0, 3), "red");
}

}  // namespace
}  // namespace vrnic::test
