// Between the API's messages about raw Ethernet and the daemon's own types.
#pragma once

#include "daemon/verbs/flow.h"
#include "vrnic/v1/admin.pb.h"
#include "vrnic/v1/types.pb.h"

namespace vrnic::daemon {

// It needs the context's shard held.
absl::StatusOr<EthernetOptions> FromMessage(const v1::EthernetOptions& options,
                                            const Context& context);
absl::StatusOr<FlowRule> FromMessage(const v1::FlowRule& rule);

// All but its owner.
v1::Flow ToMessage(const Flow& flow);

}  // namespace vrnic::daemon
