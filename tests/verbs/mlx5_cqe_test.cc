// The shapes that an mlx5 completion can take: with its message inside, padded, compressed, and
// stamped with the time of day.
#include <algorithm>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx5_rings.h"

namespace vrnic::test {
namespace {

constexpr uint8_t kCompressedCqe = 3;

CompletionQueue DvCq(const Device& device, mlx5dv_cq_init_attr shape, uint32_t depth = 127,
                     ibv_comp_channel* channel = nullptr) {
  ibv_cq_init_attr_ex wanted = {
      .cqe = depth, .channel = channel, .wc_flags = IBV_WC_STANDARD_FLAGS};
  shape.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE | MLX5DV_CQ_INIT_ATTR_MASK_FLAGS;
  if (shape.cqe_comp_res_format != 0) shape.comp_mask |= MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE;
  return CompletionQueue(mlx5dv_create_cq(device.context(), &wanted, &shape));
}

// What the next completion has inside it, if anything.
Bytes ScatteredBytes(const DirectCq& ring) {
  const mlx5_cqe64 cqe = ring.PeekCqe();
  const uint32_t length = be32toh(cqe.byte_cnt);
  if ((cqe.op_own & MLX5_INLINE_SCATTER_32) != 0) return Slice(BytesOf(cqe), 0, length);
  if ((cqe.op_own & MLX5_INLINE_SCATTER_64) != 0) return {ring.Entry(), ring.Entry() + length};
  return {};
}

TEST_P(EveryLink, SmallSendComesInsideItsCompletion) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  for (const uint16_t cqe_size : {64, 128}) {
    for (const uint32_t length : {1U, cqe_size / 2U, cqe_size / 2U + 1}) {
      SCOPED_TRACE(testing::Message() << length << " bytes, CQEs of " << cqe_size);
      const CompletionQueue cq = DvCq(far(), {.cqe_size = cqe_size});
      const Endpoint sender = NewEndpoint(near());
      const Endpoint receiver = NewEndpoint(far(), {.shared_cq = cq.get()});
      Connect(sender, receiver);
      const Region source = near().RegisterNoise(length);
      const Region target = far().Register(100);
      receiver.PostReceive({target.Piece(0, 7), target.Piece(7, 93)});
      ASSERT_THAT(sender.Run(Send({source.All()})), Succeeded());

      const bool fits = length <= cqe_size / 2U;
      EXPECT_EQ(ScatteredBytes(DirectCq(cq.get())), fits ? source.bytes() : Bytes());
      EXPECT_THAT(target, Holds(fits ? Bytes() : source.bytes()));
      EXPECT_THAT(cq.Next(), Received(length));
      EXPECT_THAT(target, Holds(source.bytes()));
    }
  }
}

TEST_P(EveryLink, SmallResponseComesInsideItsCompletionIfAllAreSignalled) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const struct {
    uint16_t cqe_size;
    uint32_t length;
    bool signal_all;
    bool inside;
  } cases[] = {{64, 32, true, true}, {64, 33, true, false}, {64, 8, false, false},
               {128, 8, true, true}, {128, 64, true, true}, {128, 65, true, false}};
  for (const auto& each : cases) {
    SCOPED_TRACE(&each - cases);
    const CompletionQueue cq = DvCq(near(), {.cqe_size = each.cqe_size});
    const Endpoint reader =
        NewEndpoint(near(), {.signal_all = each.signal_all, .shared_cq = cq.get()});
    const Endpoint owner = NewEndpoint(far());
    Connect(reader, owner);
    const Region source = far().RegisterNoise(each.length);
    const Region target = near().Register(each.length);
    reader.Post(Read({target.All()}, source.At(0)));

    EXPECT_EQ(ScatteredBytes(DirectCq(cq.get())), each.inside ? source.bytes() : Bytes());
    // rdma-core 44 copies a longer response from the wrong place.
    if (each.inside && each.length > 32) continue;
    EXPECT_THAT(cq.Next(), Succeeded());
    EXPECT_THAT(target, Holds(source.bytes()));
  }
}

TEST_F(OneDevice, AtomicsResultComesInsideItsCompletion) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair({.signal_all = true});
  const Region word = far().RegisterNoise(8);
  const Bytes original = word.bytes();
  const Region result = near().Register(8);
  sender.Post(FetchAdd(result.All(), word.At(0), 1));
  EXPECT_EQ(ScatteredBytes(DirectCq(sender.send_cq().get())), original);
  EXPECT_THAT(sender.NextSend(), Succeeded());
  EXPECT_THAT(result, Holds(original));
}

TEST_F(OneDevice, SmallSendGoesStraightToABufferWhoseAddressIsNoPointer) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint64_t kIova = 0x10'0000;
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(8);
  const Owned<ibv_mr> alias =
      Own(ibv_reg_mr_iova(far().pd(), target.data(), 8, kIova, kFullAccess), "ibv_reg_mr_iova");
  receiver.PostReceive({{kIova, 8, alias->lkey}});
  ASSERT_THAT(sender.Run(Send({source.All()})), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(8));
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_F(OneDevice, PaddedCqeFillsItsWholeEntry) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  for (const uint32_t flags : {0U, uint32_t{MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD}}) {
    const CompletionQueue cq = DvCq(near(), {.flags = flags, .cqe_size = 128});
    const Endpoint sender(near(), {.shared_cq = cq.get()});
    sender.Connect(sender.PeerFor(sender));
    const DirectCq ring(cq.get());
    std::memset(ring.Entry(), 0xaa, 64);
    sender.Post(Write({}, {}));
    EXPECT_THAT(cq.Next(), Succeeded());
    EXPECT_EQ(std::count(ring.Entry(), ring.Entry() + 64, flags != 0 ? 0 : 0xaa), 64);
  }
}

struct Arrival {
  uint16_t counter;
  uint32_t length;

  bool operator==(const Arrival&) const = default;
};

// Reads one completion or one compressed run, in the way of Linux's mlx5 Ethernet driver.
std::vector<Arrival> NextRun(DirectCq& ring, bool minis_have_counters) {
  struct Mini {
    __be16 checksum;
    __be16 counter;
    __be32 length;
  };
  mlx5_cqe64 title = ring.PeekCqe();
  EXPECT_EQ(mlx5dv_get_cqe_opcode(&title), MLX5_CQE_RESP_SEND);
  std::vector<Arrival> run = {{be16toh(title.wqe_counter), be32toh(title.byte_cnt)}};
  if (mlx5dv_get_cqe_format(&title) == kCompressedCqe) {
    run.resize(be32toh(title.byte_cnt));
    for (uint32_t i = 0; i < run.size(); ++i) {
      const Mini mini = reinterpret_cast<const Mini*>(&ring.Cqe(i < 8 ? 1 : i / 8 * 8))[i % 8];
      run[i] = {minis_have_counters ? be16toh(mini.counter)
                                    : static_cast<uint16_t>(be16toh(title.wqe_counter) + i),
                be32toh(mini.length)};
    }
    for (uint32_t i = 0; i < run.size(); ++i) ring.Cqe(i).op_own = MLX5_CQE_INVALID << 4;
  }
  ring.Consume(run.size());
  return run;
}

TEST_F(OneDevice, ReceivesThatComeTogetherAreCompressed) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  const Channel channel(far());
  for (const mlx5dv_cq_init_attr& shape :
       {mlx5dv_cq_init_attr{.cqe_comp_res_format = MLX5DV_CQE_RES_FORMAT_HASH, .cqe_size = 64},
        {.cqe_comp_res_format = MLX5DV_CQE_RES_FORMAT_CSUM, .cqe_size = 128},
        {.cqe_comp_res_format = MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX, .cqe_size = 64}}) {
    const CompletionQueue cq = DvCq(far(), shape, /*depth=*/31, channel.get());
    const Endpoint sender(near());
    const Endpoint receiver(far(), {.depth = 128, .shared_cq = cq.get()});
    Connect(sender, receiver);
    DirectCq ring(cq.get());
    uint16_t counter = 0;
    uint32_t events = 0;

    // The last two go round the end of the ring.
    for (const uint32_t together : {1, 2, 8, 9, 20, 27}) {
      std::vector<Work> sends;
      std::vector<Arrival> expected;
      for (uint32_t i = 0; i < together; ++i, ++counter) {
        receiver.PostReceive({target.All()});
        sends.push_back(Send({source.Piece(0, 100 + counter)}).Unsignalled());
        expected.push_back({counter, 100U + counter});
      }
      ring.Arm(events++);
      sender.PostAll(sends);
      ASSERT_EQ(channel.NextEvent(), cq.get());
      ASSERT_TRUE(ring.Ready());
      EXPECT_EQ(NextRun(ring, shape.cqe_comp_res_format == MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX),
                expected);
      ASSERT_THAT(sender.Run(Write({}, {})), Succeeded());
    }
  }
}

TEST_F(OneDevice, UnlikeCompletionEndsACompressedRun) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const CompletionQueue cq =
      DvCq(far(), {.cqe_comp_res_format = MLX5DV_CQE_RES_FORMAT_HASH, .cqe_size = 64});
  const Endpoint sender(near());
  const Endpoint receiver(far(), {.shared_cq = cq.get()});
  Connect(sender, receiver);
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(200);
  for (int i = 0; i < 5; ++i) receiver.PostReceive({target.All()});
  const Work ordinary = Send({source.Piece(0, 100)});
  sender.PostAll({ordinary, ordinary, Send({source.Piece(0, 8)}), ordinary, Send({source.All()})});

  DirectCq ring(cq.get());
  EXPECT_EQ(NextRun(ring, false).size(), 2);
  EXPECT_EQ(ScatteredBytes(ring), Slice(source.bytes(), 0, 8));
  ring.Consume();
  EXPECT_EQ(NextRun(ring, false), (std::vector<Arrival>{{3, 100}}));
  EXPECT_EQ(ring.NextCqe().op_own >> 4, MLX5_CQE_RESP_ERR);
}

// With both kinds of timestamp the library converts the device's clock. With one it need not.
TEST_F(OneDevice, WallClockTimestampIsTheTimeOfDay) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const auto now = [] { return std::chrono::system_clock::now().time_since_epoch().count(); };
  for (const bool converted : {false, true}) {
    const uint64_t fields = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK |
                            (converted ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP : 0);
    auto [sender, receiver] =
        ConnectedPair({.cq = {.calls = Calls::kExtended, .extra_fields = fields}});
    // The two clocks were read one after the other when the device was opened.
    const int64_t doubt = converted ? std::chrono::nanoseconds(milliseconds(500)).count() : 0;
    const int64_t before = now();
    sender.Post(Write({}, {}));
    const auto raw =
        static_cast<int64_t>(be64toh(DirectCq(sender.send_cq().get()).PeekCqe().timestamp));
    ibv_poll_cq_attr none = {};
    ASSERT_EQ(ibv_start_poll(sender.send_cq().extended(), &none), 0);
    const auto stamp =
        static_cast<int64_t>(ibv_wc_read_completion_wallclock_ns(sender.send_cq().extended()));
    ibv_end_poll(sender.send_cq().extended());
    EXPECT_GE(stamp, before - doubt);
    EXPECT_LE(stamp, now() + doubt);
    EXPECT_EQ(raw != stamp, converted);
  }
}

}  // namespace
}  // namespace vrnic::test
