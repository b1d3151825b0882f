// Explanations, checks, traces and captures through libvrnic. tests/lab has the rest.
#include <random>

#include "tests/native/node.h"
#include "tests/native/raw_client.h"

namespace vrnic::test {
namespace {

using testing::HasSubstr;

class Observing : public TwoDevices {
 protected:
  template <typename Response>
  static std::vector<Response> Drain(const Observation<Response>& observation) {
    Check(observation.Stop());
    std::vector<Response> responses;
    while (const std::optional<Response> next = Check(observation.Next()))
      responses.push_back(*next);
    EXPECT_THAT(observation.Stop(), FailsWith(ENOENT));
    return responses;
  }

  Observe observe{admin};
};

TEST_F(Observing, BothEndsAreExplainedAcrossDevices) {
  const Link link = Connected(a, b);
  const MemoryRegion source = a.Region(64);
  const MemoryRegion target = b.Region(64);
  EXPECT_THAT(
      a.Run(link.a,
            {.id = 9, .opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(60)}),
      Ended(9, Status::kRemoteAccessError));
  const auto both = Check(observe.Explanations());
  ASSERT_EQ(both.size(), 2);
  EXPECT_EQ(both[0].subject().device(), "mlx5_1");
  EXPECT_THAT(both[0].text(), HasSubstr("ends 60 bytes past MR"));
  EXPECT_EQ(both[1].subject().qp(), link.a.number());
  EXPECT_THAT(both[1].text(), testing::EndsWith(both[0].text() + " (wr_id 9)"));
  EXPECT_THAT(both[1].summary(), testing::Not(HasSubstr("0x")));
  EXPECT_THAT(observe.Explanations(With(v1::Scope(), "device: 'none'")), FailsWith(ENODEV));
}

TEST_F(Observing, APortThatIsDownExplainsTheSilence) {
  const Link link = Connected(a, b, {}, kImpatient);
  Check(admin.SetPortState("mlx5_1", 1, false));
  EXPECT_THAT(a.Run(link.a, {.id = 1}), Ended(1, Status::kRetryExceeded));
  EXPECT_THAT(Check(observe.Explanations({}, 1))[0].text(),
              HasSubstr(": the port of mlx5_1 is down"));
}

TEST_F(Observing, ChecksFollowAClientThatAttachesLater) {
  const auto check = Check(observe.Check());
  Node checked(daemon.runtime_dir(), "mlx5_0");
  const Link link = Connected(checked, b);
  const MemoryRegion source = checked.Region(64);
  const MemoryRegion target = b.Region(64);
  Check(link.a.PostSend(
      {.id = 5, .opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(0)}));
  source.bytes()[0] = std::byte{1};
  EXPECT_THAT(checked.Next(), Succeeded(5));
  for (const uint64_t id : {6, 7}) Check(link.a.PostReceive({.id = id, .local = {source.All()}}));
  while (link.a.PostSend({.id = 8, .opcode = Opcode::kWrite, .signalled = false}).ok()) {
  }
  std::vector<std::pair<std::string, uint64_t>> found;
  for (const v1::CheckResponse& response : Drain(check)) {
    for (const v1::Finding& finding : response.findings())
      found.emplace_back(finding.check(), finding.wr_id());
  }
  EXPECT_THAT(
      found, testing::ElementsAre(std::pair("nothing_signalled", 8), std::pair("buffer_changed", 5),
                                  std::pair("receive_posted_twice", 7)));
}

TEST_F(Observing, ATraceHasWrIdsAndACaptureHasTheBytes) {
  const Link link = Connected(a, b);
  const MemoryRegion source = a.RegionWith("seen on the way");
  const MemoryRegion target = b.Region(64);
  const auto trace = Check(observe.Trace(With(v1::TraceRequest(), "kinds: KIND_COMPLETION")));
  const auto capture = Check(observe.Capture());
  Check(link.b.PostReceive({.id = 1, .local = {target.All()}}));
  EXPECT_THAT(a.Run(link.a, {.id = 2, .local = {source.All()}}), Succeeded(2));

  std::vector<uint64_t> ids;
  for (const v1::TraceResponse& response : Drain(trace)) {
    for (const v1::TraceRecord& record : response.records()) ids.push_back(record.wr_id());
  }
  EXPECT_THAT(ids, testing::ElementsAre(1, 2));
  std::string pcap;
  for (const v1::CaptureResponse& response : Drain(capture)) pcap += response.pcap();
  EXPECT_THAT(pcap, HasSubstr("seen on the way"));
  EXPECT_THAT(observe.Trace(With(v1::TraceRequest(), "kinds: KIND_UNSPECIFIED")),
              FailsWith(EINVAL));
}

TEST_F(Observing, NotesThatMakeNoSenseDoNoHarm) {
  const auto check = Check(observe.Check());
  RawClient raw(daemon);
  const uint32_t cq = Check(raw.Call(&Verbs::CreateCq, raw.CqRequest())).handle();
  const uint32_t qp = Check(raw.Call(&Verbs::CreateQp, raw.QpRequest(cq))).number();
  const uint32_t key = Check(raw.Call(&Verbs::RegisterMr, raw.MrRequest())).local_key();
  std::mt19937 random(1);
  std::array<abi::Note, abi::kMostNotes> notes;
  for (int round = 0; round < 200; ++round) {
    for (abi::Note& note : notes) {
      note = {.kind = static_cast<abi::Note::Kind>(random() % 13),
              .flags = static_cast<uint8_t>(random()),
              .error = static_cast<uint16_t>(random() % 2 * ENOMEM),
              .queue = std::array{qp, qp, cq, UINT32_MAX}[random() % 4],
              .wr_id = random() % 4,
              .address = random() % 2 - uint64_t{1},
              .length = static_cast<uint32_t>(random() % 5 - 1),
              .key = key};
    }
    Check(raw.attachment->Tell(raw.context, notes));
  }
  EXPECT_THAT(raw.attachment->Tell(raw.context + 1, notes), FailsWith(EBADF));
  Check(raw.Call(&Verbs::CloseContext, raw.ContextRequest()));
  const auto findings = Drain(check).back().findings();
  EXPECT_EQ(findings.rbegin()->check(), "objects_left");
}

}  // namespace
}  // namespace vrnic::test
