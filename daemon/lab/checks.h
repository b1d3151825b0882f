// The bugs that a card lets pass, and what has been found of them. docs/checks.md describes each.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/lab/audience.h"
#include "daemon/lab/roster.h"

namespace vrnic::daemon {

enum class Check : uint8_t {
  kMrInUse,
  kBufferUnmapped,
  kNothingSignalled,
  kMtuMismatch,
  kScatterAstray,
  kBufferChanged,
  kReceivePostedTwice,
  kCqTooSmall,
  kReadDepthMismatch,
  kObjectsLeft,
  kCount,
};

struct CheckRule {
  std::string_view name;
  bool is_error;  // Or else a warning.
};

const CheckRule& RuleFor(Check check);

struct Finding {
  Check check{};
  Subject subject;
  std::string object;  // Such as "QP 0x100".
  std::optional<uint64_t> wr_id;
  std::string text;
  uint64_t count = 1;
};

class CheckReader {
 public:
  // Further objects only add to the count of a check's last finding.
  static constexpr size_t kMostObjects = 256;

  explicit CheckReader(Scope scope) : scope_(std::move(scope)) {}

  const Scope& scope() const { return scope_; }
  // Repeats on one object are folded into the first.
  void Add(const Finding& finding);
  // Errors first.
  std::vector<Finding> Take();

 private:
  const Scope scope_;
  std::array<std::vector<Finding>, static_cast<size_t>(Check::kCount)> findings_;
};

// Safe to use from any thread.
class Checks : public Audience<CheckReader> {
 public:
  using Audience::Audience;

  bool Watches(const ClientIdentity& client);
  // A finding about two ends reaches the readers of either.
  void Report(const Finding& finding, const Subject* other_end = nullptr);

  // Reports each way in which a change has made a QP disagree with its peer.
  void Compare(const Roster::Member& before, const Roster::Member& after,
               const Roster::Member& peer);
  // Of a peer on the wire only its packets are known, so there it is a fault that shows the same.
  void Infer(const QueuePair& qp, Fault fault, const Evidence& evidence, const std::string& text);
  // As Observer::OnScatterAstray.
  void ReportScatter(const QueuePair& qp, const Sge& buffer);
};

}  // namespace vrnic::daemon
