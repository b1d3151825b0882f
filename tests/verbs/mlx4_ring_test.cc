// The send flags of an mlx4 descriptor that libmlx4 never sets, and descriptors that are wrong.
#include <endian.h>
#include <infiniband/mlx4dv.h>

#include <cstring>
#include <random>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx4_rings.h"

namespace vrnic::test {
namespace {

constexpr uint32_t kMlx4Owner = 1U << 31;
constexpr uint32_t kMlx4NoErrorCompletion = 1U << 29;
constexpr uint32_t kMlx4ForceLoopback = 1U << 0;

class Mlx4Rings : public OneDevice {
 protected:
  void SetUp() override {
    Open({Link::kTwoDevices});
    if (!IsSkipped()) SKIP_UNLESS(Feature::kMlx4Rings);
  }

  static Mlx4Edit SetFlags(uint32_t flags) {
    return [flags](mlx4_wqe_ctrl_seg& control) { control.srcrb_flags |= htobe32(flags); };
  }
};

TEST_F(Mlx4Rings, ForcedLoopbackKeepsADatagramOnItsOwnPort) {
  const QpOptions datagrams = {.type = IBV_QPT_UD};
  auto [sender, addressee] = ConnectedPair(datagrams);
  const Endpoint neighbour(near(), datagrams);
  neighbour.Connect({});
  const Region source = near().RegisterNoise(100);
  const Region inbox = near().Register(kGrh + 100);
  neighbour.PostReceive({inbox.All()});
  Destination destination = sender.DestinationOf(addressee);
  destination.qp_number = neighbour.number();

  PostEdited(sender, {Send({source.All()}).To(destination), Send({}).To(destination)},
             SetFlags(kMlx4ForceLoopback));
  EXPECT_THAT(neighbour.NextReceive(), Received(kGrh + 100));
  EXPECT_EQ(Slice(inbox.bytes(), kGrh, 100), source.bytes());
  neighbour.PostReceive({inbox.All()});
  EXPECT_TRUE(neighbour.receive_cq().StaysEmpty()) << "the flag is for one request alone";
}

TEST_F(Mlx4Rings, ForcedLoopbackKeepsAConnectedSendOnItsOwnPort) {
  const Endpoint sender(near());
  const Endpoint neighbour(near());
  const Endpoint elsewhere(far());
  sender.Connect({sender.PeerFor(elsewhere).route, neighbour.number()});
  neighbour.Connect(neighbour.PeerFor(sender));
  const Region source = near().RegisterNoise(3000);
  const Region target = near().Register(3000);

  PostEdited(sender, {Write({source.All()}, target.At(0))}, SetFlags(kMlx4ForceLoopback));
  EXPECT_TRUE(Eventually([&] { return target.bytes() == source.bytes(); }));
}

TEST_F(Mlx4Rings, StrongOrderWaitsForAnEarlierRead) {
  auto [sender, receiver] = UnconnectedPair();
  const Endpoint stray(near());
  sender.Connect(sender.PeerFor(receiver), {.timeout = 0});
  receiver.Connect(receiver.PeerFor(stray));  // So the READ is never answered.
  const Region local = near().RegisterNoise(16);
  const Region remote = far().Register(16);
  const size_t stride = size_t{1} << RingsOf(sender).sq.wqe_shift;

  PostEdited(sender,
             {Read({local.Piece(8, 8)}, remote.At(8)), Write({local.Piece(0, 1)}, remote.At(0)),
              Write({local.Piece(1, 1)}, remote.At(1))},
             [&](mlx4_wqe_ctrl_seg& first) {
               SetFlags(MLX4_WQE_CTRL_STRONG_ORDER)((&first)[2 * stride / sizeof first]);
             });
  ASSERT_TRUE(Eventually([&] { return remote.data()[0] != 0; }));
  WaitAWhile();
  EXPECT_THAT(remote, Holds(Slice(local.bytes(), 0, 1)));
}

TEST_F(Mlx4Rings, RequestMayAskForNoCompletionInError) {
  auto [sender, receiver] = ConnectedPair();
  PostEdited(
      sender, {Send({PieceOf(&sender, 8)}).Id(1), Send({}).Id(2)},
      [](mlx4_wqe_ctrl_seg& control) { control.owner_opcode |= htobe32(kMlx4NoErrorCompletion); });
  EXPECT_THAT(sender.NextSend(), Flushes(2));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
}

TEST_F(Mlx4Rings, MaskedAtomicsChangeOnlyTheirFields) {
  const Region result = near().Register(8);
  const Region target = far().Register(8);
  // Puts `operands` in the place of an ordinary atomic's, which follow the remote address.
  const auto run = [&](uint32_t opcode, std::initializer_list<uint64_t> operands) {
    auto [sender, receiver] = ConnectedPair();
    PostEdited(sender, {FetchAdd(result.All(), target.At(0), 0)}, [&](mlx4_wqe_ctrl_seg& control) {
      auto* words = reinterpret_cast<uint64_t*>(&control + 2);
      std::memmove(words + operands.size(), words + 2, sizeof(mlx4_wqe_data_seg));
      for (const uint64_t operand : operands) *words++ = htobe64(operand);
      control.owner_opcode ^= htobe32(MLX4_OPCODE_ATOMIC_FA ^ opcode);
      control.fence_size = 3 + operands.size() / 2;
    });
    EXPECT_THAT(sender.NextSend(), Succeeded());
    return result.word(0);
  };
  target.word(0) = 0x1234'5678'ffff'ffff;

  EXPECT_EQ(run(MLX4_OPCODE_MASKED_ATOMIC_FA, {0x1'0000'0003, 0x8000'0000}), 0x1234'5678'ffff'ffff);
  // Swap, compare, swap mask, compare mask.
  EXPECT_EQ(run(MLX4_OPCODE_MASKED_ATOMIC_CS, {0xabcd, 0x7702, 0xff00, 0xff}),
            0x1234'5679'0000'0002);
  EXPECT_EQ(target.word(0), 0x1234'5679'0000'ab02);
}

TEST_F(Mlx4Rings, MalformedDescriptorFailsItsOwnQueue) {
  const Pair sound = ConnectedPair();
  const Bytes message = Noise(16);
  const Region target = far().Register(kPage);
  const Mlx4Edit flaws[] = {
      [](mlx4_wqe_ctrl_seg& control) { control.owner_opcode |= htobe32(0x1f); },
      [](mlx4_wqe_ctrl_seg& control) { control.fence_size = 0x3f; },
      [](mlx4_wqe_ctrl_seg& control) { control.fence_size = 1; },
      // The inline segment, which follows the remote address, crosses a 64-byte boundary.
      [](mlx4_wqe_ctrl_seg& control) {
        control.fence_size = 5;
        (&control)[2].owner_opcode = htobe32(MLX4_INLINE_SEG | 40);
      },
  };
  for (const Mlx4Edit& flaw : flaws) {
    SCOPED_TRACE(&flaw - flaws);
    auto [sender, receiver] = ConnectedPair();
    PostEdited(sender, {Write({PieceOf(message.data(), 16)}, target.At(0)).Inline()}, flaw);
    EXPECT_THAT(sender.NextSend(), HasStatus(IBV_WC_LOC_QP_OP_ERR));
  }
  EXPECT_THAT(target, IsUntouched());
  EXPECT_TRUE(Carries(sound.near, sound.far));
}

TEST_F(Mlx4Rings, RandomDescriptorsHarmNoOtherQueue) {
  const Pair sound = ConnectedPair();
  std::mt19937 random(4);
  for (int round = 0; round < 20; ++round) {
    auto [sender, receiver] = ConnectedPair();
    const size_t words = (size_t{1} << RingsOf(sender).sq.wqe_shift) / sizeof(uint32_t);
    PostEdited(sender, {Send({}), Send({PieceOf(&sender, 8)})}, [&](mlx4_wqe_ctrl_seg& control) {
      std::generate_n(&control.owner_opcode, words, std::ref(random));
      control.owner_opcode &= htobe32(~(kMlx4Owner | kMlx4NoErrorCompletion));
      control.fence_size %= 8;
    });
    receiver.PostReceive({});
    EXPECT_TRUE(sender.Reaches(IBV_QPS_ERR));
  }
  EXPECT_TRUE(Carries(sound.near, sound.far));
}

}  // namespace
}  // namespace vrnic::test
