// Each opcode and flag on connected QPs.
#include <cstring>

#include "tests/native/node.h"

namespace vrnic::test {
namespace {

class RcAndUc : public TwoDevices, public testing::WithParamInterface<QpType> {
 protected:
  Link link = Connected(
      a, b, {.type = GetParam(), .max_send_sge = 4, .max_recv_sge = 4, .max_inline_data = 928});
  MemoryRegion source = a.RegionWith("0123456789");
  MemoryRegion target = b.Region(4096);
};

INSTANTIATE_TEST_SUITE_P(, RcAndUc, testing::Values(QpType::kRc, QpType::kUc),
                         [](const auto& info) { return info.param == QpType::kRc ? "Rc" : "Uc"; });

TEST_P(RcAndUc, SendArrives) {
  Check(link.b.PostReceive({.id = 7, .local = {target.All()}}));
  const Completion sent = a.Run(link.a, {.id = 3, .local = {source.All()}});
  EXPECT_THAT(sent, Succeeded(3));
  EXPECT_FALSE(sent.received);
  EXPECT_EQ(sent.qp_number, link.a.number());

  const Completion got = b.Next();
  EXPECT_THAT(got, Succeeded(7));
  EXPECT_TRUE(got.received);
  EXPECT_EQ(got.opcode, Opcode::kSend);
  EXPECT_EQ(got.length, 10);
  EXPECT_EQ(got.qp_number, link.b.number());
  EXPECT_EQ(Text(target, 0, 10), "0123456789");
  EXPECT_TRUE(AllZero(target.bytes().subspan(10)));
}

TEST_P(RcAndUc, EmptySendCarriesItsImmediate) {
  Check(link.b.PostReceive({.id = 1}));
  EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kSendWithImmediate, .immediate = 0x01020304}),
              Succeeded(0));
  const Completion got = b.Next();
  EXPECT_THAT(got, Succeeded(1));
  EXPECT_EQ(got.opcode, Opcode::kSendWithImmediate);
  EXPECT_EQ(got.immediate, 0x01020304);
  EXPECT_EQ(got.length, 0);
}

TEST_P(RcAndUc, OnlyAWriteWithImmediateTakesAReceive) {
  Check(link.b.PostReceive({.id = 1}));
  EXPECT_THAT(
      a.Run(link.a, {.opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(5)}),
      Succeeded(0));
  EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kWriteWithImmediate,
                             .local = {source.Slice(0, 3)},
                             .remote = target.At(15),
                             .immediate = 99}),
              Succeeded(0));
  const Completion got = b.Next();
  EXPECT_THAT(got, Succeeded(1));
  EXPECT_EQ(got.opcode, Opcode::kWriteWithImmediate);
  EXPECT_EQ(got.immediate, 99);
  EXPECT_EQ(got.length, 3);
  EXPECT_EQ(Text(target, 5, 13), "0123456789012");
  EXPECT_TRUE(b.StaysQuiet());
}

TEST_P(RcAndUc, GathersAndScatters) {
  Check(link.b.PostReceive(
      {.local = {target.Slice(100, 1), target.Slice(0, 4), target.Slice(200, 100)}}));
  Check(link.a.PostSend({.local = {source.Slice(7, 3), source.Slice(0, 1), source.Slice(2, 4)}}));
  EXPECT_EQ(b.Next().length, 8);
  EXPECT_EQ(Text(target, 100, 1) + Text(target, 0, 4) + Text(target, 200, 3), "78902345");
}

TEST_P(RcAndUc, InlineDataIsCopiedWhilePosting) {
  std::string text(928, 'i');
  Check(link.b.PostReceive({.local = {target.All()}}));
  Check(link.a.PostSend({.inline_data = Bytes(text)}));
  text.assign(928, 'x');
  EXPECT_EQ(b.Next().length, 928);
  EXPECT_EQ(Text(target, 0, 928), std::string(928, 'i'));
}

TEST_P(RcAndUc, UnsignalledSendsCompleteSilently) {
  for (uint64_t i = 0; i < 5; ++i) {
    Check(link.b.PostReceive({.id = i, .local = {target.Slice(i, 1)}}));
    Check(link.a.PostSend({.id = i, .local = {source.Slice(i, 1)}, .signalled = i == 4}));
  }
  EXPECT_THAT(a.Next(), Succeeded(4));
  for (uint64_t i = 0; i < 5; ++i) EXPECT_THAT(b.Next(), Succeeded(i));
  EXPECT_EQ(Text(target, 0, 5), "01234");
}

TEST_P(RcAndUc, RingsWrapManyTimes) {
  for (uint64_t i = 0; i < 1000; ++i) {
    Check(link.b.PostReceive({.id = i, .local = {target.All()}}));
    ASSERT_THAT(a.Run(link.a, {.id = i, .local = {source.Slice(i % 10, 1)}}), Succeeded(i));
    ASSERT_THAT(b.Next(), Succeeded(i));
    ASSERT_EQ(Text(target, 0, 1), std::to_string(i % 10));
  }
}

class Rc : public TwoDevices {
 protected:
  static uint64_t Word(const MemoryRegion& region) {
    uint64_t word = 0;
    memcpy(&word, region.bytes().data(), sizeof word);
    return word;
  }

  Link link = Connected(a, b, {.max_send_sge = 2});
  MemoryRegion here = a.Region(64);
};

TEST_F(Rc, ReadScatters) {
  const MemoryRegion there = b.RegionWith("far away");
  const Completion done = a.Run(link.a, {.opcode = Opcode::kRead,
                                         .local = {here.Slice(10, 4), here.Slice(0, 4)},
                                         .remote = there.At(0)});
  EXPECT_THAT(done, Succeeded(0));
  EXPECT_EQ(done.opcode, Opcode::kRead);
  EXPECT_EQ(done.length, 8);
  EXPECT_EQ(Text(here, 10, 4) + Text(here, 0, 4), "far away");
}

TEST_F(Rc, AtomicsReturnTheOldValueOnBothMemoryPaths) {
  for (const MemoryPath path : {MemoryPath::kShared, MemoryPath::kPrivate}) {
    const MemoryRegion there = b.Region(8, kFullAccess, path);
    const auto old_value = [&](Opcode opcode, uint64_t compare, uint64_t operand) {
      EXPECT_THAT(a.Run(link.a, {.opcode = opcode,
                                 .local = {here.Slice(0, 8)},
                                 .remote = there.At(0),
                                 .compare = compare,
                                 .swap_or_add = operand}),
                  Succeeded(0));
      return Word(here);
    };
    EXPECT_EQ(old_value(Opcode::kFetchAdd, 0, 0x1'0000'0005), 0);
    EXPECT_EQ(old_value(Opcode::kCompareSwap, 5, 77), 0x1'0000'0005);
    EXPECT_EQ(old_value(Opcode::kCompareSwap, 0x1'0000'0005, 77), 0x1'0000'0005);
    EXPECT_EQ(Word(there), 77);
  }
}

TEST_F(Rc, FencedWriteSendsWhatTheReadBeforeItFetched) {
  const MemoryRegion there = b.RegionWith("echo....");
  const SendRequest requests[] = {
      {.id = 1, .opcode = Opcode::kRead, .local = {here.Slice(0, 4)}, .remote = there.At(0)},
      {.id = 2,
       .opcode = Opcode::kWrite,
       .local = {here.Slice(0, 4)},
       .remote = there.At(4),
       .fence = true}};
  Check(link.a.PostSends(requests));
  EXPECT_THAT(a.Next(), Succeeded(1));
  EXPECT_THAT(a.Next(), Succeeded(2));
  EXPECT_EQ(Text(there, 0, 8), "echoecho");
}

TEST_F(Rc, NopCompletesAndSendsNothing) {
  Check(link.b.PostReceive({}));
  EXPECT_THAT(a.Run(link.a, {.id = 4, .opcode = Opcode::kNop}), Succeeded(4));
  EXPECT_TRUE(b.StaysQuiet());
}

TEST_F(Rc, SendWaitsForALateReceive) {
  Check(link.a.PostSend({.id = 1}));
  EXPECT_TRUE(a.StaysQuiet());
  Check(link.b.PostReceive({.id = 2}));
  EXPECT_THAT(a.Next(), Succeeded(1));
  EXPECT_THAT(b.Next(), Succeeded(2));
}

TEST_F(Rc, PsnsWrapAround) {
  const Link wrapping = Connected(a, b, {}, {.first_psn = 0xff'fffe, .mtu = 256});
  const MemoryRegion from = a.RegionWith(std::string(1024, 'w'));
  const MemoryRegion to = b.Region(1024);
  EXPECT_THAT(
      a.Run(wrapping.a, {.opcode = Opcode::kWrite, .local = {from.All()}, .remote = to.At(0)}),
      Succeeded(0));
  EXPECT_EQ(Text(to, 0, 1024), Text(from, 0, 1024));
  EXPECT_EQ(Check(wrapping.a.Query()).attributes.send_psn(), 2);
  EXPECT_EQ(Check(wrapping.b.Query()).attributes.receive_psn(), 2);
}

TEST_F(Rc, CompletionsCarryTheUserIndexAndTheTime) {
  const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch().count(); };
  const Link marked = Connected(a, b, {.signal_all = true, .user_index = 0xabcdef});
  const uint64_t before = now();
  const Completion done = a.Run(marked.a, {.opcode = Opcode::kWrite, .signalled = false});
  EXPECT_THAT(done, Succeeded(0));
  EXPECT_EQ(done.user_index, 0xabcdef);
  EXPECT_GE(done.timestamp, before);
  EXPECT_LE(done.timestamp, now());
}

TEST_F(Rc, QpsDrawOnOneSrqInOrder) {
  const auto srq = Check(SharedReceiveQueue::Create(b.domain, {.max_wr = 4}));
  const MemoryRegion source = a.RegionWith("0123456789");
  const MemoryRegion target = b.Region(10);
  const Link links[] = {{a.Qp(), b.Qp({.srq = &srq})}, {a.Qp(), b.Qp({.srq = &srq})}};
  for (const Link& each : links) Check(Connect(each.a, each.b));
  for (uint64_t i = 0; i < 10; ++i) {
    Check(srq.PostReceive({.id = i, .local = {target.Slice(i, 1)}}));
    EXPECT_THAT(a.Run(links[i % 2].a, {.local = {source.Slice(i, 1)}}), Succeeded(0));
    const Completion got = b.Next();
    EXPECT_THAT(got, Succeeded(i));
    EXPECT_EQ(got.qp_number, links[i % 2].b.number());
  }
  EXPECT_EQ(Text(target, 0, 10), "0123456789");
}

}  // namespace
}  // namespace vrnic::test
