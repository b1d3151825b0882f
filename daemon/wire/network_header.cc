#include "daemon/wire/network_header.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <array>
#include <bit>

namespace vrnic::daemon {
namespace {

// The BTH, the DETH, any immediate, the padded payload and the ICRC.
size_t TransportBytes(const Burst& datagram) {
  const size_t immediate = datagram.trailer == Trailer::kImmediate ? 4 : 0;
  return 12 + 8 + immediate + (datagram.bytes() + 3) / 4 * 4 + 4;
}

// RFC 1071.
uint16_t InternetChecksum(const iphdr& header) {
  uint32_t sum = 0;
  for (const uint16_t word : std::bit_cast<std::array<uint16_t, sizeof header / 2>>(header)) {
    sum += word;
  }
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

iphdr Ipv4Header(const Path& path, size_t payload_bytes) {
  iphdr header{};
  header.version = 4;
  header.ihl = sizeof header / 4;
  header.tos = path.traffic_class;
  header.tot_len = htons(static_cast<uint16_t>(sizeof header + payload_bytes));
  header.frag_off = htons(IP_DF);
  header.ttl = path.hop_limit;
  header.protocol = IPPROTO_UDP;
  memcpy(&header.saddr, &path.source.bytes[12], sizeof header.saddr);
  memcpy(&header.daddr, &path.destination.bytes[12], sizeof header.daddr);
  header.check = InternetChecksum(header);
  return header;
}

// A GRH has the same layout.
ip6_hdr Ipv6Header(const Path& path, size_t payload_bytes, uint8_t next_header) {
  ip6_hdr header{};
  header.ip6_flow = htonl(6U << 28 | uint32_t{path.traffic_class} << 20 | path.flow_label);
  header.ip6_plen = htons(static_cast<uint16_t>(payload_bytes));
  header.ip6_nxt = next_header;
  header.ip6_hlim = path.hop_limit;
  header.ip6_src = std::bit_cast<in6_addr>(path.source.bytes);
  header.ip6_dst = std::bit_cast<in6_addr>(path.destination.bytes);
  return header;
}

template <typename Header>
void PutAtEnd(const Header& header, std::span<std::byte, kGrhBytes> into) {
  std::ranges::fill(into, std::byte{0});
  memcpy(into.last(sizeof header).data(), &header, sizeof header);
}

}  // namespace

NetworkHeader WriteNetworkHeader(const Path& path, const Burst& datagram,
                                 std::span<std::byte, kGrhBytes> into) {
  constexpr uint8_t kNextHeaderIsBth = 0x1b;
  if (path.type != GidType::kRoceV2) {
    PutAtEnd(Ipv6Header(path, TransportBytes(datagram), kNextHeaderIsBth), into);
    return NetworkHeader::kGrh;
  }
  const size_t udp_bytes = sizeof(udphdr) + TransportBytes(datagram);
  if (path.source.IsIpv4() && path.destination.IsIpv4()) {
    PutAtEnd(Ipv4Header(path, udp_bytes), into);
    return NetworkHeader::kIpv4;
  }
  PutAtEnd(Ipv6Header(path, udp_bytes, IPPROTO_UDP), into);
  return NetworkHeader::kIpv6;
}

}  // namespace vrnic::daemon
