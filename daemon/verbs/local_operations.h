// What work requests and a peer's messages do to keys, whatever the protocol.
#pragma once

#include "daemon/verbs/fault.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon {

class QueuePair;

// Carries out a request that sends nothing: a NOP, a bind, a registration or an invalidation.
Fault PerformLocally(const QueuePair& qp, const WorkRequest& request);

// For a SEND with invalidate that came to `qp`. The second does nothing if the first would fail.
Fault CheckRemoteInvalidation(const QueuePair& qp, Key key);
void InvalidateRemotely(const QueuePair& qp, Key key);

}  // namespace vrnic::daemon
