// The send queue: inline data, signalling, order and depth.
#include <array>
#include <cstring>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

TEST_P(EveryPath, InlineDataIsTakenAtOnceFromUnregisteredMemory) {
  SKIP_UNLESS(Feature::kRnr);
  auto [sender, receiver] = ConnectedPair();
  const Region target = far().Register(kPage);
  const Bytes message = Noise(30);
  std::array<uint8_t, 30> stack = {};
  std::copy(message.begin(), message.end(), stack.begin());

  // With no receive posted yet, the bytes are needed again after they have been overwritten.
  sender.Post(Send({PieceOf(&stack[0], 19), PieceOf(&stack[19], 11)}).Inline());
  stack.fill(0);
  receiver.PostReceive({target.All()});
  EXPECT_THAT(sender.NextSend(), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(30));
  EXPECT_THAT(target, Holds(message));
}

// The largest inline size with which an RC QP can be made.
uint32_t FindInlineLimit(const Device& device) {
  uint32_t accepted = 0;
  for (uint32_t step = 1 << 16; step > 0; step /= 2) {
    try {
      const Endpoint probe(device, {.depth = 1, .inline_bytes = accepted + step});
      accepted += step;
      EXPECT_GE(probe.granted().max_inline_data, accepted);
    } catch (const std::system_error& refusal) {
      EXPECT_EQ(refusal.code().value(), EINVAL);
    }
  }
  return accepted;
}

TEST_F(OneDevice, InlineLimitCanBeSentAndNotAByteMore) {
  const uint32_t limit = FindInlineLimit(near());
  auto [sender, receiver] = ConnectedPair({.inline_bytes = limit});
  const uint32_t granted = sender.granted().max_inline_data;
  const Bytes message = Noise(granted + 1);
  const Region target = far().Register(granted + 1);
  receiver.PostReceive({target.All()});

  EXPECT_THAT(sender.Run(Send({PieceOf(message.data(), granted)}).Inline()), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(granted));
  EXPECT_THAT(target, Holds(Slice(message, 0, granted)));

  receiver.PostReceive({target.All()});
  const Work longer = Send({PieceOf(message.data(), granted + 1)}).Inline();
  if (TheCard().library() == "libsiw") {  // Its entries have more room than the card takes.
    EXPECT_THAT(sender.Run(longer), HasStatus(IBV_WC_LOC_QP_OP_ERR));
  } else {
    EXPECT_NE(sender.TryPost({longer}), 0);
  }
}

TEST_P(EveryLink, InlineWritesOfEveryLengthWrapAroundTheRing) {
  auto [sender, receiver] = ConnectedPair({.depth = 2});
  const Region target = far().Register(kPage);
  for (uint32_t length = 1; length <= sender.granted().max_inline_data; ++length) {
    const Bytes message = Noise(length);
    ASSERT_THAT(sender.Run(Write({PieceOf(message.data(), length)}, target.At(3)).Inline()),
                Succeeded());
    ASSERT_THAT(target, Holds(message, 3));
  }
}

TEST_P(EveryLink, OnlySignalledWorkCompletes) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(300);
  const Region target = far().Register(300);

  sender.PostAll({Write({source.Piece(0, 100)}, target.At(0)).Id(1).Unsignalled(),
                  Write({source.Piece(100, 100)}, target.At(100)).Id(2),
                  Write({source.Piece(200, 100)}, target.At(200)).Id(3).Unsignalled(),
                  Read({}, Remote{}).Id(4).Unsignalled(), Write({}, Remote{}).Id(5)});
  EXPECT_THAT(sender.NextSend(), Completes(2));
  EXPECT_THAT(sender.NextSend(), Completes(5));
  EXPECT_FALSE(sender.send_cq().Poll());
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryLink, QpThatSignalsAllIgnoresTheFlag) {
  auto [sender, receiver] = ConnectedPair({.signal_all = true});
  EXPECT_THAT(sender.Run(Write({}, Remote{}).Id(1).Unsignalled()), Completes(1));
}

TEST_P(EveryPath, FencedWorkWaitsForEarlierReads) {
  auto [sender, owner] = ConnectedPair();
  const Region remote = far().RegisterNoise(256 * kPage);
  const Bytes original = remote.bytes();
  const Region staging = near().Register(remote.size());
  const Region echo = far().Register(remote.size());
  const Region replacement = near().RegisterNoise(remote.size());

  sender.PostAll({Read({staging.All()}, remote.At(0)).Id(1),
                  Write({replacement.All()}, remote.At(0)).Id(2).Fenced(),
                  Write({staging.All()}, echo.At(0)).Id(3)});
  for (uint64_t id : {1, 2, 3}) EXPECT_THAT(sender.NextSend(), Completes(id));
  EXPECT_THAT(echo, Holds(original));
  EXPECT_THAT(remote, Holds(replacement.bytes()));
}

TEST_P(EveryPath, SmallWorkDoesNotOvertakeALargeWrite) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(512 * kPage);
  const Region target = far().Register(source.size());
  const Region tail = near().Register(8);
  receiver.PostReceive({});

  sender.PostAll({Write({source.All()}, target.At(0)).Id(1), Send({}).Id(2),
                  Read({tail.All()}, target.At(target.size() - 8)).Id(3)});
  EXPECT_THAT(receiver.NextReceive(), Received(0));
  EXPECT_THAT(target, Holds(source.bytes()));
  for (uint64_t id : {1, 2, 3}) EXPECT_THAT(sender.NextSend(), Completes(id));
  EXPECT_THAT(tail, Holds(Slice(source.bytes(), source.size() - 8, 8)));
}

TEST_P(EveryLink, QueuesOfDepthOneCarryAThousandSends) {
  auto [sender, receiver] = ConnectedPair({.depth = 1, .cq = {.depth = 1}});
  const Region source = near().Register(kPage);
  const Region target = far().Register(kPage);
  for (uint64_t id = 1; id <= 1000; ++id) {
    source.word(0) = id;
    receiver.PostReceive({target.All()}, id);
    ASSERT_THAT(sender.Run(Send({source.Piece(0, 8)}).Id(id)), Completes(id));
    ASSERT_THAT(receiver.NextReceive(), Completes(id));
    ASSERT_EQ(target.word(0), id);
  }
}

TEST_F(OneDevice, QueuesOutliveTheirSixteenBitCounters) {
  constexpr uint32_t kBatch = 200;
  auto [sender, receiver] = ConnectedPair({.depth = kBatch});
  std::vector<Work> batch(kBatch, Send({}).Unsignalled());
  batch.back() = Send({});
  for (uint64_t first = 0; first < (1 << 16) + kBatch; first += kBatch) {
    for (uint32_t i = 0; i < kBatch; ++i) receiver.PostReceive({}, first + i);
    batch.back().Id(first);
    sender.PostAll(batch);
    ASSERT_THAT(sender.NextSend(), Completes(first));
    for (uint32_t i = 0; i < kBatch; ++i) ASSERT_EQ(receiver.NextReceive().wr_id, first + i);
  }
}

TEST_F(OneDevice, UnsignalledSendsPastTheDepthAreRefused) {
  auto [sender, receiver] = ConnectedPair({.depth = 4});
  // liberdma has four blocks for each request, and these take two.
  const uint32_t depth = sender.granted().max_send_wr * (TheCard().library() == "liberdma" ? 2 : 1);
  const Region source = near().RegisterNoise(depth + 2);
  const Region target = far().Register(depth + 2);
  Pieces pieces(depth + 2);
  std::vector<ibv_send_wr> requests(depth + 2);
  for (uint32_t i = 0; i < requests.size(); ++i) {
    pieces[i] = source.Piece(i, 1);
    requests[i] = Write({pieces[i]}, target.At(i)).Unsignalled().request();
    requests[i].sg_list = &pieces[i];
    if (i > 0) requests[i - 1].next = &requests[i];
  }

  ibv_send_wr* refused = nullptr;
  const int error = std::abs(ibv_post_send(sender.qp(), requests.data(), &refused));
  // libsiw returns how its doorbell went, if it has posted any of the list.
  EXPECT_EQ(error, TheCard().library() == "libsiw" ? 0 : ENOMEM);
  EXPECT_EQ(refused, &requests[depth]);
  EXPECT_TRUE(Eventually([&] { return target.data()[depth - 1] != 0; }));
  EXPECT_TRUE(sender.send_cq().StaysEmpty());
  EXPECT_THAT(target, Holds(Slice(source.bytes(), 0, depth)));
}

TEST_F(OneDevice, FullReceiveQueueIsUsedToTheLastEntry) {
  auto [sender, receiver] = ConnectedPair({.depth = 8});
  const uint32_t depth = receiver.granted().max_recv_wr;
  for (uint32_t id = 0; id < depth; ++id) receiver.PostReceive({}, id);
  EXPECT_EQ(receiver.TryPostReceive({}), ENOMEM);
  for (uint32_t id = 0; id < depth; ++id) {
    ASSERT_THAT(sender.Run(Send({})), Succeeded());
    ASSERT_THAT(receiver.NextReceive(), Completes(id));
  }
}

TEST_F(OneDevice, AbortedBatchIsNeverExecuted) {
  SKIP_UNLESS(Feature::kExtendedPosting);
  auto [sender, receiver] = ConnectedPair({.cq = {.calls = Calls::kExtended}});
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  ibv_qp_ex* const qp = ibv_qp_to_qp_ex(sender.qp());

  ibv_wr_start(qp);
  Write({source.All()}, target.At(0)).Id(1).Build(qp);
  WaitAWhile();
  ibv_wr_abort(qp);
  EXPECT_THAT(sender.Run(Write({}, Remote{}).Id(2)), Completes(2));
  EXPECT_THAT(target, IsUntouched());
}

}  // namespace
}  // namespace vrnic::test
