// A RoCEv2 packet, as the payload of a UDP datagram: the transport headers of chapter 9 of the
// InfiniBand specification, the padded payload, and the ICRC.
#pragma once

#include <optional>
#include <span>

#include "daemon/wire/burst.h"
#include "daemon/wire/icrc.h"

namespace vrnic::daemon {

// Headers and ICRC of the largest packet, an XRC atomic's.
inline constexpr size_t kMostRoceOverhead = 12 + 4 + 28 + kIcrcBytes;

// The largest path MTU whose packets fit an interface's MTU, as Linux reckons it; or 0.
uint32_t PathMtuWithin(uint32_t interface_mtu);

// Both take a burst of one packet. `into` has exactly RocePacketBytes, and `ip_id` is the
// identification that its IPv4 header will have.
size_t RocePacketBytes(const Burst& packet);
void EncodeRocePacket(const Burst& packet, const UdpEnds& ends, uint16_t ip_id,
                      std::span<std::byte> into);

// Fills `packet`, whose payload then lies in `bytes`; or says why it must be dropped.
std::optional<Drop> DecodeRocePacket(std::span<const std::byte> bytes, const UdpEnds& ends,
                                     Burst& packet);

}  // namespace vrnic::daemon
