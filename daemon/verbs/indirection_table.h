#pragma once

#include <memory>
#include <vector>

#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

// The work queues among which a hash chooses.
class IndirectionTable final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kIndirectionTable;

  static absl::StatusOr<IndirectionTable*> Create(Context& context,
                                                  const std::vector<QueuePair*>& queues);

  IndirectionTable(Context& context, const std::vector<QueuePair*>& queues);

  const std::shared_ptr<const std::vector<QueuePair*>>& queues() const { return queues_; }
  // Its QPs share the list, in place of a Use. A closing context destroys the tables before any
  // QP, since work queues are QPs too.
  bool has_qps() const { return queues_.use_count() > 1; }

 private:
  std::vector<Use<QueuePair>> uses_;
  std::shared_ptr<const std::vector<QueuePair*>> queues_;
};

}  // namespace vrnic::daemon
