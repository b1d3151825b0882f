// Flow rules and indirection tables. QpOptions makes the raw packet QPs and work queues that they
// lead to.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "clients/cpp/queue_pair.h"

namespace vrnic {

// While it exists, the frames that `rule` matches go to the QP.
class Flow : public Object {
 public:
  static absl::StatusOr<Flow> Create(const QueuePair& qp, const v1::FlowRule& rule);
};

// The work queues among which a hash chooses.
class IndirectionTable : public Object {
 public:
  // There is a power of two of entries, and a queue may be in several.
  static absl::StatusOr<IndirectionTable> Create(std::span<const QueuePair* const> work_queues);
};

}  // namespace vrnic
