// What Admin.GetStatistics counts and measures, against work that is known exactly.
#include <numeric>

#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

using testing::ElementsAre;
using testing::Pair;
using testing::UnorderedElementsAre;

MATCHER_P2(IsVolume, messages, bytes, "") {
  *result_listener << arg.ShortDebugString();
  return arg.messages() == uint64_t{messages} && arg.bytes() == uint64_t{bytes};
}

class QueueStatistics : public EveryModel {
 protected:
  v1::DeviceStatistics Around(const QueuePair& qp) const {
    v1::GetStatisticsRequest request;
    request.set_device(qp.context().device().name());
    request.set_qp(qp.number());
    return Check(admin.GetStatistics(request)).devices().at(0);
  }
  v1::QpStatistics Of(const QueuePair& qp) const { return Around(qp).qps().at(0); }

  void Receive(const QueuePair& qp, int count) const {
    for (int i = 0; i < count; ++i) Check(qp.PostReceive({.local = {theirs.Slice(0, 8192)}}));
  }

  MemoryRegion ours = a.Region(8192);
  MemoryRegion theirs = b.Region(8192);
};
ON_EVERY_MODEL(QueueStatistics);

TEST_P(QueueStatistics, MessagesAndBytesAreCountedByOpcodeAtBothEnds) {
  const Link link = Connected(a, b);
  Receive(link.b, 2);
  const auto run = [&](Opcode opcode, uint32_t length) {
    return a.Run(link.a,
                 {.opcode = opcode, .local = {ours.Slice(0, length)}, .remote = theirs.At(0)});
  };
  ASSERT_THAT(run(Opcode::kSend, 10), Succeeded(0));
  // MPA revision 1 may open with a READ of no bytes, which its target cannot tell from a program's.
  const uint64_t greetings = iwarp() ? Of(link.b).traffic().received().count("read") : 0;
  ASSERT_THAT(run(Opcode::kSend, 5000), Succeeded(0));
  ASSERT_THAT(run(Opcode::kWrite, 6000), Succeeded(0));
  ASSERT_THAT(run(Opcode::kRead, 7000), Succeeded(0));

  const v1::Traffic sender = Of(link.a).traffic();
  const v1::Traffic target = Of(link.b).traffic();
  const auto has_all = [](uint64_t reads) {
    return UnorderedElementsAre(Pair("send", IsVolume(2U, 5010U)),
                                Pair("write", IsVolume(1U, 6000U)),
                                Pair("read", IsVolume(reads, 7000U)));
  };
  EXPECT_THAT(sender.sent(), has_all(1));
  EXPECT_THAT(target.received(), has_all(1 + greetings));
  EXPECT_EQ(sender.sent_bytes(), 11010);
  EXPECT_EQ(sender.received_bytes(), 7000);
  EXPECT_EQ(target.sent_bytes(), 7000);
  EXPECT_THAT(sender.completions(), ElementsAre(Pair("success", 4)));
  EXPECT_THAT(target.completions(), ElementsAre(Pair("success", 2)));
  EXPECT_EQ(sender.counters().at("doorbells"), 4);
  const auto& times = sender.completion_times();
  EXPECT_EQ(std::accumulate(times.begin(), times.end(), uint64_t{0}), 4);
}

TEST_P(QueueStatistics, QueuesFillAndKeepTheirHighWaterMarks) {
  const Link link = Connected(a, b);
  Receive(link.b, 7);
  Check(link.a.SetPaused(true));
  for (int i = 0; i < 5; ++i) Check(link.a.PostSend({.local = {ours.Slice(0, 1)}}));
  EXPECT_EQ(Of(link.a).send_queue().depth(), 64);
  EXPECT_EQ(Of(link.a).send_queue().occupancy(), 5);
  EXPECT_EQ(Of(link.b).receive_queue().occupancy(), 7);

  Check(link.a.SetPaused(false));
  // Nobody looks at the receiver's CQ until it is empty again.
  ASSERT_TRUE(Eventually([&] { return Around(link.a).cqs().at(0).fill().occupancy() == 5; }));
  for (int i = 0; i < 5; ++i) ASSERT_THAT(b.Next(), Succeeded(0));
  EXPECT_EQ(Of(link.a).send_queue().occupancy(), 0);
  EXPECT_EQ(Of(link.a).send_queue().high_water(), 5);
  EXPECT_EQ(Of(link.b).receive_queue().occupancy(), 2);
  EXPECT_EQ(Of(link.b).receive_queue().high_water(), 7);
  const v1::QueueFill cq = Around(link.b).cqs().at(0).fill();
  EXPECT_EQ(cq.depth(), b.cq.capacity());
  EXPECT_EQ(cq.occupancy(), 0);
  EXPECT_EQ(cq.high_water(), 5);
}

TEST_P(QueueStatistics, FailuresAreCountedByStatusAndNotAsMessages) {
  const Link link = Connected(a, b);
  Sge unknown = ours.Slice(0, 1);
  unknown.key ^= 0x5500;
  ASSERT_THAT(a.Run(link.a, {.local = {unknown}}), Ended(0, Status::kLocalProtectionError));
  ASSERT_THAT(a.Run(link.a, {}), Ended(0, Status::kFlushed));
  const v1::QpStatistics qp = Of(link.a);
  EXPECT_THAT(qp.traffic().completions(),
              UnorderedElementsAre(Pair("loc_prot_err", 1), Pair("wr_flush_err", 1)));
  EXPECT_EQ(qp.traffic().sent_messages(), 0);
  EXPECT_EQ(qp.traffic().completion_times_size(), 0);
  EXPECT_EQ(qp.send_queue().occupancy(), 0);
}

TEST_P(QueueStatistics, RnrsAndRetransmissionsBelongToTheirQp) {
  SKIP_ON_IWARP("RNR NAK");
  const Link link = Connected(a, b, {}, {.rnr_retry = 2});
  const Link bystander = Connected(a, b);
  ASSERT_THAT(a.Run(link.a, {}), Ended(0, Status::kRnrRetryExceeded));
  EXPECT_EQ(Of(link.b).traffic().counters().at("rnr_naks_sent"), 3);
  EXPECT_EQ(Of(link.a).traffic().counters().at("rnr_naks_received"), 3);
  EXPECT_EQ(Of(link.a).traffic().counters().at("retransmissions"), 2);
  EXPECT_TRUE(Of(bystander.a).traffic().counters().empty());
}

TEST_P(QueueStatistics, EachEndNamesTheOther) {
  const Link link = Connected(a, b);
  const v1::Statistics all = Check(admin.GetStatistics());
  const auto device = std::ranges::find(all.devices(), a.name(), &v1::DeviceStatistics::name);
  const auto qp = std::ranges::find(device->qps(), link.a.number(), &v1::QpStatistics::number);
  ASSERT_NE(qp, device->qps().end());
  EXPECT_EQ(qp->peer_device(), Around(link.b).id());
  EXPECT_EQ(qp->peer_qp(), link.b.number());
}

TEST_F(TwoDevices, DevicesShareTheLimitAndListTheirLatelyActiveQps) {
  std::vector<QueuePair> idle(100);
  for (QueuePair& qp : idle) qp = a.Qp();
  const Link link = Connected(a, b);
  ASSERT_THAT(a.Run(link.a, {.opcode = Opcode::kWrite}), Succeeded(0));

  v1::GetStatisticsRequest request;
  request.set_limit(6);
  const v1::Statistics some = Check(admin.GetStatistics(request));
  EXPECT_EQ(some.devices(0).qp_count(), 101);
  ASSERT_EQ(some.devices(0).qps_size(), 5);
  EXPECT_EQ(some.devices(0).qps(4).number(), link.a.number());
  EXPECT_EQ(some.devices(1).qps_size(), 1);

  request.set_limit(1025);
  EXPECT_THAT(admin.GetStatistics(request), FailsWith(EINVAL));
}

}  // namespace
}  // namespace vrnic::test
