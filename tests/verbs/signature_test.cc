// Block signatures. The guards are those that Mellanox's tests of its cards expect for 512 bytes of
// 0xa5, and for the same with the first byte inverted.
#include "tests/verbs/fixture/indirect_key.h"
#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/process.h"

namespace vrnic::test {
namespace {

constexpr uint32_t kSigns = MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE;
constexpr mlx5dv_sig_t10dif kTags = {MLX5DV_SIG_T10DIF_CRC, 0xffff, 0x5678, 0xf0debc00,
                                     MLX5DV_SIG_T10DIF_FLAG_REF_REMAP};
constexpr mlx5dv_sig_crc kCrc = {MLX5DV_SIG_CRC_TYPE_CRC32, UINT32_MAX};
constexpr mlx5dv_sig_block_domain kWithT10 = {
    MLX5DV_SIG_TYPE_T10DIF, {.dif = &kTags}, MLX5DV_BLOCK_SIZE_512};
constexpr mlx5dv_sig_block_domain kWithCrc = {
    MLX5DV_SIG_TYPE_CRC, {.crc = &kCrc}, MLX5DV_BLOCK_SIZE_512};

Bytes T10Blocks(uint8_t count) {
  Bytes blocks;
  for (uint8_t block = 0; block < count; ++block) {
    blocks = std::move(blocks) + Bytes(512, 0xa5) +
             Bytes{0xec, 0x7d, 0x56, 0x78, 0xf0, 0xde, 0xbc, block};
  }
  return blocks;
}

mlx5dv_sig_block_attr Signatures(const mlx5dv_sig_block_domain* memory,
                                 const mlx5dv_sig_block_domain* wire) {
  return {.mem = memory, .wire = wire, .check_mask = 0xff};
}

TEST_P(EveryPath, SignaturesAreAddedCheckedAndReplacedOnTheWay) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint32_t kBlocks = 200;
  auto [sender, receiver] = ConnectedPair(Configuring());
  Region plain = near().Register(kBlocks * 512);
  plain.Store(Bytes(plain.size(), 0xa5));
  const Region wire = far().Register(kBlocks * 520);
  const Region data = far().Register(kBlocks * 512);
  const Region crcs = far().Register(kBlocks * 4);
  const IndirectKey adding(near().pd(), kSigns);
  const IndirectKey replacing(far().pd(), kSigns);
  adding.Configure(sender, {.list = {plain.All()}, .signatures = Signatures(nullptr, &kWithT10)});
  replacing.Configure(receiver, {.pattern = {{data.address(), 512, 0, data.mr()->lkey},
                                             {crcs.address(), 4, 0, crcs.mr()->lkey}},
                                 .repeats = kBlocks,
                                 .signatures = Signatures(&kWithCrc, &kWithT10)});
  const ibv_sge all = adding.Piece(0, wire.size());

  ASSERT_THAT(sender.Run(Write({all}, wire.At(0))), Succeeded());
  EXPECT_THAT(wire, Holds(T10Blocks(kBlocks)));

  receiver.PostReceive({replacing.Piece(0, wire.size())});
  ASSERT_THAT(sender.Run(Send({all})), Succeeded());
  ASSERT_THAT(receiver.NextReceive(), Received(wire.size()));
  EXPECT_THAT(data, Holds(plain.bytes()));
  EXPECT_EQ(Slice(crcs.bytes(), 4 * (kBlocks - 1), 4), Bytes({0x69, 0x9a, 0xca, 0x21}));

  plain.Store(Bytes(plain.size()));
  ASSERT_THAT(sender.Run(Read({all}, replacing.At(0))), Succeeded());
  EXPECT_THAT(plain, Holds(data.bytes()));
  EXPECT_TRUE(receiver.receive_cq().StaysEmpty());
  EXPECT_EQ(adding.Check().err_type, MLX5DV_MKEY_NO_ERR);
  EXPECT_EQ(replacing.Check().err_type, MLX5DV_MKEY_NO_ERR);
  EXPECT_TRUE(sender.IsRefused(Write({all}, replacing.At(1)), IBV_WC_REM_ACCESS_ERR));
}

TEST_P(EveryLink, SignatureErrorIsReportedAtEachEndAndTheTransferSucceeds) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  struct Damage {
    size_t byte;
    mlx5dv_mkey_err_type type;
    uint64_t actual;
    uint64_t expected;
  };
  auto [sender, receiver] = ConnectedPair(Configuring());
  Region source = near().Register(3 * 520);
  const Region target = far().Register(3 * 520);
  const IndirectKey ours(near().pd(), kSigns);
  const IndirectKey theirs(far().pd(), kSigns);
  for (const Damage& damage : {Damage{0, MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD, 0xec7d, 0x9916},
                               {514, MLX5DV_MKEY_SIG_BLOCK_BAD_APPTAG, 0xa978, 0x5678},
                               {516, MLX5DV_MKEY_SIG_BLOCK_BAD_REFTAG, 0x0fdebc01, 0xf0debc01}}) {
    ours.Configure(sender,
                   {.list = {source.All()}, .signatures = Signatures(&kWithT10, &kWithT10)});
    theirs.Configure(receiver,
                     {.list = {target.All()}, .signatures = Signatures(&kWithT10, &kWithT10)});
    source.Store(T10Blocks(3));
    for (const size_t block : {1, 2}) source.data()[block * 520 + damage.byte] ^= 0xff;

    ASSERT_THAT(sender.Run(Write({ours.Piece(0, source.size())}, theirs.At(0))), Succeeded());
    EXPECT_THAT(target, Holds(source.bytes()));
    EXPECT_FALSE(receiver.receive_cq().Poll());
    for (const mlx5dv_mkey_err& error : {ours.Check(), theirs.Check()}) {
      EXPECT_EQ(error.err_type, damage.type);
      EXPECT_EQ(error.err.sig.actual_value, damage.actual);
      EXPECT_EQ(error.err.sig.expected_value, damage.expected);
      EXPECT_EQ(error.err.sig.offset, 2 * 520 - 1);
    }
  }
  EXPECT_THAT(OutputOfVrnic({"explain", "--last", "1"}),
              testing::HasSubstr("on the wire has a wrong reference tag"));

  // Without its signatures the key is a plain list again.
  ours.Configure(sender, {.list = {source.All()}});
  ASSERT_THAT(sender.Run(Write({ours.Piece(0, source.size())}, target.At(0))), Succeeded());
  EXPECT_EQ(ours.Check().err_type, MLX5DV_MKEY_NO_ERR);
}

TEST_P(EveryLink, PipeliningStopsBeforeTheFencedAnswerToABadRead) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [server, client] = ConnectedPair(Configuring(/*pipelining=*/true));
  const Region unsigned_blocks = far().RegisterNoise(516);
  const Region stored = near().Register(512);
  const IndirectKey key(near().pd(), kSigns);
  key.Configure(server, {.list = {stored.All()}, .signatures = Signatures(nullptr, &kWithCrc)});
  client.PostReceive({});
  server.PostAll({Read({key.Piece(0, 516)}, unsigned_blocks.At(0)).Id(1), Send({}).Id(2).Fenced()});

  EXPECT_EQ(near().NextEvent(), (Event{IBV_EVENT_SQ_DRAINED, server.qp()}));
  EXPECT_THAT(server.NextSend(), Completes(1));
  EXPECT_EQ(server.state(), IBV_QPS_SQD);
  EXPECT_EQ(key.Check().err_type, MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD);
  EXPECT_EQ(mlx5dv_qp_cancel_posted_send_wrs(
                mlx5dv_qp_ex_from_ibv_qp_ex(ibv_qp_to_qp_ex(server.qp())), 2),
            1);
  server.MoveTo(IBV_QPS_RTS);
  EXPECT_THAT(server.NextSend(), Completes(2));
  EXPECT_TRUE(client.receive_cq().StaysEmpty());
}

}  // namespace
}  // namespace vrnic::test
