// A flow rule, which steers frames that reach a port to a raw packet QP.
#pragma once

#include <optional>

#include "daemon/verbs/flow_match.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

// proto/vrnic/v1/types.proto explains the fields.
struct FlowRule {
  // In the order in which they are tried.
  enum class Type : uint8_t { kSniffer, kNormal, kMulticastDefault, kDefault };

  // Lower ones are tried first.
  std::pair<Type, uint32_t> rank() const { return {type, type == Type::kNormal ? priority : 0}; }

  Type type = Type::kNormal;
  uint32_t port = 0;
  uint32_t priority = 0;
  FlowMatch match;
  bool dont_trap = false;
  bool drop = false;
  std::optional<uint32_t> tag;
};

// It is in Device::flows() for as long as it exists.
class Flow final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kFlow;

  static absl::StatusOr<Flow*> Create(QueuePair& qp, const FlowRule& rule);

  Flow(Context& context, QueuePair& qp, const FlowRule& rule);
  ~Flow() override;

  QueuePair& qp() const { return *qp_; }
  const FlowRule& rule() const { return rule_; }
  uint32_t number() const { return number_; }
  uint64_t frames() const { return frames_; }
  void CountFrame() { ++frames_; }

 private:
  const FlowRule rule_;
  Use<QueuePair> qp_;
  uint32_t number_;
  uint64_t frames_ = 0;
};

}  // namespace vrnic::daemon
