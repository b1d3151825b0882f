// IP headers, for captures and for the 40 bytes that start a UD receive buffer.
#pragma once

#include <initializer_list>
#include <span>

#include "daemon/verbs/work.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// RFC 1071, in network order. Only the last part may have an odd length.
uint16_t InternetChecksum(std::initializer_list<std::span<const std::byte>> parts);

// Writes an IPv4 header in the last 20 bytes if both addresses are IPv4, or else an IPv6 header.
NetworkHeader WriteIpHeader(const Path& path, uint8_t protocol, size_t payload_bytes,
                            std::span<std::byte, kGrhBytes> into);

// Writes the header that `datagram` has on the wire: a GRH for InfiniBand and RoCE v1; for RoCEv2
// the IPv6 header, or the IPv4 header in the last 20 bytes.
NetworkHeader WriteNetworkHeader(const Path& path, const Burst& datagram,
                                 std::span<std::byte, kGrhBytes> into);

}  // namespace vrnic::daemon
