#include "tests/verbs/fixture/indirect_key.h"

#include <deque>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx5_rings.h"
#include "tests/verbs/fixture/process.h"

namespace vrnic::test {
namespace {

using testing::HasSubstr;

std::string LatestExplanations() { return OutputOfVrnic({"explain", "--last", "2"}); }

TEST_P(EveryPath, PatternScattersAndGathersALongMessage) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint32_t kRepeats = 1500;
  constexpr uint32_t kLength = kRepeats * 103 - 50;
  auto [sender, receiver] = ConnectedPair(Configuring());
  const Region source = near().RegisterNoise(kLength);
  const Region copy = near().Register(kLength);
  const Region bodies = far().Register(kRepeats * 128, {.access = IBV_ACCESS_LOCAL_WRITE});
  const Region heads = far().Register(kRepeats * 3, {.access = IBV_ACCESS_LOCAL_WRITE});
  const IndirectKey key(far().pd());
  key.Configure(receiver, {.pattern = {{heads.address(), 3, 0, heads.mr()->lkey},
                                       {bodies.address(), 100, 28, bodies.mr()->lkey}},
                           .repeats = kRepeats});

  ASSERT_THAT(sender.Run(Write({source.All()}, key.At(50))), Succeeded());
  const Bytes whole = Bytes(50) + source.bytes();
  Bytes in_heads;
  Bytes in_bodies;
  for (size_t at = 0; at < whole.size(); at += 103) {
    in_heads = std::move(in_heads) + Slice(whole, at, 3);
    in_bodies = std::move(in_bodies) + Slice(whole, at + 3, 100) + Bytes(28);
  }
  EXPECT_THAT(heads, Holds(in_heads));
  EXPECT_THAT(bodies, Holds(in_bodies));
  ASSERT_THAT(sender.Run(Read({copy.All()}, key.At(50))), Succeeded());
  EXPECT_THAT(copy, Holds(source.bytes()));
}

TEST_P(EveryPath, ListsNestAndMixWithOtherBuffers) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair(Configuring());
  const Region source = near().RegisterNoise(100'000);
  const Region target = far().Register(100'000);
  const IndirectKey inner(near().pd());
  const IndirectKey outer(near().pd());
  const IndirectKey halves(far().pd());
  inner.Configure(sender, {.list = {source.Piece(90'000, 10'000), source.Piece(0, 70'000)}});
  outer.Configure(sender, {.list = {source.Piece(5, 7), inner.Piece(9000, 71'000)}});
  halves.Configure(receiver, {.list = {target.Piece(50'000, 50'000), target.Piece(0, 50'000)}});

  receiver.PostReceive({halves.Piece(0, 100'000)});
  ASSERT_THAT(sender.Run(Send({source.Piece(1, 1), outer.Piece(2, 71'005), source.Piece(3, 4)})),
              Succeeded());
  ASSERT_THAT(receiver.NextReceive(), Received(71'010));
  const Bytes all = source.bytes();
  const Bytes message = Slice(all, 1, 1) + Slice(all, 7, 5) + Slice(all, 99'000, 1000) +
                        Slice(all, 0, 70'000) + Slice(all, 3, 4);
  EXPECT_THAT(target,
              Holds(Slice(message, 50'000, 21'010) + Bytes(28'990) + Slice(message, 0, 50'000)));
}

TEST_F(OneDevice, AtomicThroughAnIndirectKeyNeedsAWholeWord) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair(Configuring());
  const Region result = near().Register(8);
  const Region words = far().Register(64);
  const IndirectKey key(far().pd());
  key.Configure(receiver, {.list = {words.Piece(32, 12), words.Piece(0, 4)}});
  ASSERT_THAT(sender.Run(FetchAdd(result.All(), key.At(0), 5)), Succeeded());
  EXPECT_EQ(words.word(32), 5);
  EXPECT_TRUE(sender.IsRefused(FetchAdd(result.All(), key.At(8), 5), IBV_WC_REM_INV_REQ_ERR));
}

TEST_F(OneDevice, EntriesAreCheckedAtEachAccess) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Pair configurer = ConnectedPair(Configuring());
  const Region source = near().RegisterNoise(64);
  const Region good = far().Register(64);
  const Region read_only = far().Register(64, {.access = 0});
  const Region foreign = near().Register(64);
  Region gone = far().Register(64);
  const IndirectKey key(far().pd());
  key.Configure(configurer.far, {.list = {good.All(), read_only.All(), foreign.All(), gone.All(),
                                          good.Piece(1, 64)}});
  gone.Deregister();

  const std::pair<uint64_t, const char*> failures[] = {{1, "lacks IBV_ACCESS_LOCAL_WRITE"},
                                                       {128, "another protection domain"},
                                                       {192, "names no MR"},
                                                       {256, "ends 1 bytes past MR"}};
  for (const auto& [offset, cause] : failures) {
    EXPECT_TRUE(ConnectedPair().near.IsRefused(Write({source.All()}, key.At(offset)),
                                               IBV_WC_REM_ACCESS_ERR));
    EXPECT_THAT(LatestExplanations(), HasSubstr(cause));
  }
  EXPECT_THAT(good, IsUntouched());
  EXPECT_THAT(ConnectedPair().near.Run(Write({source.All()}, key.At(0))), Succeeded());
  EXPECT_THAT(good, Holds(source.bytes()));
}

TEST_F(OneDevice, IndirectKeysThatLoopOrGoTooDeepFail) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Pair configurer = ConnectedPair(Configuring());
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(8);
  const auto write = [&](const IndirectKey& key, uint32_t length = 8) {
    return ConnectedPair().near.Run(Write({key.Piece(0, length)}, target.At(0))).status;
  };
  std::deque<IndirectKey> keys;
  for (ibv_sge below = source.All(); keys.size() < 5; below = keys.back().Piece(0, 8)) {
    keys.emplace_back(near().pd()).Configure(configurer.near, {.list = {below}});
  }
  EXPECT_EQ(write(keys[4]), IBV_WC_LOC_PROT_ERR);
  EXPECT_THAT(target, IsUntouched());
  EXPECT_EQ(write(keys[3]), IBV_WC_SUCCESS);
  EXPECT_THAT(target, Holds(source.bytes()));

  keys[0].Configure(configurer.near, {.list = {keys[1].Piece(0, 8)}});
  EXPECT_EQ(write(keys[0]), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(
      ConnectedPair().far.IsRefused(Read({target.All()}, keys[1].At(0)), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(LatestExplanations(), HasSubstr("in a loop"));

  // Within the depth, but a million entries in all.
  ibv_sge below = source.Piece(0, 1);
  for (size_t level = 0; level < 4; below = keys[level++].Piece(0, below.length * 32)) {
    keys[level].Configure(configurer.near, {.list = Pieces(32, below)});
  }
  EXPECT_EQ(write(keys[3], below.length), IBV_WC_LOC_PROT_ERR);
}

TEST_F(OneDevice, LayoutThatOverflowsOrDoesNotFitIsRefused) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region region = near().Register(8);
  const uint32_t lkey = region.mr()->lkey;
  const IndirectKey key(near().pd(), 0, /*entries=*/4);
  const KeyShape shapes[] = {
      {.list = {{UINT64_MAX - 3, 8, lkey}}},
      {.list = Pieces(4, {0, 0x7fff'ffff, lkey})},
      {.pattern = {{UINT64_MAX - (1 << 20), 8, 1000, lkey}}, .repeats = UINT32_MAX},
      {.pattern = {{0, 0x1'0008, 0, lkey}}, .repeats = 1},
      {.pattern = {4, {region.address(), 1, 0, lkey}}, .repeats = 1}};
  for (const KeyShape& shape : shapes) {
    EXPECT_EQ(key.TryConfigure(ConnectedPair(Configuring()).near, shape), IBV_WC_MW_BIND_ERR)
        << &shape - shapes;
  }
  const Owned<ibv_pd> other = near().NewPd();
  EXPECT_EQ(IndirectKey(other.get())
                .TryConfigure(ConnectedPair(Configuring()).near, {.list = {region.All()}}),
            IBV_WC_MW_BIND_ERR);
}

TEST_F(OneDevice, PeerInvalidatesOnlyAKeyThatWasMadeForIt) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region region = far().Register(8);
  const Region copy = near().Register(8);
  for (const uint32_t flags : {0U, uint32_t{MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE}}) {
    auto [sender, receiver] = ConnectedPair(Configuring());
    const IndirectKey key(far().pd(), flags);
    key.Configure(receiver, {.list = {region.All()}});
    receiver.PostReceive({});
    EXPECT_EQ(sender.Run(Send({}).Invalidating(key.key())).status == IBV_WC_SUCCESS, flags != 0);
    EXPECT_EQ(ConnectedPair().near.Run(Read({copy.All()}, key.At(0))).status,
              flags != 0 ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
  }
}

TEST_F(OneDevice, HandWrittenUmrGivesAKeyAnAddressAndATag) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint64_t kStart = 0x1234'0000;
  const Region source = near().RegisterNoise(64);
  const Region target = far().Register(64);
  const IndirectKey key(far().pd(), MLX5DV_MKEY_INIT_ATTR_FLAGS_UPDATE_TAG);
  const auto configure = [&](uint64_t start, uint8_t tag, uint8_t flags, uint16_t octowords = 4) {
    const Pair pair = ConnectedPair();
    DirectQueue queue(pair.far);
    mlx5_wqe_umr_ctrl_seg control = {.flags = flags, .klm_octowords = htobe16(octowords)};
    control.flags |= MLX5_WQE_UMR_CTRL_FLAG_INLINE;
    control.mkey_mask =
        htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
                MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE |
                MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE);
    const mlx5_wqe_mkey_context_seg context = {
        .access_flags = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE,
        .qpn_mkey = htobe32(tag),
        .start_addr = htobe64(start),
        .len = htobe64(64)};
    queue.Post(MLX5_OPCODE_UMR,
               BytesOf(control) + BytesOf(context) + PointerSegment(target.All()) + Bytes(48),
               {.key = key.key()});
    return queue.NextSyndrome();
  };
  const auto write = [&](uint64_t address, uint8_t tag) {
    return ConnectedPair().near.Run(Write({source.All()}, {address, key.key() | tag})).status;
  };

  // The first has the form of a window's bind.
  ASSERT_EQ(configure(target.address(), 7, MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE), 0);
  EXPECT_EQ(write(target.address(), 7), IBV_WC_SUCCESS);
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_EQ(configure(kStart, 8, MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE), MLX5_CQE_SYNDROME_MW_BIND_ERR);
  EXPECT_EQ(configure(UINT64_MAX - 8, 8, 0), MLX5_CQE_SYNDROME_MW_BIND_ERR);
  EXPECT_EQ(configure(kStart, 8, 0, /*octowords=*/500), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  ASSERT_EQ(configure(kStart, 8, 0), 0);
  EXPECT_EQ(write(kStart, 7), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write(kStart, 8), IBV_WC_SUCCESS);
}

TEST_F(OneDevice, DevxRefusesWhatItDoesNotServe) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  ibv_context* context = near().context();
  std::array<uint8_t, 512> out{};
  // CREATE_QP, a CREATE_MKEY for memory of DEVX's own, and QUERY_LAG.
  for (const uint16_t opcode : {0x500, 0x200, 0x842}) {
    const uint16_t in[256] = {htobe16(opcode)};
    EXPECT_EQ(mlx5dv_devx_obj_create(context, in, sizeof in, out.data(), out.size()), nullptr);
    EXPECT_EQ(errno, EOPNOTSUPP);
    EXPECT_EQ(mlx5dv_devx_general_cmd(context, in, sizeof in, out.data(), out.size()), EOPNOTSUPP);
  }
  const uint16_t query[8] = {htobe16(0x100)};
  EXPECT_EQ(mlx5dv_devx_general_cmd(context, query, 12, out.data(), out.size()), EINVAL);
  EXPECT_EQ(mlx5dv_devx_general_cmd(context, query, sizeof query, out.data(), 40), 0);
  EXPECT_EQ(out[16 + 17], 15) << "log_max_qp_sz";
  EXPECT_THAT(std::span(out).subspan(40), testing::Each(0));
}

}  // namespace
}  // namespace vrnic::test
