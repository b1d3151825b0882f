#include "daemon/wire/network_header.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <bit>

namespace vrnic::daemon {
namespace {

// The BTH, the DETH, any immediate, the padded payload and the ICRC.
size_t TransportBytes(const Burst& datagram) {
  const size_t immediate = datagram.trailer == Trailer::kImmediate ? 4 : 0;
  return 12 + 8 + immediate + (datagram.bytes() + 3) / 4 * 4 + 4;
}

iphdr Ipv4Header(const Path& path, size_t payload_bytes, uint8_t protocol) {
  iphdr header{};
  header.version = 4;
  header.ihl = sizeof header / 4;
  header.tos = path.traffic_class;
  header.tot_len = htons(static_cast<uint16_t>(sizeof header + payload_bytes));
  header.frag_off = htons(IP_DF);
  header.ttl = path.hop_limit;
  header.protocol = protocol;
  memcpy(&header.saddr, &path.source.bytes[12], sizeof header.saddr);
  memcpy(&header.daddr, &path.destination.bytes[12], sizeof header.daddr);
  header.check = InternetChecksum({std::as_bytes(std::span(&header, 1))});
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

uint16_t InternetChecksum(std::initializer_list<std::span<const std::byte>> parts) {
  // The sum is the same in either byte order, and of words of any width (RFC 1071, 2).
  uint64_t sum = 0;
  for (std::span<const std::byte> part : parts) {
    for (uint32_t word = 0; part.size() >= sizeof word; part = part.subspan(sizeof word)) {
      memcpy(&word, part.data(), sizeof word);
      sum += word;
    }
    std::array<std::byte, sizeof(uint32_t)> rest{};
    std::ranges::copy(part, rest.begin());
    sum += std::bit_cast<uint32_t>(rest);
  }
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

NetworkHeader WriteIpHeader(const Path& path, uint8_t protocol, size_t payload_bytes,
                            std::span<std::byte, kGrhBytes> into) {
  if (path.source.IsIpv4() && path.destination.IsIpv4()) {
    PutAtEnd(Ipv4Header(path, payload_bytes, protocol), into);
    return NetworkHeader::kIpv4;
  }
  PutAtEnd(Ipv6Header(path, payload_bytes, protocol), into);
  return NetworkHeader::kIpv6;
}

NetworkHeader WriteNetworkHeader(const Path& path, const Burst& datagram,
                                 std::span<std::byte, kGrhBytes> into) {
  constexpr uint8_t kNextHeaderIsBth = 0x1b;
  if (path.type != GidType::kRoceV2) {
    PutAtEnd(Ipv6Header(path, TransportBytes(datagram), kNextHeaderIsBth), into);
    return NetworkHeader::kGrh;
  }
  return WriteIpHeader(path, IPPROTO_UDP, sizeof(udphdr) + TransportBytes(datagram), into);
}

}  // namespace vrnic::daemon
