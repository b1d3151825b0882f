#include "daemon/verbs/indirection_table.h"

#include <bit>

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

absl::StatusOr<IndirectionTable*> IndirectionTable::Create(Context& context,
                                                           const std::vector<QueuePair*>& queues) {
  VRNIC_RETURN_IF_ERROR(context.Require(&Features::rss, "indirection tables"));
  const uint32_t most = context.device().limits().max_indirection_table_size;
  if (!std::has_single_bit(queues.size()) || queues.size() > most) {
    return Error(EINVAL,
                 "an indirection table of %s has a power of two of entries up to %d, not %d",
                 context.device().name(), most, queues.size());
  }
  for (const QueuePair* queue : queues) {
    if (queue->type() == QpType::kWorkQueue) continue;
    return Error(EINVAL, "handle %d names a QP, and not a work queue", queue->handle());
  }
  return context.Make<IndirectionTable>(queues);
}

IndirectionTable::IndirectionTable(Context& context, const std::vector<QueuePair*>& queues)
    : Object(context, kKind),
      uses_(queues.begin(), queues.end()),
      queues_(std::make_shared<std::vector<QueuePair*>>(queues)) {}

}  // namespace vrnic::daemon
