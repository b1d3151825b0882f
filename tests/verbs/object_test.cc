// Making and destroying objects: handles, and what keeps an object busy.
#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

TEST_F(OneDevice, DomainIsBusyWhileAnythingIsInIt) {
  SKIP_UNLESS(Feature::kBusyObjects);
  const Owned<ibv_pd> pd = near().NewPd();
  {
    const Region region = near().Register(kPage, {.pd = pd.get()});
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  {
    const Endpoint endpoint(near(), {.pd = pd.get()});
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  if (TheCard().Has(Feature::kSrq)) {
    const SharedReceiveQueue srq(pd.get());
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  if (TheCard().Has(Feature::kType1Windows)) {
    const Owned<ibv_mw> window = Own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
    ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  }
  if (!TheCard().Has(Feature::kCountedAddresses)) return;
  const ibv_gid_entry gid = near().Gid(GidKind::kLoopbackIpv4);
  ibv_ah_attr route = Route(gid, gid.gid);
  const Owned<ibv_ah> ah = Own(ibv_create_ah(pd.get(), &route), "ibv_create_ah");
  ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
}

TEST_F(OneDevice, QueuesInUseAreBusyAndStillWork) {
  SKIP_UNLESS(Feature::kSrq, Feature::kBusyObjects);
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
  SKIP_UNLESS(Feature::kBusyObjects);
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
