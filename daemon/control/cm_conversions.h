// Between the ConnectionManager's messages and the daemon's own types.
#pragma once

#include "daemon/cm/cm_id.h"
#include "vrnic/v1/cm.pb.h"

namespace vrnic::daemon {

v1::IwarpConnection ToMessage(const IwarpStatus& status);
v1::CmIdStatus ToMessage(const CmId& id);
v1::CmEvent ToMessage(const QueuedCmEvent& queued);
// Only the attributes that a connection manager sets.
v1::QpAttributes ToMessage(const QpChange& change);

absl::StatusOr<SocketAddress> FromMessage(const v1::SocketAddress& address);
absl::StatusOr<CmParameters> FromMessage(const v1::CmParameters& parameters);

// EINVAL unless it fits.
absl::StatusOr<uint8_t> ToByte(uint32_t value, const char* what);

}  // namespace vrnic::daemon
