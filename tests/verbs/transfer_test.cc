// Transfers that succeed, on RC and UC.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

TEST_P(EveryPath, SendFillsTheStartOfTheNextReceive) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(3 * kPage + 5);
  const Region target = far().Register(4 * kPage);
  receiver.PostReceive({target.All()}, 0xfeed'0000'0000'0002);

  const ibv_wc sent = sender.Run(Send({source.All()}).Id(0xfeed'0000'0000'0001));
  EXPECT_THAT(sent, Succeeded(IBV_WC_SEND));
  EXPECT_EQ(sent.wr_id, 0xfeed'0000'0000'0001);
  EXPECT_EQ(sent.qp_num, sender.number());

  const ibv_wc received = receiver.NextReceive();
  EXPECT_THAT(received, Received(source.size()));
  EXPECT_EQ(received.wr_id, 0xfeed'0000'0000'0002);
  EXPECT_EQ(received.qp_num, receiver.number());
  EXPECT_EQ(received.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0);
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryPath, WriteLandsAtItsAddressAndUsesNoReceive) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(2 * kPage + 1);
  const Region target = far().Register(4 * kPage);
  receiver.PostReceive({});

  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(77))), Succeeded(IBV_WC_RDMA_WRITE));
  EXPECT_THAT(target, Holds(source.bytes(), 77));
  EXPECT_FALSE(receiver.receive_cq().Poll());
}

TEST_P(EveryPath, ReadFetchesFromItsAddress) {
  auto [reader, owner] = ConnectedPair();
  const Region source = far().RegisterNoise(4 * kPage, {.access = IBV_ACCESS_REMOTE_READ});
  const Region target = near().Register(4 * kPage, {.access = TheCard().ReadSinkAccess()});

  const ibv_wc read = reader.Run(Read({target.Piece(9, 10'000)}, source.At(333)));
  EXPECT_THAT(read, Succeeded(IBV_WC_RDMA_READ));
  EXPECT_EQ(read.byte_len, 10'000);
  EXPECT_THAT(target, Holds(Slice(source.bytes(), 333, 10'000), 9));
}

TEST_P(EveryLink, SendCarriesAnImmediate) {
  SKIP_UNLESS(Feature::kImmediates);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  receiver.PostReceive({target.All()});

  EXPECT_THAT(sender.Run(Send({source.All()}).WithImmediate(0x01020304)), Succeeded(IBV_WC_SEND));
  const ibv_wc received = receiver.NextReceive();
  EXPECT_THAT(received, Received(kPage));
  EXPECT_TRUE(received.wc_flags & IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 0x01020304);
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryLink, WriteWithImmediateUsesAReceiveButNotItsBuffer) {
  SKIP_UNLESS(Feature::kImmediates);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(2 * kPage);
  const Region target = far().Register(2 * kPage);
  const Region spare = far().Register(16);
  receiver.PostReceive({spare.All()}, 5);

  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0)).WithImmediate(0xa1b2c3d4)),
              Succeeded(IBV_WC_RDMA_WRITE));
  const ibv_wc received = receiver.NextReceive();
  EXPECT_THAT(received, Succeeded(IBV_WC_RECV_RDMA_WITH_IMM));
  EXPECT_EQ(received.wr_id, 5);
  EXPECT_EQ(received.byte_len, source.size());
  EXPECT_TRUE(received.wc_flags & IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 0xa1b2c3d4);
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_THAT(spare, IsUntouched());
}

TEST_P(EveryLink, EmptyMessagesNeedNoKeyOrAddress) {
  auto [sender, receiver] = ConnectedPair();
  for (uint64_t id : {1, 2, 3}) receiver.PostReceive({}, id);

  EXPECT_THAT(sender.Run(Read({}, Remote{})), Succeeded(IBV_WC_RDMA_READ));
  EXPECT_THAT(sender.Run(Write({}, Remote{})), Succeeded(IBV_WC_RDMA_WRITE));
  EXPECT_THAT(sender.Run(Send({})), Succeeded(IBV_WC_SEND));
  EXPECT_THAT(receiver.NextReceive(), Received(0));
  EXPECT_FALSE(receiver.receive_cq().Poll());

  if (!TheCard().Has(Feature::kImmediates)) return;
  EXPECT_THAT(sender.Run(Write({}, Remote{}).WithImmediate(7)), Succeeded());
  const ibv_wc received = receiver.NextReceive();
  EXPECT_THAT(received, Completes(2));
  EXPECT_EQ(received.byte_len, 0);
}

TEST_P(EveryPath, GatherAndScatterCutAtDifferentPlaces) {
  SKIP_UNLESS(Feature::kReceiveScatter);
  auto [sender, receiver] = ConnectedPair();
  const Region first = near().RegisterNoise(2 * kPage);
  const Region second = near().RegisterNoise(2 * kPage);
  const Bytes message = Slice(second.bytes(), 100, 5000) + Slice(first.bytes(), 1, 3);
  const Region head = far().Register(2 * kPage);
  const Region tail = far().Register(2 * kPage);
  receiver.PostReceive({head.Piece(7, 1025), tail.Piece(11, 8000)});

  EXPECT_THAT(sender.Run(Send({second.Piece(100, 5000), first.Piece(1, 3)})), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(5003));
  EXPECT_THAT(head, Holds(Slice(message, 0, 1025), 7));
  EXPECT_THAT(tail, Holds(Slice(message, 1025, 3978), 11));
}

// The region in `count` equal pieces, from the last to the first.
Pieces Backwards(const Region& region, uint32_t count) {
  const uint32_t length = region.size() / count;
  Pieces pieces;
  for (uint32_t i = count; i-- > 0;) pieces.push_back(region.Piece(i * length, length));
  return pieces;
}

Bytes Gathered(const Pieces& pieces) {
  Bytes bytes;
  for (const ibv_sge& piece : pieces) {
    const auto* start = reinterpret_cast<const uint8_t*>(piece.addr);
    bytes.insert(bytes.end(), start, start + piece.length);
  }
  return bytes;
}

TEST_P(EveryPath, EverySgeOfTheCardCanBeUsed) {
  const uint32_t sent = TheCard().Limit("max_sge");
  const uint32_t scattered = TheCard().Limit("max_recv_sge");
  const uint32_t fetched = TheCard().Limit("max_sge_rd");
  auto [sender, receiver] = ConnectedPair({.depth = 4, .sges = sent});
  const Region source = near().RegisterNoise(301 * std::lcm(sent, std::lcm(scattered, fetched)));
  const Region written = far().Register(source.size());
  const Region received = far().Register(source.size());
  const Region read = near().Register(source.size());

  // Enough rounds for these long descriptors to straddle the end of the ring.
  for (int round = 0; round < 23; ++round) {
    receiver.PostReceive(Backwards(received, scattered));
    ASSERT_THAT(sender.Run(Send(Backwards(source, sent))), Succeeded());
    ASSERT_THAT(receiver.NextReceive(), Received(source.size()));
    ASSERT_THAT(sender.Run(Write(Backwards(source, sent), written.At(0))), Succeeded());
    ASSERT_THAT(sender.Run(Read(Backwards(read, fetched), written.At(0))), Succeeded());
    ASSERT_THAT(sender.Run(Write({}, Remote{})), Succeeded());
  }
  const Bytes message = Gathered(Backwards(source, sent));
  EXPECT_THAT(written, Holds(message));
  EXPECT_TRUE(Gathered(Backwards(received, scattered)) == message);
  EXPECT_TRUE(Gathered(Backwards(read, fetched)) == message);
}

TEST_P(EveryPath, LastByteOfAWriteLandsLast) {
  constexpr uint32_t kMtu = 1024;
  auto [sender, receiver] = ConnectedPair({}, {.mtu = IBV_MTU_1024});
  for (const uint32_t length : {kMtu - 1, kMtu, kMtu + 1, 2 * kMtu + 1, 64 * kMtu + 1}) {
    const Region source = near().RegisterNoise(length);
    const Region target = far().Register(length + kPage);
    const std::atomic_ref<uint8_t> last(target.data()[length - 1]);
    for (int round = 0; round < 10; ++round) {
      std::memset(target.data(), 0, length);
      sender.Post(Write({source.All()}, target.At(0)));
      ASSERT_TRUE(Eventually([&] { return last.load(std::memory_order_acquire) != 0; }));
      ASSERT_EQ(std::memcmp(target.data(), source.data(), length), 0) << length << " bytes";
      ASSERT_THAT(sender.NextSend(), Succeeded());
    }
  }
}

TEST_P(EveryLink, EveryMtuCarriesMessagesAroundItsSize) {
  const Region source = near().RegisterNoise(3 * kPage);
  auto [sender, receiver] = UnconnectedPair();
  for (int mtu = IBV_MTU_256; mtu <= near().QueryPort().active_mtu; ++mtu) {
    Reconnect(sender, receiver, {.mtu = static_cast<ibv_mtu>(mtu)});
    const uint32_t bytes = 128 << mtu;
    const Region target = far().Register(source.size());
    const Region copy = near().Register(source.size());
    for (const uint32_t length : {bytes - 1, bytes, bytes + 1, 2 * bytes, 2 * bytes + 1}) {
      receiver.PostReceive({target.Piece(0, length)});
      ASSERT_THAT(sender.Run(Send({source.Piece(0, length)})), Succeeded());
      ASSERT_THAT(receiver.NextReceive(), Received(length));
      ASSERT_THAT(sender.Run(Read({copy.Piece(0, length)}, target.At(0))), Succeeded());
      ASSERT_THAT(copy, Holds(Slice(source.bytes(), 0, length)));
    }
  }
}

// The far region is of each kind in turn, so the daemon also copies from one kind to the other.
TEST_P(EveryPath, LargeRandomTransfersKeepEveryByte) {
  constexpr uint32_t kSize = 6 << 20;
  std::mt19937 random(kSize);
  auto [sender, receiver] = ConnectedPair({}, {.mtu = IBV_MTU_4096});
  const Region source = near().RegisterNoise(kSize, {.page_offset = 123});
  const Bytes original = source.bytes();

  for (const Memory memory : {Memory::kPrivate, Memory::kShared}) {
    const uint32_t length = kSize / 2 + random() % (kSize / 4);
    const uint32_t from = random() % (kSize - length);
    const uint32_t to = random() % (kSize - length);
    const Bytes message = Slice(original, from, length);
    const Region written(kSize, memory, {.page_offset = 3001, .pd = far().pd()});
    const Region received(kSize, memory, {.pd = far().pd()});
    const Region read = near().Register(kSize);

    receiver.PostReceive({received.Piece(to, length)});
    sender.PostAll({Write({source.Piece(from, length)}, written.At(to)),
                    Send({source.Piece(from, length)}),
                    Read({read.Piece(from, length)}, written.At(to))});
    for (int i = 0; i < 3; ++i) ASSERT_THAT(sender.NextSend(), Succeeded());
    EXPECT_THAT(receiver.NextReceive(), Received(length));
    EXPECT_THAT(written, Holds(message, to));
    EXPECT_THAT(received, Holds(message, to));
    EXPECT_THAT(read, Holds(message, from));
  }
  EXPECT_THAT(source, Holds(original));
}

TEST_P(EveryPath, BothEndsSendAndReadAtOnce) {
  constexpr uint32_t kChunk = 16 * kPage;
  constexpr uint32_t kChunks = 16;
  auto [left, right] = ConnectedPair();
  const Region left_source = near().RegisterNoise(kChunks * kChunk);
  const Region right_source = far().RegisterNoise(kChunks * kChunk);
  const Region left_target = near().Register(kChunks * kChunk);
  const Region right_target = far().Register(kChunks * kChunk);

  for (uint32_t at = 0; at < kChunks * kChunk; at += 2 * kChunk) {
    const uint32_t next = at + kChunk;
    left.Post(Write({left_source.Piece(at, kChunk)}, right_target.At(at)));
    right.Post(Write({right_source.Piece(at, kChunk)}, left_target.At(at)));
    left.Post(Read({left_target.Piece(next, kChunk)}, right_source.At(next)));
    right.Post(Read({right_target.Piece(next, kChunk)}, left_source.At(next)));
  }
  for (uint32_t i = 0; i < kChunks; ++i) {
    ASSERT_THAT(left.NextSend(), Succeeded());
    ASSERT_THAT(right.NextSend(), Succeeded());
  }
  EXPECT_THAT(left_target, Holds(right_source.bytes()));
  EXPECT_THAT(right_target, Holds(left_source.bytes()));
}

TEST_F(OneDevice, QpConnectedToItselfWorks) {
  SKIP_UNLESS(Feature::kQpSteps);
  const Endpoint self(near());
  self.Connect(self.PeerFor(self));
  const Region source = near().RegisterNoise(2 * kPage);
  const Region target = near().Register(2 * kPage);
  self.PostReceive({target.Piece(0, kPage)});

  EXPECT_THAT(self.Run(Send({source.Piece(0, kPage)})), Succeeded());
  EXPECT_THAT(self.NextReceive(), Received(kPage));
  EXPECT_THAT(self.Run(Read({target.Piece(kPage, kPage)}, source.At(kPage))), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryPath, FetchAddReturnsTheOldValueAndWraps) {
  SKIP_UNLESS(Feature::kAtomics);
  auto [sender, owner] = ConnectedPair();
  const Region result = near().Register(kPage);
  const Region counter = far().Register(kPage);
  counter.word(8) = 0xffff'ffff'ffff'ff00;

  const ibv_wc added = sender.Run(FetchAdd(result.Piece(0, 8), counter.At(8), 0x1'0000'0102));
  EXPECT_THAT(added, Succeeded(IBV_WC_FETCH_ADD));
  EXPECT_EQ(added.byte_len, 8);
  EXPECT_EQ(result.word(0), 0xffff'ffff'ffff'ff00);
  EXPECT_EQ(counter.word(8), 0x1'0000'0002);
  EXPECT_EQ(counter.word(0) | counter.word(16) | result.word(8), 0);
}

TEST_P(EveryPath, CompareSwapSwapsOnlyOnAMatch) {
  SKIP_UNLESS(Feature::kAtomics);
  constexpr uint64_t kOld = 0x0102'0304'0506'0708;
  constexpr uint64_t kNew = 0x1112'1314'1516'1718;
  auto [sender, owner] = ConnectedPair();
  const Region result = near().Register(kPage);
  const Region lock = far().Register(kPage);
  lock.word(0) = kOld;

  EXPECT_THAT(sender.Run(CompareSwap(result.Piece(0, 8), lock.At(0), kOld + 1, kNew)),
              Succeeded(IBV_WC_COMP_SWAP));
  EXPECT_EQ(result.word(0), kOld);
  EXPECT_EQ(lock.word(0), kOld);

  EXPECT_THAT(sender.Run(CompareSwap(result.Piece(8, 8), lock.At(0), kOld, kNew)), Succeeded());
  EXPECT_EQ(result.word(8), kOld);
  EXPECT_EQ(lock.word(0), kNew);
}

TEST_P(EveryPath, AtomicsFromTwoQpsEachSeeAValueOfTheirOwn) {
  SKIP_UNLESS(Feature::kAtomics);
  constexpr uint32_t kEach = 64;
  const Pair pairs[] = {ConnectedPair(), ConnectedPair()};
  const Region results = near().Register(kPage);
  const Region counter = far().Register(kPage);

  for (uint32_t i = 0; i < 2 * kEach; ++i) {
    pairs[i % 2].near.Post(FetchAdd(results.Piece(8 * i, 8), counter.At(0), 1));
  }
  for (uint32_t i = 0; i < 2 * kEach; ++i) ASSERT_THAT(pairs[i % 2].near.NextSend(), Succeeded());
  std::sort(&results.word(0), &results.word(8 * 2 * kEach));
  for (uint32_t i = 0; i < 2 * kEach; ++i) ASSERT_EQ(results.word(8 * i), i);
  EXPECT_EQ(counter.word(0), 2 * kEach);
}

TEST_P(EveryPath, UcCarriesSendsAndWrites) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  const Region source = near().RegisterNoise(300 * kPage + 3);
  const Region written = far().Register(source.size());
  const Region received = far().Register(source.size());
  receiver.PostReceive({received.All()});
  receiver.PostReceive({});

  EXPECT_THAT(sender.Run(Send({source.All()})), Succeeded(IBV_WC_SEND));
  EXPECT_THAT(sender.Run(Write({source.All()}, written.At(0)).WithImmediate(9)),
              Succeeded(IBV_WC_RDMA_WRITE));
  EXPECT_THAT(receiver.NextReceive(), Received(source.size()));
  EXPECT_THAT(receiver.NextReceive(), Succeeded(IBV_WC_RECV_RDMA_WITH_IMM));
  EXPECT_THAT(received, Holds(source.bytes()));
  EXPECT_THAT(written, Holds(source.bytes()));
}

// A card has read the buffer by the time it reports a send, even where nothing acknowledges it.
TEST_P(EveryPath, UcBufferMayBeReusedOnceTheSendCompletes) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  Region source = near().Register(16 * kPage);
  const Region target = far().Register(source.size());
  for (int round = 0; round < 20; ++round) {
    const Bytes message = Noise(source.size());
    source.Store(message);
    receiver.PostReceive({target.All()});
    ASSERT_THAT(sender.Run(Send({source.All()})), Succeeded());
    source.data()[source.size() - 1] = 0;
    ASSERT_THAT(receiver.NextReceive(), Received(source.size()));
    ASSERT_THAT(target, Holds(message));
  }
}

}  // namespace
}  // namespace vrnic::test
