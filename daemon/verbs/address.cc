#include "daemon/verbs/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/str_format.h"

namespace vrnic::daemon {

std::string ToString(const Mac& mac) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

Gid Gid::FromIpv4(const std::array<uint8_t, 4>& address) {
  Gid gid;
  gid.bytes[10] = gid.bytes[11] = 0xff;
  std::ranges::copy(address, &gid.bytes[12]);
  return gid;
}

// The modified EUI-64 of RFC 4291, appendix A.
Gid Gid::LinkLocal(const Mac& mac) {
  return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2], 0xff,
           0xfe, mac[3], mac[4], mac[5]}};
}

std::optional<Gid> Gid::Parse(const std::string& text) {
  if (std::array<uint8_t, 4> ipv4{}; inet_pton(AF_INET, text.c_str(), ipv4.data()) == 1) {
    return FromIpv4(ipv4);
  }
  if (Gid gid; inet_pton(AF_INET6, text.c_str(), gid.bytes.data()) == 1) return gid;
  return std::nullopt;
}

std::optional<Gid> Gid::FromBytes(std::string_view bytes) {
  Gid gid;
  if (bytes.size() != gid.bytes.size()) return std::nullopt;
  std::ranges::copy(bytes, gid.bytes.begin());
  return gid;
}

bool Gid::IsLoopback() const {
  return IsIpv4() ? bytes[12] == 127 : memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

std::string Gid::ToString() const {
  char text[INET6_ADDRSTRLEN];
  return IsIpv4() ? inet_ntop(AF_INET, &bytes[12], text, sizeof text)
                  : inet_ntop(AF_INET6, bytes.data(), text, sizeof text);
}

}  // namespace vrnic::daemon
