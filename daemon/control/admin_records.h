// Objects as the Admin service shows them.
#pragma once

#include "daemon/control/client.h"
#include "daemon/verbs/memory_region.h"
#include "daemon/verbs/queue_pair.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic::daemon {

// These two need no shard held.
v1::DeviceStatus StatusRecord(HostedDevice& hosted, const DevicePlans& plans);
v1::Client ClientRecord(Client& client);

// These need the object's shard held.
v1::Qp QpRecord(const QueuePair& qp);
v1::Cq CqRecord(CompletionQueue& cq);
v1::Srq SrqRecord(SharedReceiveQueue& srq);
v1::Mr MrRecord(const MemoryRegion& mr);
v1::Flow FlowRecord(const Flow& flow);

}  // namespace vrnic::daemon
