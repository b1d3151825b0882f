// Programs that write mlx5 descriptors themselves, well or badly. They make no call that vrnic
// could see, so the daemon has to find their work.
#include <cstring>
#include <random>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx5_rings.h"

namespace vrnic::test {
namespace {

TEST_P(EveryLink, HandWrittenSendIsFoundAndCompletedInTheCardsFormat) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair({.depth = 4, .cq = {.depth = 3}});
  DirectQueue queue(sender);
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  // Several times round both rings.
  for (int round = 0; round < 40; ++round) {
    receiver.PostReceive({target.All()});
    const uint16_t index = queue.Post(MLX5_OPCODE_SEND, PointerSegment(source.All()));
    mlx5_cqe64 cqe = queue.NextCqe();
    ASSERT_EQ(mlx5dv_get_cqe_opcode(&cqe), MLX5_CQE_REQ);
    ASSERT_EQ(be16toh(cqe.wqe_counter), index);
    ASSERT_EQ(be32toh(cqe.sop_drop_qpn), MLX5_OPCODE_SEND << 24 | sender.number());
    ASSERT_THAT(receiver.NextReceive(), Received(kPage));
  }
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_F(OneDevice, NopCompletesAndSendsNothing) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair();
  DirectQueue queue(sender);
  const uint32_t psn = sender.Query().sq_psn;

  // A NOP may be as long as is needed to fill the ring's end.
  for (const size_t padding : {0, 112, 0}) {
    const uint16_t index = queue.Post(MLX5_OPCODE_NOP, Bytes(padding));
    mlx5_cqe64 cqe = queue.NextCqe();
    EXPECT_EQ(mlx5dv_get_cqe_opcode(&cqe), MLX5_CQE_REQ);
    EXPECT_EQ(be16toh(cqe.wqe_counter), index);
  }
  EXPECT_EQ(sender.Query().sq_psn, psn);
}

TEST_P(EveryLink, InlineHeaderMayBeFollowedByPointers) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair();
  DirectQueue queue(sender);
  const Bytes header = Noise(21);
  const Region first = near().RegisterNoise(2000);
  const Region second = near().RegisterNoise(7);
  const Region target = far().Register(kPage);

  queue.Post(MLX5_OPCODE_RDMA_WRITE, RemoteSegment(target.At(0)) + InlineSegment(header, 21) +
                                         PointerSegment(first.All()) +
                                         PointerSegment(second.All()));
  EXPECT_EQ(queue.NextSyndrome(), 0);
  EXPECT_THAT(target, Holds(header + first.bytes() + second.bytes()));
}

TEST_F(OneDevice, CqArmedByHandRaisesItsEvents) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Channel channel(near());
  const Endpoint sender(near(), {.cq = {.channel = channel.get()}});
  sender.Connect(sender.PeerFor(sender));
  DirectQueue queue(sender);
  queue.Post(MLX5_OPCODE_NOP, {});
  EXPECT_EQ(queue.NextSyndrome(), 0);
  EXPECT_TRUE(channel.StaysSilent());

  for (uint32_t round = 0; round < 6; ++round) {
    // The card also raises an event for a completion that came before the arming, if it is unread.
    if (round % 2 == 0) queue.Arm(round);
    queue.Post(MLX5_OPCODE_NOP, {});
    if (round % 2 == 1) {
      EXPECT_TRUE(channel.StaysSilent());
      queue.Arm(round);
    }
    ASSERT_EQ(channel.NextEvent(), sender.send_cq().get());
    EXPECT_EQ(queue.NextSyndrome(), 0);
  }
}

TEST_F(OneDevice, CqEntriesMayBe128BytesApart) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  ibv_cq_init_attr_ex wanted = {.cqe = 3, .wc_flags = IBV_WC_STANDARD_FLAGS};
  mlx5dv_cq_init_attr wide = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .cqe_size = 128};
  const CompletionQueue cq(mlx5dv_create_cq(near().context(), &wanted, &wide));
  ibv_qp_init_attr sizes = {
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  const Owned<ibv_qp> qp = Own(ibv_create_qp(near().pd(), &sizes), "ibv_create_qp");
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_ERR}) {
    Change step = Endpoint(near()).StepTo(state);
    ASSERT_EQ(ibv_modify_qp(qp.get(), &step.attributes, step.mask), 0);
  }

  for (uint64_t id = 0; id < 10; ++id) {
    ibv_recv_wr request = {.wr_id = id};
    ibv_recv_wr* refused = nullptr;
    ASSERT_EQ(ibv_post_recv(qp.get(), &request, &refused), 0);
    ASSERT_THAT(cq.Next(), Flushes(id));
  }
}

TEST_F(OneDevice, MalformedDescriptorFailsItsOwnQueue) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Pair bystanders = ConnectedPair();
  const Region source = near().RegisterNoise(64);
  const Region target = far().Register(kPage);
  const Bytes remote = RemoteSegment(target.At(0));
  const Bytes write = remote + PointerSegment(source.All());
  const struct {
    const char* flaw;
    uint8_t opcode;
    Bytes segments;
    std::optional<uint8_t> units;
  } descriptors[] = {
      {"an unknown opcode", 0x7f, write},
      {"a size of zero", MLX5_OPCODE_RDMA_WRITE, write, 0},
      {"a size past what was posted", MLX5_OPCODE_RDMA_WRITE, write, 63},
      {"no remote address", MLX5_OPCODE_RDMA_WRITE, write, 1},
      {"no atomic operands", MLX5_OPCODE_ATOMIC_FA, remote},
      {"inline data past its end", MLX5_OPCODE_RDMA_WRITE, remote + InlineSegment(Noise(12), 13)},
      {"a READ into inline data", MLX5_OPCODE_RDMA_READ, remote + InlineSegment(Noise(12), 12)},
  };

  for (const auto& descriptor : descriptors) {
    SCOPED_TRACE(descriptor.flaw);
    auto [sender, receiver] = ConnectedPair();
    DirectQueue queue(sender);
    queue.Post(descriptor.opcode, descriptor.segments, {.units = descriptor.units});
    EXPECT_EQ(queue.NextSyndrome(), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
    EXPECT_EQ(sender.state(), IBV_QPS_ERR);
    EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
  }
  EXPECT_THAT(target, IsUntouched());
  EXPECT_TRUE(Carries(bystanders.near, bystanders.far));
}

TEST_F(OneDevice, RecordThatClaimsMoreThanItsRingHoldsFailsItsOwnQueue) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Pair bystanders = ConnectedPair();
  const Pair sending = ConnectedPair();
  const Pair receiving = ConnectedPair({}, {.timeout = 12, .retries = 0});

  Publish(DirectQueue(sending.near).qp().dbrec[MLX5_SND_DBR], 0x7000);
  EXPECT_TRUE(sending.near.Reaches(IBV_QPS_ERR));

  Publish(DirectQueue(receiving.far).qp().dbrec[MLX5_RCV_DBR], 0x7000);
  EXPECT_NE(receiving.near.Run(Send({})).status, IBV_WC_SUCCESS);
  EXPECT_TRUE(receiving.far.Reaches(IBV_QPS_ERR));
  EXPECT_TRUE(Carries(bystanders.near, bystanders.far));
}

TEST_F(OneDevice, SrqLinkThatLeavesTheRingHarmsNoOtherQueue) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Pair bystanders = ConnectedPair();
  const SharedReceiveQueue srq(far().pd());
  const Endpoint sender(near());
  const Endpoint receiver(far(), {.srq = srq.get()});
  Connect(sender, receiver, {.timeout = 14, .retries = 0, .rnr_retries = 0});
  mlx5dv_srq ring = {};
  mlx5dv_obj objects = {.srq = {srq.get(), &ring}};
  ASSERT_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_SRQ), 0);
  for (int i = 0; i < 2; ++i) srq.Post({});
  static_cast<mlx5_wqe_srq_next_seg*>(ring.buf)->next_wqe_index = htobe16(0xffff);

  sender.PostAll({Send({}), Send({})});
  sender.NextSend();
  EXPECT_NE(sender.NextSend().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(Carries(bystanders.near, bystanders.far));
}

TEST_F(OneDevice, RandomBytesInEveryRingHarmNoOtherQueue) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint8_t kOpcodes[] = {MLX5_OPCODE_SEND,
                                  MLX5_OPCODE_SEND_INVAL,
                                  MLX5_OPCODE_RDMA_READ,
                                  MLX5_OPCODE_RDMA_WRITE_IMM,
                                  MLX5_OPCODE_ATOMIC_CS,
                                  MLX5_OPCODE_UMR,
                                  MLX5_OPCODE_ATOMIC_MASKED_CS};
  const Pair bystanders = ConnectedPair();
  const Region unnamed = far().Register(kPage);
  std::mt19937 random(1);
  std::vector<Pair> victims;
  for (int i = 0; i < 18; ++i) {
    const Pair& pair = victims.emplace_back(ConnectedPair({}, {.rnr_retries = 0}));
    DirectQueue queue(pair.near);
    const mlx5dv_qp& rings = queue.qp();
    const Bytes receives = Noise(rings.rq.wqe_cnt * rings.rq.stride);
    std::memcpy(rings.rq.buf, receives.data(), receives.size());
    Publish(rings.dbrec[MLX5_RCV_DBR], random() % rings.rq.wqe_cnt);
    if (i % 4 == 0) Publish(queue.cq().dbrec[DirectCq::kConsumerWord], random());
    if (i % 4 == 1) Publish(queue.cq().dbrec[DirectCq::kArmWord], random());
    queue.Post(kOpcodes[i % std::size(kOpcodes)], Noise(16 * (3 + random() % 12)));
    if (i % 2 == 0) pair.far.Post(Send({unnamed.Piece(0, 64)}));
  }
  for (const Pair& pair : victims) EXPECT_TRUE(pair.near.Reaches(IBV_QPS_ERR));
  EXPECT_THAT(unnamed, IsUntouched());
  EXPECT_TRUE(Carries(bystanders.near, bystanders.far));
}

}  // namespace
}  // namespace vrnic::test
