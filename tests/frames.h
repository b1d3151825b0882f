// Ethernet frames for tests, built with none of the daemon's code.
#pragma once

#include <arpa/inet.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace vrnic::test {

using Octets = std::vector<uint8_t>;

inline constexpr uint8_t kTcpFin = 0x01;
inline constexpr uint8_t kTcpPush = 0x08;
inline constexpr uint8_t kTcpAck = 0x10;
inline constexpr uint8_t kTcpWindowReduced = 0x80;

// In network order.
inline Octets Number(uint64_t value, int bytes) {
  Octets octets;
  while (bytes-- != 0) octets.push_back(static_cast<uint8_t>(value >> 8 * bytes));
  return octets;
}

inline Octets Join(std::initializer_list<Octets> parts) {
  Octets all;
  for (const Octets& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

inline Octets IpAddress(const std::string& text) {
  const bool ipv6 = text.find(':') != std::string::npos;
  Octets address(ipv6 ? 16 : 4);
  inet_pton(ipv6 ? AF_INET6 : AF_INET, text.c_str(), address.data());
  return address;
}

// RFC 1071.
inline uint16_t ChecksumOf(const Octets& octets) {
  uint32_t sum = 0;
  for (size_t i = 0; i < octets.size(); ++i) sum += octets[i] << (i % 2 == 0 ? 8 : 0);
  sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~(sum + (sum >> 16)));
}

struct Packet {
  Octets Frame() const {
    const Octets addresses = Join({IpAddress(source), IpAddress(destination)});
    const bool ipv6 = addresses.size() == 32;
    const size_t carried = (protocol == IPPROTO_TCP ? 20 : 8) + payload.size();
    const auto transport = [&](uint16_t checksum) {
      const Octets ports = Join({Number(source_port, 2), Number(destination_port, 2)});
      if (protocol == IPPROTO_UDP) {
        return Join({ports, Number(carried, 2), Number(checksum, 2), payload});
      }
      return Join({ports, Number(sequence, 4), Number(1, 4), Octets{0x50, tcp_flags},
                   Number(0xffff, 2), Number(checksum, 2), Number(0, 2), payload});
    };
    const auto ip = [&](uint16_t checksum) {
      if (ipv6) {
        return Join({Number(6U << 28, 4), Number(carried, 2), Octets{protocol, 64}, addresses});
      }
      return Join({Number(0x4500, 2), Number(20 + carried, 2), Number(id, 2), Number(0x4000, 2),
                   Octets{64, protocol}, Number(checksum, 2), addresses});
    };
    const Octets covered = Join({addresses, Number(protocol, 2), Number(carried, 2), transport(0)});
    return Join({Number(destination_mac, 6), Number(source_mac, 6),
                 vlan ? Number(0x8100'0000 | *vlan, 4) : Octets(), Number(ipv6 ? 0x86dd : 0x800, 2),
                 ip(checksums ? ChecksumOf(ip(0)) : 0),
                 transport(checksums ? ChecksumOf(covered) : 0)});
  }

  uint64_t destination_mac = 0x02'00'00'00'00'0b;
  uint64_t source_mac = 0x02'00'00'00'00'0a;
  std::optional<uint16_t> vlan;
  std::string source = "198.51.100.1";
  std::string destination = "198.51.100.2";
  uint16_t id = 0xfffe;
  uint8_t protocol = IPPROTO_UDP;
  uint16_t source_port = 40'000;
  uint16_t destination_port = 40'001;
  uint32_t sequence = 0xffff'f000;
  uint8_t tcp_flags = kTcpAck;
  Octets payload = Octets(33, 'p');
  bool checksums = true;  // Or they are zero.
};

// The frames that a card makes of a large TCP packet.
inline std::vector<Octets> SegmentsOf(const Packet& whole, size_t mss) {
  std::vector<Octets> frames;
  for (size_t offset = 0; offset < whole.payload.size(); offset += mss) {
    const size_t end = std::min(offset + mss, whole.payload.size());
    Packet segment = whole;
    segment.checksums = true;
    segment.id += frames.size();
    segment.sequence += offset;
    segment.payload.assign(&whole.payload[offset], whole.payload.data() + end);
    if (offset != 0) segment.tcp_flags &= ~kTcpWindowReduced;
    if (end != whole.payload.size()) segment.tcp_flags &= ~(kTcpFin | kTcpPush);
    frames.push_back(segment.Frame());
  }
  return frames;
}

// From Microsoft's "Verifying the RSS Hash Calculation".
inline constexpr uint8_t kMicrosoftKey[] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};

struct RssVector {
  bool ipv6() const { return IpAddress(source).size() == 16; }
  Packet As(uint8_t protocol) const {
    return {.source = source,
            .destination = destination,
            .protocol = protocol,
            .source_port = source_port,
            .destination_port = destination_port};
  }

  const char* source;
  const char* destination;
  uint16_t source_port;
  uint16_t destination_port;
  uint32_t of_addresses;
  uint32_t with_ports;
};

inline constexpr RssVector kMicrosoftVectors[] = {
    {"66.9.149.187", "161.142.100.80", 2794, 1766, 0x323e8fc2, 0x51ccc178},
    {"199.92.111.2", "65.69.140.83", 14230, 4739, 0xd718262a, 0xc626b0ea},
    {"24.19.198.95", "12.22.207.184", 12898, 38024, 0xd2d0a5de, 0x5c2b394a},
    {"38.27.205.30", "209.142.163.6", 48228, 2217, 0x82989176, 0xafc7327f},
    {"153.39.163.191", "202.188.127.2", 44251, 1303, 0x5d1809c5, 0x10e828a2},
    {"3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1", 2794, 1766, 0x2cc18cd5, 0x40207d3d},
    {"3ffe:501:8::260:97ff:fe40:efab", "ff02::1", 14230, 4739, 0x0f0c461c, 0xdde51bbf},
};

}  // namespace vrnic::test
