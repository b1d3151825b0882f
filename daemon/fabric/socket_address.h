// An address and a port, as the socket calls take them.
#pragma once

#include <netinet/in.h>

#include <bit>
#include <cstring>

#include "daemon/verbs/address.h"

namespace vrnic::daemon {

union IpSocketAddress {
  static IpSocketAddress Of(const Gid& gid, uint16_t port, uint32_t scope = 0) {
    if (!gid.IsIpv4()) {
      return {.ipv6 = {.sin6_family = AF_INET6,
                       .sin6_port = htons(port),
                       .sin6_addr = std::bit_cast<in6_addr>(gid.bytes),
                       .sin6_scope_id = scope}};
    }
    IpSocketAddress address{.ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    memcpy(&address.ipv4.sin_addr, &gid.bytes[12], sizeof(in_addr));
    return address;
  }

  static Gid GidOf(in_addr ip) { return Gid::FromIpv4(std::bit_cast<std::array<uint8_t, 4>>(ip)); }
  static Gid GidOf(in6_addr ip) { return std::bit_cast<Gid>(ip); }

  bool is_ipv4() const { return any.sa_family == AF_INET; }
  Gid gid() const { return is_ipv4() ? GidOf(ipv4.sin_addr) : GidOf(ipv6.sin6_addr); }
  uint16_t port() const { return ntohs(is_ipv4() ? ipv4.sin_port : ipv6.sin6_port); }
  socklen_t size() const { return is_ipv4() ? sizeof ipv4 : sizeof ipv6; }

  sockaddr_in6 ipv6;
  sockaddr_in ipv4;
  sockaddr any;
};

}  // namespace vrnic::daemon
