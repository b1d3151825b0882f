// Memory windows (IBA 10.6.7.2).
#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

// The region itself grants a peer nothing.
constexpr RegionOptions kBindable = {.access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND};

Owned<ibv_mw> NewWindow(ibv_pd* pd, ibv_mw_type type) {
  return Own(ibv_alloc_mw(pd, type), "ibv_alloc_mw");
}

ibv_mw_bind_info RangeOf(const Region& region, uint64_t offset, uint64_t length,
                         unsigned access = IBV_ACCESS_REMOTE_WRITE) {
  return {region.mr(), region.address() + offset, length, access};
}

// Binds a window of either type. Afterwards its `rkey` is the new key.
ibv_wc BindThrough(const Endpoint& endpoint, ibv_mw* window, const ibv_mw_bind_info& range) {
  if (window->type == IBV_MW_TYPE_1) {
    ibv_mw_bind request = {.send_flags = IBV_SEND_SIGNALED, .bind_info = range};
    Must(ibv_bind_mw(endpoint.qp(), window, &request), "ibv_bind_mw");
  } else {
    endpoint.Post(Bind(window, ibv_inc_rkey(window->rkey), range));
    window->rkey = ibv_inc_rkey(window->rkey);
  }
  return endpoint.NextSend();
}

constexpr ibv_mw_type kWindowTypes[] = {IBV_MW_TYPE_1, IBV_MW_TYPE_2};

TEST_P(EveryPath, WindowGrantsItsOwnAccessToItsOwnRange) {
  SKIP_UNLESS(Feature::kType1Windows, Feature::kType2Windows);
  const Region source = near().RegisterNoise(kPage + 1);
  const Bytes message = Slice(source.bytes(), 0, kPage);
  for (const ibv_mw_type type : kWindowTypes) {
    SCOPED_TRACE(type);
    auto [sender, owner] = UnconnectedPair();
    const Region target = far().Register(3 * kPage, kBindable);
    const uint64_t start = target.address() + 100;
    const std::function<Work(uint32_t)> oversteps[] = {
        [&](uint32_t key) {
          return Write({source.All()}, {start, key});
        },
        [&](uint32_t key) {
          return Write({source.Piece(0, 1)}, {start - 1, key});
        },
        [&](uint32_t key) {
          return Read({source.Piece(0, 1)}, {start, key});
        },
        [&](uint32_t key) {
          return Write({source.Piece(1, 1)}, {start, key ^ 1});
        },
    };
    for (const auto& overstep : oversteps) {
      Reconnect(sender, owner);
      const Owned<ibv_mw> window = NewWindow(far().pd(), type);
      ASSERT_THAT(BindThrough(owner, window.get(), RangeOf(target, 100, kPage)),
                  Succeeded(IBV_WC_BIND_MW));
      EXPECT_THAT(sender.Run(Write({source.Piece(0, kPage)}, {start, window->rkey})), Succeeded());
      EXPECT_TRUE(sender.IsRefused(overstep(window->rkey), IBV_WC_REM_ACCESS_ERR));
      EXPECT_THAT(target, Holds(message, 100));
    }
  }
}

TEST_P(EveryLink, WindowServesReadsAndAtomics) {
  SKIP_UNLESS(Feature::kType2Windows, Feature::kAtomics);
  auto [sender, owner] = ConnectedPair();
  const Region local = near().Register(16);
  const Region target = far().Register(kPage, kBindable);
  const Owned<ibv_mw> window = NewWindow(far().pd(), IBV_MW_TYPE_2);
  ASSERT_THAT(BindThrough(owner, window.get(), RangeOf(target, 64, 8, kRemoteAccess)), Succeeded());

  const Remote word = {target.address() + 64, window->rkey};
  EXPECT_THAT(sender.Run(FetchAdd(local.Piece(0, 8), word, 42)), Succeeded());
  EXPECT_THAT(sender.Run(Read({local.Piece(8, 8)}, word)), Succeeded());
  EXPECT_EQ(target.word(64), 42);
  EXPECT_EQ(local.word(8), 42);
}

TEST_F(OneDevice, WindowThatIsUnboundOrFreedGrantsNothing) {
  SKIP_UNLESS(Feature::kType1Windows, Feature::kType2Windows);
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(kPage, kBindable);
  for (const ibv_mw_type type : kWindowTypes) {
    auto [sender, owner] = ConnectedPair();
    Owned<ibv_mw> window = NewWindow(far().pd(), type);
    EXPECT_TRUE(sender.IsRefused(Write({source.All()}, {target.address(), window->rkey}),
                                 IBV_WC_REM_ACCESS_ERR));

    Reconnect(sender, owner);
    ASSERT_THAT(BindThrough(owner, window.get(), RangeOf(target, 0, kPage)), Succeeded());
    const Remote stale = {target.address(), window->rkey};
    window.reset();
    EXPECT_TRUE(sender.IsRefused(Write({source.All()}, stale), IBV_WC_REM_ACCESS_ERR));
  }
  EXPECT_THAT(target, IsUntouched());
}

TEST_F(OneDevice, BindIsCheckedAgainstItsRegion) {
  SKIP_UNLESS(Feature::kType1Windows, Feature::kType2Windows);
  const Region sound = far().Register(kPage, kBindable);
  const Region unbindable = far().Register(kPage);
  const Region read_only = far().Register(kPage, {.access = IBV_ACCESS_MW_BIND});
  const ibv_mw_bind_info flawed[] = {RangeOf(sound, 1, kPage), RangeOf(sound, -1, 8),
                                     RangeOf(unbindable, 0, 8), RangeOf(read_only, 0, 8)};
  auto [peer, owner] = UnconnectedPair();
  for (const ibv_mw_type type : kWindowTypes) {
    for (const ibv_mw_bind_info& range : flawed) {
      SCOPED_TRACE(testing::Message() << "type " << type << ", flaw " << &range - flawed);
      Reconnect(peer, owner);
      const Owned<ibv_mw> window = NewWindow(far().pd(), type);
      EXPECT_THAT(BindThrough(owner, window.get(), range), HasStatus(IBV_WC_MW_BIND_ERR));
      EXPECT_EQ(owner.state(), IBV_QPS_ERR);
    }
  }
}

TEST_F(OneDevice, WindowRegionAndQpMustShareADomain) {
  SKIP_UNLESS(Feature::kType2Windows);
  const Owned<ibv_pd> other = far().NewPd();
  for (const auto& [window_pd, region_pd] :
       {std::pair(other.get(), far().pd()), std::pair(far().pd(), other.get()),
        std::pair(other.get(), other.get())}) {
    auto [peer, owner] = ConnectedPair();
    const Region region = far().Register(kPage, {.access = kBindable.access, .pd = region_pd});
    const Owned<ibv_mw> window = NewWindow(window_pd, IBV_MW_TYPE_2);
    EXPECT_THAT(BindThrough(owner, window.get(), RangeOf(region, 0, 8)),
                HasStatus(IBV_WC_MW_BIND_ERR));
  }
}

TEST_F(OneDevice, RegionIsBusyWhileAWindowIsBoundToIt) {
  SKIP_UNLESS(Feature::kType1Windows);
  auto [sender, owner] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  Region target = far().Register(kPage, kBindable);
  const Owned<ibv_mw> window = NewWindow(far().pd(), IBV_MW_TYPE_1);
  ASSERT_THAT(BindThrough(owner, window.get(), RangeOf(target, 0, kPage)), Succeeded());

  ASSERT_EQ(ibv_dereg_mr(target.mr()), EBUSY);
  EXPECT_THAT(sender.Run(Write({source.All()}, {target.address(), window->rkey})), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));

  // A length of zero unbinds.
  ASSERT_THAT(BindThrough(owner, window.get(), RangeOf(target, 0, 0)), Succeeded());
  target.Deregister();
}

TEST_P(EveryLink, Type1WindowServesAnyQpAndRebindingKillsItsOldKey) {
  SKIP_UNLESS(Feature::kType1Windows);
  const Pair binder = ConnectedPair();
  const Pair user = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(kPage, kBindable);
  const Owned<ibv_mw> window = NewWindow(far().pd(), IBV_MW_TYPE_1);
  ASSERT_THAT(BindThrough(binder.far, window.get(), RangeOf(target, 0, 64)), Succeeded());
  const uint32_t old_key = window->rkey;
  ASSERT_THAT(BindThrough(binder.far, window.get(), RangeOf(target, 32, 64)), Succeeded());

  EXPECT_THAT(user.near.Run(Write({source.All()}, {target.address() + 80, window->rkey})),
              Succeeded());
  EXPECT_TRUE(user.near.IsRefused(Write({source.All()}, {target.address() + 32, old_key}),
                                  IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target, Holds(source.bytes(), 80));
}

// A far region with a type 2 window over its second half.
struct Type2Grant {
  Type2Grant(const Device& device, const Endpoint& owner, unsigned access = IBV_ACCESS_REMOTE_WRITE)
      : region(device.Register(2 * kPage, kBindable)),
        window(NewWindow(device.pd(), IBV_MW_TYPE_2)) {
    EXPECT_THAT(BindThrough(owner, window.get(), RangeOf(region, kPage, kPage, access)),
                Succeeded());
  }

  Remote start() const { return {region.address() + kPage, window->rkey}; }

  Region region;
  Owned<ibv_mw> window;
};

TEST_F(OneDevice, Type2WindowBelongsToTheQpThatBoundIt) {
  SKIP_UNLESS(Feature::kType2Windows);
  const Pair binder = ConnectedPair();
  const Pair other = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Type2Grant grant(far(), binder.far);

  EXPECT_TRUE(other.near.IsRefused(Write({source.All()}, grant.start()), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(grant.region, IsUntouched());
  Reconnect(other.near, other.far);
  EXPECT_THAT(other.far.Run(Invalidate(grant.window->rkey)), HasStatus(IBV_WC_MW_BIND_ERR));
  EXPECT_THAT(binder.near.Run(Write({source.All()}, grant.start())), Succeeded());
}

TEST_F(OneDevice, Type2WindowCannotBeBoundTwice) {
  SKIP_UNLESS(Feature::kType2Windows);
  auto [sender, owner] = ConnectedPair();
  const Type2Grant grant(far(), owner);
  EXPECT_THAT(BindThrough(owner, grant.window.get(), RangeOf(grant.region, 0, 8)),
              HasStatus(IBV_WC_MW_BIND_ERR));
}

TEST_P(EveryLink, ZeroBasedWindowIsAddressedByOffset) {
  SKIP_UNLESS(Feature::kType2Windows, Feature::kZeroBasedWindows);
  auto [sender, owner] = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Type2Grant grant(far(), owner, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);

  EXPECT_THAT(sender.Run(Write({source.All()}, {24, grant.window->rkey})), Succeeded());
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, grant.start()), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(grant.region, Holds(source.bytes(), kPage + 24));
}

TEST_P(EveryLink, LocalInvalidateEndsAGrantAndFreesTheWindowForAnother) {
  SKIP_UNLESS(Feature::kType2Windows);
  auto [sender, owner] = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Type2Grant grant(far(), owner);

  EXPECT_THAT(owner.Run(Invalidate(grant.window->rkey)), Succeeded(IBV_WC_LOCAL_INV));
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, grant.start()), IBV_WC_REM_ACCESS_ERR));

  Reconnect(sender, owner);
  ASSERT_THAT(BindThrough(owner, grant.window.get(), RangeOf(grant.region, 0, 8)), Succeeded());
  EXPECT_THAT(sender.Run(Write({source.All()}, {grant.region.address(), grant.window->rkey})),
              Succeeded());
  EXPECT_THAT(grant.region, Holds(source.bytes()));
}

TEST_P(EveryLink, SendWithInvalidateEndsAGrantAndSaysWhich) {
  SKIP_UNLESS(Feature::kType2Windows);
  auto [sender, owner] = ConnectedPair();
  const Region source = near().RegisterNoise(3000);
  const Region inbox = far().Register(3000);
  const Type2Grant grant(far(), owner);
  owner.PostReceive({inbox.All()});

  EXPECT_THAT(sender.Run(Send({source.All()}).Invalidating(grant.window->rkey)),
              Succeeded(IBV_WC_SEND));
  const ibv_wc received = owner.NextReceive();
  EXPECT_THAT(received, Received(3000));
  EXPECT_EQ(received.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), IBV_WC_WITH_INV);
  EXPECT_EQ(received.invalidated_rkey, grant.window->rkey);
  EXPECT_THAT(inbox, Holds(source.bytes()));
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, grant.start()), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(grant.region, IsUntouched());
}

TEST_F(OneDevice, RegionsAndType1WindowsCannotBeInvalidated) {
  SKIP_UNLESS(Feature::kType1Windows, Feature::kType2Windows, Feature::kLastingKeys);
  auto [sender, owner] = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(kPage, {.access = kFullAccess | IBV_ACCESS_MW_BIND});
  const Owned<ibv_mw> window = NewWindow(far().pd(), IBV_MW_TYPE_1);
  ASSERT_THAT(BindThrough(owner, window.get(), RangeOf(target, 0, 8)), Succeeded());

  for (const uint32_t key : {target.mr()->rkey, window->rkey}) {
    EXPECT_THAT(owner.Run(Invalidate(key)), HasStatus(IBV_WC_MW_BIND_ERR));
    Reconnect(sender, owner);
    owner.PostReceive({});
    sender.Run(Send({}).Invalidating(key));
    EXPECT_NE(owner.NextReceive().status, IBV_WC_SUCCESS);
    EXPECT_EQ(owner.state(), IBV_QPS_ERR);
    Reconnect(sender, owner);
    EXPECT_THAT(sender.Run(Write({source.All()}, {target.address(), key})), Succeeded());
  }
}

// The usual way to hand out a grant. A retry of the SEND must not run the bind again.
TEST_P(EveryLink, KeyIsValidByTheTimeASendPostedAfterItsBindArrives) {
  SKIP_UNLESS(Feature::kType2Windows, Feature::kRnr);
  auto [sender, owner] = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(kPage, kBindable);
  const Owned<ibv_mw> window = NewWindow(far().pd(), IBV_MW_TYPE_2);
  const uint32_t key = ibv_inc_rkey(window->rkey);

  owner.PostAll({Send({}).Id(1), Bind(window.get(), key, RangeOf(target, 0, 8)).Id(2),
                 Send({}).WithImmediate(key).Id(3)});
  WaitAWhile();
  for (int i = 0; i < 2; ++i) sender.PostReceive({});
  sender.NextReceive();
  const Remote granted = {target.address(), ntohl(sender.NextReceive().imm_data)};
  EXPECT_THAT(sender.Run(Write({source.All()}, granted)), Succeeded());
  for (uint64_t id : {1, 2, 3}) EXPECT_THAT(owner.NextSend(), Completes(id));
  EXPECT_THAT(target, Holds(source.bytes()));
}

}  // namespace
}  // namespace vrnic::test
