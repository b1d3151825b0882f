// The lab's observations, as the API gives them.
#pragma once

#include "daemon/lab/observatory.h"
#include "vrnic/v1/observe.pb.h"

namespace vrnic::daemon {

// It holds no shard.
v1::ListExplanationsResponse ListExplanations(const Journal& journal, const Scope& scope,
                                              size_t most);

v1::TraceRecord ToMessage(const TraceRecord& record);
v1::Finding ToMessage(const Finding& finding);

}  // namespace vrnic::daemon
