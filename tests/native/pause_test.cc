// Pausing QPs, which delays messages and loses none.
#include <cstring>
#include <numeric>

#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

class Pausing : public EveryModel {
 protected:
  static constexpr uint64_t kMessages = 20;

  void PostReceives(const QueuePair& qp) const {
    for (uint64_t i = 0; i < kMessages; ++i) {
      Check(qp.PostReceive({.id = i, .local = {inbox.Slice(64 * i, 64)}}));
    }
  }
  void PostSends(const QueuePair& qp, const Destination& destination = {}) const {
    for (uint64_t i = 0; i < kMessages; ++i) {
      Check(qp.PostSend({.id = i, .local = {letters.Slice(i, 1)}, .destination = destination}));
    }
  }
  void ExpectSent() const {
    for (uint64_t i = 0; i < kMessages; ++i) EXPECT_THAT(a.Next(), Succeeded(i));
  }
  void ExpectNothingReceived() const {
    EXPECT_TRUE(b.StaysQuiet());
    EXPECT_TRUE(AllZero(inbox.bytes()));
  }
  void ExpectReceived(size_t header = 0) const {
    for (uint64_t i = 0; i < kMessages; ++i) {
      EXPECT_THAT(b.Next(), Succeeded(i));
      EXPECT_EQ(Text(inbox, 64 * i + header, 1), Text(letters, i, 1));
    }
  }

  MemoryRegion letters = a.RegionWith("abcdefghijklmnopqrst");
  MemoryRegion inbox = b.Region(64 * kMessages, kFullAccess, MemoryPath::kPrivate);
};
ON_EVERY_MODEL(Pausing);

TEST_P(Pausing, PausedSenderSendsNothingUntilItResumes) {
  const Link link = Connected(a, b);
  Check(link.a.SetPaused(true));
  EXPECT_TRUE(Check(link.a.Query()).paused);
  PostReceives(link.b);
  PostSends(link.a);
  ExpectNothingReceived();
  Check(link.a.SetPaused(false));
  ExpectSent();
  ExpectReceived();
}

TEST_P(Pausing, PausedReceiverUsesUpNoneOfItsPeersRetries) {
  const Link link = Connected(a, b, {}, {.retry_count = 0, .rnr_retry = 0});
  PostReceives(link.b);
  const std::vector<v1::Qp> paused = Check(admin.SetQpPaused(b.name(), link.b.number(), true));
  EXPECT_TRUE(paused.at(0).paused());
  PostSends(link.a);
  ExpectNothingReceived();
  Check(admin.SetQpPaused(b.name(), link.b.number(), false));
  ExpectSent();
  ExpectReceived();
}

TEST_P(Pausing, PausedUcQpKeepsWhatComes) {
  SKIP_WITHOUT(FEATURE_UC);
  const Link link = Connected(a, b, {.type = QpType::kUc});
  PostReceives(link.b);
  Check(link.b.SetPaused(true));
  PostSends(link.a);
  ExpectSent();
  ExpectNothingReceived();
  Check(link.b.SetPaused(false));
  ExpectReceived();
}

TEST_P(Pausing, PausedUdQpKeepsWhatComes) {
  SKIP_WITHOUT(FEATURE_UD);
  const Link link{a.DatagramQp(), b.DatagramQp()};
  PostReceives(link.b);
  Check(link.b.SetPaused(true));
  PostSends(link.a,
            Check(AddressHandle::Create(a.domain, a.RouteTo(b))).To(link.b.number(), kQkey));
  ExpectSent();
  ExpectNothingReceived();
  Check(link.b.SetPaused(false));
  ExpectReceived(kGrhBytes);
}

TEST_P(Pausing, CqPausesItsQpsAndNoOthers) {
  const auto other_cq = Check(CompletionQueue::Create(a.context));
  const Link links[] = {Connected(a, b), Connected(a, b)};
  const Link other{a.Qp({.send_cq = &other_cq}), b.Qp()};
  Check(Connect(other.a, other.b));
  EXPECT_THAT(Check(admin.SetCqPaused(a.name(), a.cq.number(), true)), testing::SizeIs(2));
  for (const Link* link : {&links[0], &links[1], &other}) {
    Check(link->a.PostSend({.opcode = Opcode::kWrite}));
  }
  EXPECT_THAT(Check(other_cq.Next(kPatience)), Succeeded(0));
  EXPECT_TRUE(a.StaysQuiet());
  Check(a.cq.SetQpsPaused(false));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(a.Next(), Succeeded(0));
  EXPECT_THAT(admin.SetQpPaused(a.name(), 5, true), FailsWith(ENOENT));
  EXPECT_THAT(admin.SetCqPaused(a.name(), 0, true), FailsWith(ENOENT));
}

TEST_P(Pausing, PausesInMidTransferChangeNoByte) {
  constexpr uint32_t kBytes = 3 << 20;
  const MemoryRegion source = a.Region(kBytes);
  const MemoryRegion middle = b.Region(kBytes, kFullAccess, MemoryPath::kPrivate);
  const MemoryRegion back = a.Region(kBytes);
  const auto words = std::span(reinterpret_cast<uint32_t*>(source.bytes().data()), kBytes / 4);
  std::iota(words.begin(), words.end(), 1);
  const Link link = Connected(a, b);
  Check(link.a.PostSends(
      {{{.opcode = Opcode::kWrite, .local = {source.All()}, .remote = middle.At(0)},
        {.opcode = Opcode::kRead, .local = {back.All()}, .remote = middle.At(0)}}}));
  for (int round = 0; round < 8; ++round) {
    for (const QueuePair* qp : {&link.b, &link.a}) Check(qp->SetPaused(round % 2 == 0));
  }
  for (int i = 0; i < 2; ++i) EXPECT_THAT(a.Next(), Succeeded(0));
  EXPECT_EQ(memcmp(back.bytes().data(), source.bytes().data(), kBytes), 0);
}

TEST_P(Pausing, PausedQpStillFlushes) {
  const Link link = Connected(a, b);
  Check(link.a.SetPaused(true));
  Check(link.a.PostSend({.id = 1}));
  Check(link.a.MoveTo(QpState::kError));
  EXPECT_THAT(a.Next(), Ended(1, Status::kFlushed));
}

}  // namespace
}  // namespace vrnic::test
