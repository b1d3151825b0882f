#include "daemon/wire/icrc.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <netinet/ip.h>

#include <array>
#include <cstring>
#include <vector>

#include "daemon/wire/big_endian.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kUdpHeaderBytes = 8;
// From the IPv4 identification to the end of the UDP header.
constexpr size_t kBytesFromIpId = 16 + kUdpHeaderBytes;
constexpr size_t kLongestSolved = 4400;

// Polynomials are bit-reversed, as in the CRC's register: the top bit stands for 1.
constexpr uint32_t kCrcPolynomial = 0xedb8'8320;
constexpr uint32_t kCrcOne = 0x8000'0000;

uint32_t MultiplyModuloCrc(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= (a & kCrcOne) != 0 ? b : 0;
    b = b >> 1 ^ ((b & 1) != 0 ? kCrcPolynomial : 0);
  }
  return product;
}

// Multiplying by the nth runs the register backwards over n bytes of zeros.
std::vector<uint32_t> MakeCrcRewinders() {
  std::vector<uint32_t> rewinders = {kCrcOne};
  while (rewinders.size() <= kLongestSolved) {
    uint32_t next = rewinders.back();
    for (int bit = 0; bit < 8; ++bit) {
      next = (next & kCrcOne) != 0 ? (next ^ kCrcPolynomial) << 1 | 1 : next << 1;
    }
    rewinders.push_back(next);
  }
  return rewinders;
}

uint32_t ExtendCrc(uint32_t crc, std::span<const std::byte> bytes) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

// Fields that routers change count as all ones.
uint32_t ComputeIcrc(std::span<const std::byte> packet, const UdpEnds& ends, uint16_t ip_id) {
  constexpr uint64_t kOnes = ~uint64_t{0};
  constexpr size_t kBthBytesToMasked = 5;
  const size_t udp_bytes = kUdpHeaderBytes + packet.size();
  const bool ipv4 = ends.destination.IsIpv4();
  std::array<std::byte, 8 + 40 + kUdpHeaderBytes + kBthBytesToMasked> start;
  BigEndianWriter fields(start.data());
  fields.Put<8>(kOnes);  // In place of InfiniBand's local route header.
  if (ipv4) {
    fields.Put<2>(0x45ff);
    fields.Put<2>(sizeof(iphdr) + udp_bytes);
    fields.Put<2>(ip_id);
    fields.Put<2>(IP_DF);
    fields.Put<4>(0xff00'ffff | IPPROTO_UDP << 16);
  } else {
    fields.Put<4>(0x6fff'ffff);
    fields.Put<2>(udp_bytes);
    fields.Put<2>(IPPROTO_UDP << 8 | 0xff);
  }
  for (const Gid* address : {&ends.source, &ends.destination}) {
    for (const uint8_t byte : std::span(address->bytes).last(ipv4 ? 4 : 16)) fields.Put<1>(byte);
  }
  fields.Put<2>(ends.source_port);
  fields.Put<2>(kRocePort);
  fields.Put<2>(udp_bytes);
  fields.Put<2>(kOnes);
  for (const std::byte byte : packet.first(kBthBytesToMasked - 1)) fields.Put<1>(byte);
  fields.Put<1>(kOnes);

  const uint32_t crc = ExtendCrc(0, std::span(start).first(start.size() - (ipv4 ? 20 : 0)));
  return ExtendCrc(crc, packet.first(packet.size() - kIcrcBytes).subspan(kBthBytesToMasked));
}

}  // namespace

void SealWithIcrc(std::span<std::byte> packet, const UdpEnds& ends, uint16_t ip_id) {
  const uint32_t crc = htole32(ComputeIcrc(packet, ends, ip_id));
  memcpy(packet.last(kIcrcBytes).data(), &crc, kIcrcBytes);
}

bool HasValidIcrc(std::span<const std::byte> packet, const UdpEnds& ends) {
  uint32_t stated;
  memcpy(&stated, packet.last(kIcrcBytes).data(), kIcrcBytes);
  const uint32_t difference = le32toh(stated) ^ ComputeIcrc(packet, ends, /*ip_id=*/0);
  if (difference == 0) return true;
  const size_t distance = kBytesFromIpId + packet.size() - kIcrcBytes;
  if (!ends.destination.IsIpv4() || distance > kLongestSolved) return false;
  // A CRC is linear, so rewinding the difference gives the four bytes at the identification that
  // would explain it. Only the first two may differ from what was assumed.
  static const std::vector<uint32_t> rewinders = MakeCrcRewinders();
  return MultiplyModuloCrc(difference, rewinders[distance]) >> 16 == 0;
}

}  // namespace vrnic::daemon
