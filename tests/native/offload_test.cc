// Masked atomics, calc operations and real-time timestamps.
#include <bit>
#include <cstring>

#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

using Words = std::vector<uint64_t>;

MemoryRegion RegionOfWords(Node& node, const Words& words, MemoryPath path = MemoryPath::kShared) {
  MemoryRegion region = node.Region(words.size() * sizeof(uint64_t), kFullAccess, path);
  memcpy(region.bytes().data(), words.data(), region.bytes().size());
  return region;
}

Words WordsOf(const MemoryRegion& region) {
  Words words(region.bytes().size() / sizeof(uint64_t));
  memcpy(words.data(), region.bytes().data(), region.bytes().size());
  return words;
}

using Offloads = EveryModel;
ON_EVERY_MODEL(Offloads);

TEST_P(Offloads, MaskedAtomicsWorkWhereTheCardHasThem) {
  const Link link = Connected(a, b);
  const MemoryRegion result = a.Region(8);
  const MemoryRegion target = RegionOfWords(b, {0x00ff'00ff'00ff'00ff});
  const Completion added = a.Run(link.a, {.opcode = Opcode::kMaskedFetchAdd,
                                          .local = {result.All()},
                                          .remote = target.At(0),
                                          .swap_or_add = 0x0001'0001'0001'0001,
                                          .swap_or_add_mask = 0x0080'0000'0080'0000});
  if (!Has(v1::FEATURE_MASKED_ATOMICS)) {
    EXPECT_THAT(added, Ended(0, Status::kLocalQpOperationError));
    return;
  }
  EXPECT_THAT(added, Succeeded(0));
  EXPECT_EQ(WordsOf(result), Words{0x00ff'00ff'00ff'00ff});
  for (const uint64_t compare : {0xaaaa'0101, 0xaaaa'0100}) {
    EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kMaskedCompareSwap,
                               .local = {result.All()},
                               .remote = target.At(0),
                               .compare = compare,
                               .swap_or_add = UINT64_MAX,
                               .compare_mask = 0xffff,
                               .swap_or_add_mask = uint64_t{0xf} << 60}),
                Succeeded(0));
    EXPECT_EQ(WordsOf(result), Words{0x0000'0100'0000'0100});
  }
  EXPECT_EQ(WordsOf(target), Words{0xf000'0100'0000'0100});
}

TEST_P(Offloads, CalcWorksWhereTheCardHasIt) {
  const MemoryRegion operands = RegionOfWords(a, {40, 2});
  const MemoryRegion target = b.Region(16);
  const bool has = Has(v1::FEATURE_CALC);
  EXPECT_THAT(a.Run(Connected(a, b).a, {.opcode = Opcode::kWrite,
                                        .local = {operands.All()},
                                        .remote = target.At(0),
                                        .calc = Calc::kAdd}),
              Ended(0, has ? Status::kSuccess : Status::kLocalQpOperationError));
  EXPECT_EQ(WordsOf(target), (Words{has ? 42U : 0U, 0}));
}

TEST(MaskedAtomic, IsRefusedByAPeerThatLacksItsSize) {
  const Daemon daemon({"--model", "mlx5", "--model", "mlx4", "--model", "hns"});
  Node sender(daemon.runtime_dir(), "mlx5_0");
  for (const auto& [name, bytes] : {std::pair{"mlx4_0", 4}, std::pair{"hns_0", 8}}) {
    Node peer(daemon.runtime_dir(), name);
    const MemoryRegion result = sender.Region(bytes);
    const MemoryRegion target = peer.Region(8);
    const Link link = Connected(sender, peer);
    EXPECT_THAT(sender.Run(link.a, {.opcode = Opcode::kMaskedFetchAdd,
                                    .local = {result.All()},
                                    .remote = target.At(0),
                                    .swap_or_add = 1}),
                Ended(0, Status::kRemoteInvalidRequest));
    EXPECT_TRUE(AllZero(target.bytes()));
  }
}

using Calculating = TwoDevices;

TEST_F(Calculating, SendCarriesWhatItsOperandsReduceTo) {
  const auto real = [](double value) { return std::bit_cast<uint64_t>(value); };
  const struct {
    Calc calc;
    Words operands;
    Words result;
  } cases[] = {
      {Calc::kAdd, {UINT64_MAX, 5, 100}, {104}},
      {Calc::kAdd, Words(64, 3), {192}},
      {Calc::kAnd, {0b1110, 0b0111, 0b1111}, {0b0110}},
      {Calc::kOr, {0b1000, 0b0011, 0b0001}, {0b1011}},
      {Calc::kXor, {0b1100, 0b0110, 0b0001}, {0b1011}},
      {Calc::kAddDouble, {real(1.5), real(-0.25), real(1000)}, {real(1001.25)}},
      {Calc::kMaxWithLocation, {7, 0, UINT64_MAX, 5, UINT64_MAX, 3, 9, 1}, {UINT64_MAX, 3}},
  };
  const Link link = Connected(a, b, {.max_send_sge = 2}, {.mtu = 256});
  for (const MemoryPath path : {MemoryPath::kShared, MemoryPath::kPrivate}) {
    for (const auto& each : cases) {
      SCOPED_TRACE(&each - cases);
      const MemoryRegion operands = RegionOfWords(a, each.operands, path);
      const MemoryRegion inbox = b.Region(OperandBytes(each.calc));
      // The receive comes late, so the request may be sent more than once.
      Check(link.a.PostSend(
          {.local = {operands.Slice(0, 12), operands.Slice(12, operands.bytes().size() - 12)},
           .calc = each.calc}));
      Check(link.b.PostReceive({.local = {inbox.All()}}));
      EXPECT_THAT(a.Next(), Succeeded(0));
      EXPECT_EQ(b.Next().length, inbox.bytes().size());
      EXPECT_EQ(WordsOf(inbox), each.result);
    }
  }
}

TEST_F(Calculating, BadOperandsFailTheRequest) {
  const MemoryRegion operands = a.Region(1024);
  const MemoryRegion target = b.Region(1024);
  for (const auto& [calc, bytes] : {std::pair{Calc::kAdd, 0},
                                    {Calc::kAdd, 12},
                                    {Calc::kAdd, 520},
                                    {Calc::kMaxWithLocation, 24},
                                    {Calc{99}, 8}}) {
    EXPECT_THAT(a.Run(Connected(a, b).a, {.local = {operands.Slice(0, bytes)}, .calc = calc}),
                Ended(0, Status::kLocalLengthError));
  }
  EXPECT_THAT(a.Run(Connected(a, b).a, {.opcode = Opcode::kRead,
                                        .local = {operands.Slice(0, 16)},
                                        .remote = target.At(0),
                                        .calc = Calc::kAdd}),
              Ended(0, Status::kLocalQpOperationError));
}

TEST_P(Offloads, RealTimeTimestampsWorkWhereTheCardHasThem) {
  const auto cq = CompletionQueue::Create(a.context, {.real_time = true});
  if (!Has(v1::FEATURE_REAL_TIME_TIMESTAMPS)) {
    EXPECT_THAT(cq, FailsWith(EOPNOTSUPP));
    return;
  }
  const QueuePair sender = a.Qp({.send_cq = &*cq});
  const QueuePair receiver = b.Qp();
  Check(Connect(sender, receiver));
  const auto now = [] { return std::chrono::system_clock::now().time_since_epoch().count(); };
  const int64_t before = now();
  Check(sender.PostSend({.opcode = Opcode::kNop}));
  const auto stamp = static_cast<int64_t>(Check(cq->Next(kPatience)).timestamp);
  EXPECT_GE(stamp, before);
  EXPECT_LE(stamp, now());
}

}  // namespace
}  // namespace vrnic::test
