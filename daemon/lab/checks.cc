#include "daemon/lab/checks.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "daemon/lab/sentences.h"

namespace vrnic::daemon {
namespace {

constexpr CheckRule kCheckRules[] = {
    {"mr_in_use", true},
    {"buffer_unmapped", true},
    {"nothing_signalled", true},
    {"mtu_mismatch", true},
    {"scatter_astray", true},
    {"buffer_changed", false},
    {"receive_posted_twice", false},
    {"cq_too_small", false},
    {"read_depth_mismatch", false},
    {"objects_left", false},
};
static_assert(std::size(kCheckRules) == static_cast<size_t>(Check::kCount));

bool MtusDiffer(const Roster::Member& a, const Roster::Member& b) {
  return a.receiving() && b.receiving() && a.attributes.path_mtu != b.attributes.path_mtu;
}

bool ReadsTooDeep(const Roster::Member& reader, const Roster::Member& target) {
  return reader.receiving() && target.receiving() &&
         reader.attributes.initiator_depth > target.attributes.responder_resources;
}

}  // namespace

const CheckRule& RuleFor(Check check) { return kCheckRules[static_cast<size_t>(check)]; }

void CheckReader::Add(const Finding& finding) {
  std::vector<Finding>& kind = findings_[static_cast<size_t>(finding.check)];
  const auto same = std::ranges::find_if(kind, [&](const Finding& other) {
    return other.object == finding.object && other.subject.device_id == finding.subject.device_id &&
           other.subject.client.id == finding.subject.client.id;
  });
  if (same != kind.end()) {
    ++same->count;
  } else if (kind.size() == kMostObjects) {
    ++kind.back().count;
  } else {
    kind.push_back(finding);
  }
}

std::vector<Finding> CheckReader::Take() {
  std::vector<Finding> all;
  for (const std::vector<Finding>& kind : std::exchange(findings_, {})) {
    all.insert(all.end(), kind.begin(), kind.end());
  }
  return all;
}

bool Checks::Watches(const ClientIdentity& client) {
  bool watched = false;
  ForEach([&](const CheckReader& reader) { watched |= reader.scope().Has({.client = client}); });
  return watched;
}

void Checks::Report(const Finding& finding, const Subject* other_end) {
  ForEach([&](CheckReader& reader) {
    const Scope& scope = reader.scope();
    if (scope.Has(finding.subject) || (other_end != nullptr && scope.Has(*other_end))) {
      reader.Add(finding);
    }
  });
}

void Checks::Compare(const Roster::Member& before, const Roster::Member& after,
                     const Roster::Member& peer) {
  const auto report = [&](Check check, const Subject& own, const Subject& other, const char* ours,
                          uint32_t our_value, const char* theirs, uint32_t their_value) {
    Report({.check = check,
            .subject = own,
            .object = SayQp(own.qp),
            .text = absl::StrFormat("%s has %s %d, and its peer, %s on %s, has %s %d",
                                    SayQp(own.qp), ours, our_value, SayQp(other.qp), other.device,
                                    theirs, their_value)},
           &other);
  };
  const auto report_depths = [&](const Roster::Member& reader, const Roster::Member& target) {
    report(Check::kReadDepthMismatch, reader.subject, target.subject, "max_rd_atomic",
           reader.attributes.initiator_depth, "max_dest_rd_atomic",
           target.attributes.responder_resources);
  };
  if (MtusDiffer(after, peer) && !MtusDiffer(before, peer)) {
    report(Check::kMtuMismatch, after.subject, peer.subject, "path MTU", after.attributes.path_mtu,
           "path MTU", peer.attributes.path_mtu);
  }
  if (ReadsTooDeep(after, peer) && !ReadsTooDeep(before, peer)) report_depths(after, peer);
  if (ReadsTooDeep(peer, after) && !ReadsTooDeep(peer, before)) report_depths(peer, after);
}

void Checks::Infer(const QueuePair& qp, Fault fault, const Evidence& evidence,
                   const std::string& text) {
  const bool mtu = fault == Fault::kPacketLength && evidence.burst != nullptr &&
                   HasOtherMtu(qp, *evidence.burst);
  if (!mtu && fault != Fault::kTooManyReads) return;
  const Subject subject = Subject::Of(qp);
  Report({.check = mtu ? Check::kMtuMismatch : Check::kReadDepthMismatch,
          .subject = subject,
          .object = SayQp(subject.qp),
          .text = text});
}

void Checks::ReportScatter(const QueuePair& qp, const Sge& buffer) {
  const Subject subject = Subject::Of(qp);
  Report({.check = Check::kScatterAstray,
          .subject = subject,
          .object = SayQp(subject.qp),
          .text = absl::StrFormat(
              "%s has scatter to CQE on, so on a card libmlx5 would copy a small message to the "
              "pointer %#x, which is not where key %#x has that address",
              SayQp(subject.qp), buffer.address, static_cast<uint32_t>(buffer.key))});
}

}  // namespace vrnic::daemon
