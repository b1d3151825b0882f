// The 40 bytes that start a UD receive buffer.
#pragma once

#include <span>

#include "daemon/verbs/work.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// Writes the header that `datagram` has on the wire: a GRH for InfiniBand and RoCE v1; for RoCEv2
// the IPv6 header, or the IPv4 header in the last 20 bytes.
NetworkHeader WriteNetworkHeader(const Path& path, const Burst& datagram,
                                 std::span<std::byte, kGrhBytes> into);

}  // namespace vrnic::daemon
