// What libvrnic itself promises: room in queues, lifetimes, buffers and threads.
#include <thread>

#include "tests/native/node.h"

namespace vrnic::test {
namespace {

using Library = TwoDevices;

TEST_F(Library, QueriesDescribeTheDevice) {
  EXPECT_THAT(Check(a.client.ListDevices()), testing::SizeIs(2));
  EXPECT_EQ(Check(b.context.QueryDevice()).name(), "mlx5_1");
  EXPECT_TRUE(Check(a.context.QueryPort(1)).active());
  EXPECT_EQ(Check(a.context.QueryPkey(1, 0)), 0xffff);
  EXPECT_EQ(Check(a.context.QueryGid(1, kDefaultGidIndex)).type(), v1::GID_TYPE_ROCE_V2);
  EXPECT_THAT(a.context.QueryGid(1, 255), FailsWith(ENODATA));
  EXPECT_THAT(a.context.QueryPort(2), FailsWith(EINVAL));
  EXPECT_THAT(Context::Open(a.client, "mlx5_9"), FailsWith(ENODEV));
  EXPECT_THAT(admin.ListQps("mlx5_9"), FailsWith(ENODEV));
}

TEST_F(Library, FullQueueRefusesUntilACompletionIsPolled) {
  const Link link = Connected(a, b, {.max_send_wr = 3, .max_recv_wr = 3});
  EXPECT_THAT(link.b.PostReceives(std::vector<ReceiveRequest>(4)), FailsWith(ENOMEM));
  Check(link.b.PostReceives(std::vector<ReceiveRequest>(3)));
  Check(link.a.PostSends(std::vector<SendRequest>{{.signalled = false}, {}, {}}));
  EXPECT_THAT(link.a.PostSend({}), FailsWith(ENOMEM));
  EXPECT_THAT(link.b.PostReceive({}), FailsWith(ENOMEM));

  EXPECT_THAT(a.Next(), Succeeded(0));
  EXPECT_THAT(link.a.PostSends(std::vector<SendRequest>(3)), FailsWith(ENOMEM));
  Check(link.a.PostSends(std::vector<SendRequest>(2)));
  EXPECT_THAT(b.Next(), Succeeded(0));
  Check(link.b.PostReceive({}));
}

TEST_F(Library, RequestsThatCannotBePostedAreRefused) {
  const MemoryRegion region = a.Region(8);
  const QueuePair fresh = a.Qp();
  EXPECT_THAT(fresh.PostSend({}), FailsWith(EINVAL));
  EXPECT_THAT(fresh.PostReceive({}), FailsWith(EINVAL));
  const Link link = Connected(a, b, {.max_inline_data = 4});
  EXPECT_THAT(link.a.PostSend({.local = {region.All(), region.All()}}), FailsWith(EINVAL));
  EXPECT_THAT(link.a.PostReceive({.local = {region.All(), region.All()}}), FailsWith(EINVAL));
  EXPECT_THAT(link.a.PostSend({.inline_data = Bytes("12345")}), FailsWith(EINVAL));
  EXPECT_THAT(QueuePair::Create(a.domain, {.send_cq = &b.cq}), FailsWith(EINVAL));
  EXPECT_THAT(QueuePair::Create(a.domain, {.send_cq = &a.cq, .max_send_wr = UINT32_MAX}),
              FailsWith(EINVAL));
}

TEST_F(Library, ResetQpStartsAfreshAndItsOldCompletionsRemain) {
  const Link link = Connected(a, b, {.max_send_wr = 2});
  const std::vector<SendRequest> two(2, {.id = 1, .opcode = Opcode::kWrite});
  Check(link.a.PostSends(two));
  EXPECT_TRUE(Eventually([&] { return Check(admin.ListCqs("mlx5_0"))[0].occupancy() == 2; }));
  Check(link.a.MoveTo(QpState::kReset));
  Check(link.b.MoveTo(QpState::kReset));
  Check(Connect(link.a, link.b));

  Check(link.a.PostSends(two));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(a.Next(), Succeeded(1));
  EXPECT_THAT(link.a.PostSend({}), FailsWith(ENOMEM));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(a.Next(), Succeeded(1));
  Check(link.a.PostSends(two));
}

TEST_F(Library, DestroyedQpGivesItsEntriesBackToTheSrq) {
  const auto srq = Check(SharedReceiveQueue::Create(b.domain, {.max_wr = 1}));
  Link link{a.Qp(), b.Qp({.srq = &srq})};
  Check(Connect(link.a, link.b));
  Check(srq.PostReceive({.id = 1}));
  EXPECT_THAT(a.Run(link.a, {}), Succeeded(0));
  link = {};
  Check(srq.PostReceive({}));
  EXPECT_THAT(b.Next(), Succeeded(1));
  EXPECT_THAT(srq.PostReceive({}), FailsWith(ENOMEM));
}

TEST_F(Library, ObjectsMayBeDroppedInAnyOrder) {
  auto node = std::make_unique<Node>(daemon.runtime_dir(), "mlx5_0");
  const uint32_t id = node->client.id();
  QueuePair qp = node->DatagramQp();
  Check(qp.AttachMulticast({0xff, 0x0e, 1}));
  MemoryRegion region = node->RegionWith("still here");
  node.reset();
  EXPECT_EQ(Check(qp.Query()).state, QpState::kRts);
  EXPECT_EQ(Text(region, 0, 10), "still here");

  qp = {};
  EXPECT_THAT(Check(admin.ListQps()), testing::IsEmpty());
  EXPECT_THAT(Check(admin.ListCqs()), testing::SizeIs(2));
  region = {};
  EXPECT_TRUE(Eventually(
      [&] { return std::ranges::count(Check(admin.ListClients()), id, &v1::Client::id) == 0; }));
}

TEST_F(Library, FreedBuffersAreJoinedAndComeBackAsZeros) {
  std::vector<Buffer> buffers;
  for (int i = 0; i < 3; ++i) {
    buffers.push_back(Check(a.client.Allocate(1 << 16)));
    std::ranges::fill(buffers.back().bytes(), std::byte{0xff});
  }
  const std::byte* start = buffers[0].bytes().data();
  for (const int i : {0, 2, 1}) buffers[i] = {};
  const Buffer joined = Check(a.client.Allocate(3 << 16));
  EXPECT_EQ(joined.bytes().data(), start);
  EXPECT_TRUE(AllZero(joined.bytes()));
}

TEST_F(Library, OnlyBuffersAreMappedByTheDaemon) {
  const Buffer buffer = Check(a.client.Allocate(1 << 16));
  const auto part = Check(MemoryRegion::Create(a.domain, buffer.bytes().subspan(5, 9000), {}));
  const MemoryRegion plain = b.Region(9000, kFullAccess, MemoryPath::kPrivate);
  EXPECT_EQ(Check(admin.ListMrs("mlx5_0"))[0].shared_bytes(), 9000);
  EXPECT_EQ(Check(admin.ListMrs("mlx5_1"))[0].shared_bytes(), 0);
}

TEST_F(Library, ThreadsShareAQpAndACq) {
  constexpr int kThreads = 4;
  constexpr int kEach = 250;
  const Link link = Connected(a, b);
  const MemoryRegion scratch = a.Region(8);
  const MemoryRegion counter = b.Region(8);
  const auto count = [&] {
    for (int i = 0; i < kEach; ++i) {
      ASSERT_THAT(a.Run(link.a, {.opcode = Opcode::kFetchAdd,
                                 .local = {scratch.All()},
                                 .remote = counter.At(0),
                                 .swap_or_add = 1}),
                  Succeeded(0));
    }
  };
  {
    std::jthread threads[kThreads];
    for (std::jthread& thread : threads) thread = std::jthread(count);
  }
  EXPECT_EQ(*reinterpret_cast<uint64_t*>(counter.bytes().data()), kThreads * kEach);
}

}  // namespace
}  // namespace vrnic::test
