// RoCEv2's invariant CRC (annex A17.3.3). It covers the IP and UDP headers too, which an ordinary
// socket neither writes nor sees. docs/networking.md explains how they are known.
#pragma once

#include <cstddef>
#include <span>

#include "daemon/verbs/address.h"

namespace vrnic::daemon {

inline constexpr uint16_t kRocePort = 4791;
inline constexpr size_t kIcrcBytes = 4;

// The destination port is always kRocePort.
struct UdpEnds {
  Gid source;
  Gid destination;
  uint16_t source_port = kRocePort;
};

// For both, `packet` is a UDP payload that starts with a BTH and ends with the CRC's four bytes.
void SealWithIcrc(std::span<std::byte> packet, const UdpEnds& ends, uint16_t ip_id);
// On IPv4 any identification is allowed, which leaves 16 bits of the check.
bool HasValidIcrc(std::span<const std::byte> packet, const UdpEnds& ends);

}  // namespace vrnic::daemon
