// Every cause has words, whatever is known of it. tests/lab checks the words of real programs.
#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include "daemon/lab/observatory.h"
#include "daemon/wire/iwarp_segment.h"
#include "tests/sim/node.h"

namespace vrnic::daemon::sim {
namespace {

class EveryCause : public ::testing::Test {
 protected:
  EveryCause() { request_.sges.Add({.address = 8, .length = UINT32_MAX, .key = node_.key()}); }

  // A peer chooses the segment's opcode and length.
  template <typename Report>
  void ExpectExplained(std::string_view cause, Report report) {
    for (size_t opcode = 0; opcode <= static_cast<size_t>(RdmapOpcode::kAtomicResponse); ++opcode) {
      const Segment segment{.opcode = static_cast<RdmapOpcode>(opcode)};
      const Burst burst{.operation = static_cast<Operation>(opcode % 8), .remote_key = node_.key()};
      const ReceiveRequest receive{.sges = request_.sges};
      for (const Evidence& evidence :
           {Evidence(), Evidence{.request = &request_},
            Evidence{.path = &path_, .burst = &burst, .receive = &receive},
            Evidence{.segment = &segment}}) {
        Observatory observatory(1, directory_);
        report(observatory, evidence);
        const std::vector<Explanation> explanations = observatory.journal().Recent({}, 2);
        ASSERT_EQ(explanations.size(), 1) << cause;
        EXPECT_EQ(explanations[0].cause, cause);
        EXPECT_THAT(explanations[0].text, ::testing::ContainsRegex("[a-z]+ [a-z]+")) << cause;
      }
    }
  }

  World world_{0};
  Node node_{world_, 1};
  Directory directory_;
  Path path_;
  WorkRequest request_{};
};

TEST_F(EveryCause, OfAFault) {
  spdlog::set_level(spdlog::level::err);
  for (size_t number = 1; number < static_cast<size_t>(Fault::kCount); ++number) {
    const auto fault = static_cast<Fault>(number);
    ExpectExplained(RuleFor(fault).name, [&](Observer& observer, const Evidence& evidence) {
      observer.OnFault(node_.qp(), fault, evidence);
    });
  }
}

TEST_F(EveryCause, OfADrop) {
  for (size_t number = 0; number < static_cast<size_t>(Drop::kCount); ++number) {
    const auto drop = static_cast<Drop>(number);
    for (const QueuePair* qp : {&node_.qp(), static_cast<QueuePair*>(nullptr)}) {
      ExpectExplained(RuleFor(drop).name, [&](Observer& observer, Evidence evidence) {
        if (drop == Drop::kRefusedUnreliable) evidence.refusal = Fault::kRemoteOutOfBounds;
        observer.OnDrop(node_.qp().device(), qp, drop, 1, evidence);
      });
    }
  }
}

}  // namespace
}  // namespace vrnic::daemon::sim
