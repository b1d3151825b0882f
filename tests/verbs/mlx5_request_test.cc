// mlx5 work requests that libibverbs has no call for, and descriptors with signatures.
#include <sstream>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx5_rings.h"
#include "tests/verbs/fixture/process.h"
#include "tests/verbs/fixture/variable.h"

namespace vrnic::test {
namespace {

using testing::HasSubstr;

constexpr ControlOptions kFourByteOperands = {.modifier = 8};
constexpr ControlOptions kEightByteOperands = {.modifier = 9};
constexpr uint8_t kMlx5SendEnable = 0x17;

template <typename... Words>
Bytes BigEndianWords(Words... words) {
  Bytes bytes;
  for (const Bytes& word : {BytesOf(words)...})
    bytes.insert(bytes.end(), word.rbegin(), word.rend());
  return bytes;
}

Bytes MarkSegment(uint32_t index, uint32_t number) { return BigEndianWords(0U, 0U, index, number); }

std::string ExplanationsOf(const Endpoint& endpoint) {
  return OutputOfVrnic({"explain", "--last", "1", "--qp", std::to_string(endpoint.number())});
}

TEST_P(EveryPath, MaskedAtomicsOfEightBytes) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair();
  DirectQueue queue(sender);
  const Region result = near().Register(8);
  const Region target = far().Register(kPage);
  const auto run = [&](uint8_t opcode, const Bytes& operands) {
    queue.Post(opcode, RemoteSegment(target.At(8)) + operands + PointerSegment(result.All()),
               kEightByteOperands);
    EXPECT_EQ(queue.NextSyndrome(), 0);
    return result.word(0);
  };
  target.word(8) = 0x1111'2222'ffff'4444;

  // Swap, compare, swap mask, compare mask.
  run(MLX5_OPCODE_ATOMIC_MASKED_CS, BigEndianWords(0UL, 0x4445UL, ~0UL, 0xffffUL));
  EXPECT_EQ(
      run(MLX5_OPCODE_ATOMIC_MASKED_CS, BigEndianWords(~0UL, 0x9'4444UL, 0xffffUL << 48, 0xffffUL)),
      0x1111'2222'ffff'4444);
  // Four fields of 16 bits, of which two overflow.
  EXPECT_EQ(run(MLX5_OPCODE_ATOMIC_MASKED_FA,
                BigEndianWords(0x0002'0003'0001'0001UL, 0x8000'8000'8000'8000UL)),
            0xffff'2222'ffff'4444);
  EXPECT_THAT(target, Holds(BytesOf(0x0001'2225'0000'4445UL), 8));
}

TEST_P(EveryPath, MaskedAtomicsOfFourBytesLeaveTheirNeighboursAlone) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair();
  DirectQueue queue(sender);
  const Region result = near().Register(4);
  Region target = far().Register(kPage);
  const auto run = [&](uint8_t opcode, size_t offset, const Bytes& operands) {
    queue.Post(opcode, RemoteSegment(target.At(offset)) + operands + PointerSegment(result.All()),
               kFourByteOperands);
    return queue.NextSyndrome();
  };
  target.Store(BytesOf(0xffff'fffeU), 4);

  EXPECT_EQ(run(MLX5_OPCODE_ATOMIC_MASKED_FA, 4, BigEndianWords(0x0102'0306U, 0U, 0U, 0U)), 0);
  EXPECT_THAT(result, Holds({0xff, 0xff, 0xff, 0xfe}));
  EXPECT_EQ(run(MLX5_OPCODE_ATOMIC_MASKED_CS, 4,
                BigEndianWords(0xaaaa'aaaaU, 0x0102'0304U, 0xff00U, ~0U)),
            0);
  EXPECT_THAT(result, Holds({1, 2, 3, 4}));
  EXPECT_EQ(run(MLX5_OPCODE_ATOMIC_MASKED_FA, 6, BigEndianWords(1U, 0U, 0U, 0U)),
            MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
  EXPECT_THAT(target, Holds(BytesOf(0x0102'aa04U), 4));
}

TEST_F(OneDevice, MaskedAtomicNeedsABufferOfItsOperandsSize) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region result = near().Register(16);
  const Region target = far().Register(16);
  for (const auto& [modifier, bytes] : {std::pair{8, 8}, std::pair{9, 4}, std::pair{10, 16}}) {
    auto [sender, receiver] = ConnectedPair();
    DirectQueue queue(sender);
    queue.Post(MLX5_OPCODE_ATOMIC_MASKED_FA,
               RemoteSegment(target.At(0)) + Noise(16) + PointerSegment(result.Piece(0, bytes)),
               {.modifier = static_cast<uint8_t>(modifier)});
    EXPECT_EQ(queue.NextSyndrome(), MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  }
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, HandWrittenWaitForwardsWhatAnotherQueueReceives) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Pair outward = ConnectedPair();
  const Pair back = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region relay = far().Register(kPage);
  const Region echo = near().Register(kPage);
  DirectQueue queue(back.far);
  const uint32_t arrivals = DirectCq(outward.far.receive_cq().get()).cq().cqn;
  queue.Post(kMlx5Wait, MarkSegment(/*index=*/1, arrivals));
  queue.Post(MLX5_OPCODE_RDMA_WRITE, RemoteSegment(echo.At(0)) + PointerSegment(relay.All()));

  for (const size_t offset : {0U, kPage / 2}) {
    std::this_thread::sleep_for(milliseconds(40));  // The daemon looks at a silent ring that often.
    EXPECT_FALSE(queue.Ready());
    outward.far.PostReceive({relay.Piece(offset, kPage / 2)});
    EXPECT_THAT(outward.near.Run(Send({source.Piece(offset, kPage / 2)})), Succeeded());
  }
  EXPECT_EQ(be32toh(queue.NextCqe().sop_drop_qpn) >> 24, kMlx5Wait);
  EXPECT_EQ(queue.NextSyndrome(), 0);
  EXPECT_THAT(echo, Holds(source.bytes()));
}

TEST_F(OneDevice, HandWrittenEnableNeedsAManagedQueue) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair();
  const Endpoint ordinary(near());
  DirectQueue queue(sender);
  queue.Post(kMlx5SendEnable, MarkSegment(1, ordinary.number()));
  EXPECT_EQ(queue.NextSyndrome(), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  EXPECT_THAT(
      ExplanationsOf(sender),
      HasSubstr((std::ostringstream() << "SEND_ENABLE for QP 0x" << std::hex << ordinary.number())
                    .str()));
}

TEST_P(EveryLink, SignedDescriptorsCarryTraffic) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Variable qps("MLX5_QP_SIGNATURE", "1");
  const Variable srqs("MLX5_SRQ_SIGNATURE", "1");
  auto [sender, receiver] = ConnectedPair({.depth = 8});
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  // Lists of three receives, with empty SGEs too; and sends of two blocks, some of which wrap.
  for (uint32_t round = 0; round < 100; ++round) {
    ibv_sge pieces[] = {target.Piece(0, 8), target.Piece(8, round % 2),
                        target.Piece(8 + round % 2, 400)};
    ibv_recv_wr list[3];
    for (int i = 0; i < 3; ++i)
      list[i] = {0, i < 2 ? &list[i + 1] : nullptr, pieces, i == 0 ? 1 : 3};
    ibv_recv_wr* refused = nullptr;
    ASSERT_EQ(ibv_post_recv(receiver.qp(), list, &refused), 0);
    const Pieces four = {source.Piece(0, 100), source.Piece(100, 100), source.Piece(200, 100),
                         source.Piece(300, 100)};
    for (const Pieces& message : {Pieces{source.Piece(0, 8)}, four, four}) {
      ASSERT_THAT(sender.Run(Send(message)), Succeeded());
      ASSERT_THAT(receiver.NextReceive(), Succeeded());
    }
  }
  EXPECT_THAT(target, Holds(Slice(source.bytes(), 0, 400)));

  const SharedReceiveQueue srq(far().pd());
  const Endpoint other_sender(near());
  const Endpoint on_srq(far(), {.srq = srq.get()});
  Connect(other_sender, on_srq);
  srq.Post({target.All()});
  EXPECT_THAT(other_sender.Run(Send({source.All()})), Succeeded());
  EXPECT_THAT(on_srq.NextReceive(), Received(kPage));
}

TEST_F(OneDevice, LongestDescriptorGoesThoughTheLibraryMissignsIt) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint32_t kLength = 956;
  const Variable qps("MLX5_QP_SIGNATURE", "1");
  auto [sender, receiver] =
      ConnectedPair({.type = IBV_QPT_UD, .depth = 4, .inline_bytes = kLength});
  const Region source = near().RegisterNoise(kLength);
  const Region inbox = far().Register(kGrh + kLength);
  for (int round = 0; round < 2; ++round) {
    receiver.PostReceive({inbox.All()});
    ASSERT_THAT(sender.Run(Send({source.All()}).Inline().To(sender.DestinationOf(receiver))),
                Succeeded());
    EXPECT_THAT(receiver.NextReceive(), Received(kGrh + kLength));
  }
  EXPECT_EQ(Slice(inbox.bytes(), kGrh, kLength), source.bytes());
}

TEST_F(OneDevice, SignedDescriptorThatIsChangedFails) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Variable qps("MLX5_QP_SIGNATURE", "1");
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  const Pair sending = ConnectedPair();
  sending.near.MoveTo(IBV_QPS_SQD);
  sending.near.Post(Write({source.Piece(0, 100)}, target.At(0)));
  DirectQueue queue(sending.near);
  static_cast<mlx5_wqe_raddr_seg*>(queue.qp().sq.buf)[1].raddr ^= htobe64(0x10);
  sending.near.MoveTo(IBV_QPS_RTS);
  EXPECT_EQ(queue.NextSyndrome(), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  EXPECT_THAT(ExplanationsOf(sending.near), HasSubstr("does not match its signature"));

  const Pair receiving = ConnectedPair();
  receiving.far.PostReceive({target.Piece(0, 200)});
  static_cast<mlx5_wqe_data_seg*>(DirectQueue(receiving.far).qp().rq.buf)[1].addr ^= htobe64(0x10);
  EXPECT_THAT(receiving.near.Run(Send({source.Piece(0, 100)})), HasStatus(IBV_WC_REM_OP_ERR));
  EXPECT_THAT(receiving.far.NextReceive(), HasStatus(IBV_WC_LOC_QP_OP_ERR));
  EXPECT_THAT(target, IsUntouched());
}

}  // namespace
}  // namespace vrnic::test
