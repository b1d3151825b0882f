// Making and destroying objects: sizes, handles and what keeps an object busy.
#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

int TryQp(const Device& device, ibv_qp_cap sizes, ibv_qp_type type = IBV_QPT_RC) {
  const CompletionQueue cq(device);
  ibv_qp_init_attr wanted = {
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = sizes, .qp_type = type};
  const int error = Refusal(ibv_create_qp(device.pd(), &wanted));
  EXPECT_GE(wanted.cap.max_send_wr, sizes.max_send_wr);
  EXPECT_GE(wanted.cap.max_recv_wr, sizes.max_recv_wr);
  EXPECT_GE(wanted.cap.max_send_sge, sizes.max_send_sge);
  EXPECT_GE(wanted.cap.max_recv_sge, sizes.max_recv_sge);
  return error;
}

TEST_F(OneDevice, QpSizesAreGrantedUpToTheLimits) {
  const uint32_t depth = near().limits().max_qp_wr;
  const uint32_t sges = near().limits().max_sge;
  EXPECT_EQ(TryQp(near(), {1, depth, 1, 1}), 0);
  // An mlx5 send queue's limit counts 64-byte blocks, of which an RC request may take four.
  EXPECT_EQ(TryQp(near(), {depth / 4, 1, 1, 1}), 0);
  EXPECT_EQ(TryQp(near(), {1, 1, sges, sges}), 0);
  EXPECT_EQ(TryQp(near(), {0, 1, 0, 1}), 0);
  EXPECT_EQ(TryQp(near(), {1, 0, 1, 0}), 0);

  EXPECT_EQ(TryQp(near(), {depth + 1, 1, 1, 1}), EINVAL);
  EXPECT_EQ(TryQp(near(), {1, depth + 1, 1, 1}), EINVAL);
  // libmlx5 goes by descriptor sizes, which have room for a few more SGEs than are promised.
  EXPECT_EQ(TryQp(near(), {1, 1, 4 * sges, 1}), EINVAL);
  EXPECT_EQ(TryQp(near(), {1, 1, 1, 4 * sges}), EINVAL);
}

TEST_F(OneDevice, CqSizeAndVectorAreChecked) {
  ibv_context* const context = near().context();
  const int vectors = context->num_comp_vectors;
  EXPECT_EQ(Refusal(ibv_create_cq(context, 1, nullptr, nullptr, vectors - 1)), 0);
  EXPECT_EQ(Refusal(ibv_create_cq(context, 1, nullptr, nullptr, vectors)), EINVAL);
  EXPECT_EQ(Refusal(ibv_create_cq(context, 0, nullptr, nullptr, 0)), EINVAL);
  EXPECT_EQ(Refusal(ibv_create_cq(context, 1 << 30, nullptr, nullptr, 0)), EINVAL);
}

TEST_F(OneDevice, SrqSizesAreGrantedUpToTheLimits) {
  SKIP_UNLESS(near(), Feature::kSrq);
  const auto try_srq = [&](uint32_t depth, uint32_t sges) {
    ibv_srq_init_attr wanted = {.attr = {depth, sges}};
    return Refusal(ibv_create_srq(near().pd(), &wanted));
  };
  const ibv_device_attr& limits = near().limits();
  EXPECT_EQ(try_srq(0, 0), 0);
  EXPECT_EQ(try_srq(limits.max_srq_wr, 1), 0);
  EXPECT_EQ(try_srq(1, limits.max_srq_sge), 0);
  EXPECT_EQ(try_srq(limits.max_srq_wr + 1, 1), EINVAL);
  EXPECT_EQ(try_srq(1, limits.max_srq_sge + 1), EINVAL);
}

TEST_F(OneDevice, DomainIsBusyWhileAnythingIsInIt) {
  SKIP_UNLESS(near(), Feature::kSrq, Feature::kUd, Feature::kType1Windows);
  const Owned<ibv_pd> pd = near().NewPd();
  {
    const Region region = near().Register(kPage, {.pd = pd.get()});
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  {
    const Endpoint endpoint(near(), {.pd = pd.get()});
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  {
    const SharedReceiveQueue srq(pd.get());
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  {
    const Owned<ibv_mw> window = Own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  const ibv_gid_entry gid = near().Gid(GidKind::kLoopbackIpv4);
  ibv_ah_attr route = Route(gid, gid.gid);
  const Owned<ibv_ah> ah = Own(ibv_create_ah(pd.get(), &route), "ibv_create_ah");
  ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
}

TEST_F(OneDevice, QueuesInUseAreBusyAndStillWork) {
  SKIP_UNLESS(far(), Feature::kSrq);
  const Channel channel(far());
  const SharedReceiveQueue srq(far().pd());
  const Endpoint sender(near());
  const Endpoint receiver(far(), {.srq = srq.get(), .cq = {.channel = channel.get()}});
  Connect(sender, receiver);

  ASSERT_EQ(ibv_destroy_cq(sender.send_cq().get()), EBUSY);
  ASSERT_EQ(ibv_destroy_cq(receiver.receive_cq().get()), EBUSY);
  ASSERT_EQ(ibv_destroy_srq(srq.get()), EBUSY);
  ASSERT_EQ(ibv_destroy_comp_channel(channel.get()), EBUSY);

  srq.Post({}, 1);
  receiver.receive_cq().Arm();
  EXPECT_THAT(sender.Run(Send({})), Succeeded());
  EXPECT_EQ(channel.NextEvent(), receiver.receive_cq().get());
  EXPECT_THAT(receiver.NextReceive(), Completes(1));
}

TEST_F(OneDevice, HandleOfAnotherContextOrKindIsRefused) {
  // So many that the last one's handle means nothing in the near context.
  std::vector<Owned<ibv_pd>> foreign(8);
  for (Owned<ibv_pd>& pd : foreign) pd = far().NewPd();
  const Owned<ibv_pd> own = near().NewPd();
  const CompletionQueue cq(near());
  const uint32_t handle = own->handle;

  for (const auto& [wrong, error] : {std::pair(foreign.back()->handle, ENOENT),
                                     std::pair(~0U, ENOENT), std::pair(cq.get()->handle, EINVAL)}) {
    own->handle = wrong;
    EXPECT_EQ(Refusal(ibv_reg_mr(own.get(), &foreign, 8, 0)), error);
    ASSERT_EQ(ibv_dealloc_pd(own.get()), error);
  }
  own->handle = handle;
}

TEST_F(OneDevice, NumbersAreUniqueAcrossContexts) {
  const Pair pair = UnconnectedPair();
  const Region here = near().Register(8);
  const Region there = far().Register(8);
  EXPECT_NE(pair.near.number(), pair.far.number());
  EXPECT_GT(std::min(pair.near.number(), pair.far.number()), 1) << "QPs 0 and 1 are special";
  EXPECT_NE(here.mr()->rkey, there.mr()->rkey);
}

TEST_F(OneDevice, AHundredConnectionsWorkAtOnce) {
  constexpr uint32_t kConnections = 100;
  const Region source = near().RegisterNoise(kConnections * 64);
  const Region target = far().Register(source.size());
  std::vector<Pair> pairs;
  pairs.reserve(kConnections);
  for (uint32_t i = 0; i < kConnections; ++i) {
    pairs.push_back(ConnectedPair({.depth = 1, .cq = {.depth = 1}}));
  }
  for (uint32_t i = 0; i < kConnections; ++i) {
    pairs[i].near.Post(Write({source.Piece(64 * i, 64)}, target.At(64 * i)));
  }
  for (const Pair& pair : pairs) ASSERT_THAT(pair.near.NextSend(), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

}  // namespace
}  // namespace vrnic::test
