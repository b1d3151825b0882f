#include "daemon/wire/rss_hash.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "daemon/wire/big_endian.h"

namespace vrnic::daemon {
namespace {

// Two IPv6 addresses and two ports, which is all that the key is long enough for.
constexpr size_t kLongestHashInput = kToeplitzKeyBytes - sizeof(uint32_t);

// Each bit of the input that is set adds the 32 bits of the key that start at its place.
uint32_t ToeplitzHash(FrameBytes input, FrameBytes key) {
  uint32_t hash = 0;
  for (size_t i = 0; i < input.size(); ++i) {
    const auto window = BigEndianReader(&key[i]).Take<5, uint64_t>();
    for (int bit = 0; bit < 8; ++bit) {
      if ((std::to_integer<int>(input[i]) << bit & 0x80) != 0) hash ^= window >> (8 - bit);
    }
  }
  return hash;
}

uint32_t XorHash(FrameBytes input) {
  std::byte hash{};
  for (const std::byte byte : input) hash ^= byte;
  return std::to_integer<uint32_t>(hash);
}

}  // namespace

void HashFrame(const Rss& rss, FrameBytes frame, const FrameLayout& layout, FrameReport& report) {
  std::array<std::byte, kLongestHashInput> room{};
  auto end = room.begin();
  // `pair` has a source and then a destination, and so have the two bits of `fields`.
  const auto add = [&](FrameBytes pair, uint32_t fields, FrameReport::Flag flag) {
    const uint32_t chosen = rss.fields & fields;
    const auto middle = pair.begin() + std::ssize(pair) / 2;
    end = std::copy((chosen & fields >> 1) != 0 ? pair.begin() : middle,
                    (chosen & fields << 1) != 0 ? pair.end() : middle, end);
    report.Set(flag, chosen != 0);
  };
  if (layout.ip_version == 0) return;
  const uint32_t addresses = layout.ip_version == 4 ? kHashIpv4 : kHashIpv6;
  add(layout.Addresses(frame), addresses, FrameReport::kHashedAddresses);
  // A hash that is meant for the other version of IP leaves the ports alone too.
  if (end == room.begin() && (rss.fields & (kHashIpv4 | kHashIpv6)) != 0) return;
  if (layout.payload != 0) {
    add(frame.subspan(layout.transport, 2 * sizeof(in_port_t)),
        layout.protocol == IPPROTO_TCP ? kHashTcpPorts : kHashUdpPorts, FrameReport::kHashedPorts);
  }
  const FrameBytes input(room.begin(), end);
  report.hash = rss.function == Rss::Function::kXor
                    ? XorHash(input)
                    : ToeplitzHash(input, std::as_bytes(std::span(rss.key)));
}

}  // namespace vrnic::daemon
