#include "daemon/wire/ethernet_frame.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <algorithm>

#include "daemon/wire/big_endian.h"
#include "daemon/wire/network_header.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kBothMacsBytes = 2 * ETH_ALEN;
constexpr int kMostVlanTags = 2;
constexpr size_t kTcpFlagsOffset = 13;
constexpr uint8_t kTcpWindowReduced = 0x80;

template <size_t kBytes>
uint32_t FieldAt(FrameBytes frame, size_t offset) {
  return BigEndianReader(&frame[offset]).Take<kBytes>();
}

template <size_t kBytes>
void SetFieldAt(std::span<std::byte> frame, size_t offset, uint64_t value) {
  BigEndianWriter(&frame[offset]).Put<kBytes>(value);
}

template <size_t kBytes>
void SetKeyNumber(FlowKey& key, FlowField field, uint32_t value) {
  std::byte bytes[kBytes];
  SetFieldAt<kBytes>(bytes, 0, value);
  key.Set(field, bytes);
}

Mac MacAt(FrameBytes frame, size_t offset) {
  Mac mac;
  memcpy(mac.data(), &frame[offset], mac.size());
  return mac;
}

void FindIpv4(FrameBytes frame, FrameLayout& layout) {
  const FrameBytes ip = frame.subspan(layout.ip);
  if (ip.size() < sizeof(iphdr) || FieldAt<1>(ip, 0) >> 4 != 4) return;
  const size_t header_bytes = (FieldAt<1>(ip, 0) & 0xf) * 4;
  if (header_bytes < sizeof(iphdr) || header_bytes > ip.size()) return;
  layout.ip_version = 4;
  layout.protocol = FieldAt<1>(ip, offsetof(iphdr, protocol));
  layout.fragment = (FieldAt<2>(ip, offsetof(iphdr, frag_off)) & (IP_MF | IP_OFFMASK)) != 0;
  layout.transport = layout.ip + header_bytes;
  layout.end = layout.ip + FieldAt<2>(ip, offsetof(iphdr, tot_len));
}

// It does not look past a routing header, which would change what the checksums cover.
void FindIpv6(FrameBytes frame, FrameLayout& layout) {
  constexpr size_t kExtensionUnit = 8;
  const FrameBytes ip = frame.subspan(layout.ip);
  if (ip.size() < sizeof(ip6_hdr) || FieldAt<1>(ip, 0) >> 4 != 6) return;
  layout.ip_version = 6;
  layout.protocol = FieldAt<1>(ip, offsetof(ip6_hdr, ip6_nxt));
  layout.transport = layout.ip + sizeof(ip6_hdr);
  layout.end = layout.transport + FieldAt<2>(ip, offsetof(ip6_hdr, ip6_plen));
  while (!layout.fragment && layout.transport + kExtensionUnit <= frame.size()) {
    layout.fragment = layout.protocol == IPPROTO_FRAGMENT;
    const bool options = layout.protocol == IPPROTO_HOPOPTS || layout.protocol == IPPROTO_DSTOPTS;
    const size_t bytes =
        (options ? FieldAt<1>(frame, layout.transport + 1) + 1 : 1) * kExtensionUnit;
    if ((!options && !layout.fragment) || layout.transport + bytes > frame.size()) return;
    layout.protocol = FieldAt<1>(frame, layout.transport);
    layout.transport += bytes;
  }
}

// 0 unless the bytes start with a whole TCP or UDP header.
size_t TransportHeaderBytes(FrameBytes bytes, uint8_t protocol) {
  if (protocol == IPPROTO_UDP) return bytes.size() >= sizeof(udphdr) ? sizeof(udphdr) : 0;
  if (protocol != IPPROTO_TCP || bytes.size() < sizeof(tcphdr)) return 0;
  const size_t length = (FieldAt<1>(bytes, kTcpFlagsOffset - 1) >> 4) * 4;
  return length >= sizeof(tcphdr) && length <= bytes.size() ? length : 0;
}

uint16_t Ipv4Checksum(FrameBytes frame, const FrameLayout& layout) {
  return ntohs(InternetChecksum({frame.subspan(layout.ip, layout.transport - layout.ip)}));
}

uint16_t TransportChecksum(FrameBytes frame, const FrameLayout& layout) {
  const FrameBytes carried = frame.subspan(layout.transport, layout.end - layout.transport);
  const uint16_t pseudo[] = {htons(layout.protocol), htons(static_cast<uint16_t>(carried.size()))};
  return ntohs(
      InternetChecksum({layout.Addresses(frame), std::as_bytes(std::span(pseudo)), carried}));
}

size_t TransportChecksumOffset(const FrameLayout& layout) {
  return layout.transport +
         (layout.protocol == IPPROTO_UDP ? offsetof(udphdr, check) : offsetof(tcphdr, check));
}

}  // namespace

Mac DestinationMacOf(FrameBytes frame) { return MacAt(frame, 0); }

Mac SourceMacOf(FrameBytes frame) { return MacAt(frame, ETH_ALEN); }

FrameLayout FrameLayout::Of(FrameBytes frame) {
  FrameLayout layout{.ip = ETH_HLEN};
  uint32_t type = FieldAt<2>(frame, kBothMacsBytes);
  for (int tags = 0; tags < kMostVlanTags && (type == ETH_P_8021Q || type == ETH_P_8021AD) &&
                     layout.ip + kVlanTagBytes <= frame.size();
       ++tags) {
    layout.tagged = true;
    type = FieldAt<2>(frame, layout.ip + 2);
    layout.ip += kVlanTagBytes;
  }
  if (type == ETH_P_IP) FindIpv4(frame, layout);
  if (type == ETH_P_IPV6) FindIpv6(frame, layout);
  if (layout.ip_version == 0) return layout;
  const size_t header_bytes =
      layout.fragment ? 0 : TransportHeaderBytes(frame.subspan(layout.transport), layout.protocol);
  if (header_bytes != 0) layout.payload = layout.transport + header_bytes;
  if (layout.end < layout.transport + header_bytes || layout.end > frame.size()) layout.end = 0;
  return layout;
}

FlowKey FlowKeyOf(FrameBytes frame, const FrameLayout& layout) {
  FlowKey key;
  key.Set(FlowField::kDestinationMac, &frame[0]);
  key.Set(FlowField::kSourceMac, &frame[ETH_ALEN]);
  if (layout.tagged) key.Set(FlowField::kVlanTag, &frame[ETH_HLEN]);
  key.Set(FlowField::kEtherType, &frame[layout.ip - 2]);
  if (layout.ip_version == 0) return key;

  const FrameBytes ip = frame.subspan(layout.ip);
  SetKeyNumber<1>(key, FlowField::kIpProtocol, layout.protocol);
  if (layout.ip_version == 4) {
    key.Set(FlowField::kSourceIpv4, &ip[offsetof(iphdr, saddr)]);
    key.Set(FlowField::kDestinationIpv4, &ip[offsetof(iphdr, daddr)]);
    key.Set(FlowField::kTrafficClass, &ip[offsetof(iphdr, tos)]);
    key.Set(FlowField::kHopLimit, &ip[offsetof(iphdr, ttl)]);
    SetKeyNumber<1>(key, FlowField::kIpv4Flags, FieldAt<1>(ip, offsetof(iphdr, frag_off)) >> 5);
  } else {
    key.Set(FlowField::kSourceIpv6, &ip[offsetof(ip6_hdr, ip6_src)]);
    key.Set(FlowField::kDestinationIpv6, &ip[offsetof(ip6_hdr, ip6_dst)]);
    key.Set(FlowField::kHopLimit, &ip[offsetof(ip6_hdr, ip6_hlim)]);
    SetKeyNumber<1>(key, FlowField::kTrafficClass, FieldAt<4>(ip, 0) >> 20);
    SetKeyNumber<4>(key, FlowField::kFlowLabel, FieldAt<4>(ip, 0) & 0xf'ffff);
  }
  if (layout.payload != 0) {
    key.Set(FlowField::kSourcePort, &frame[layout.transport]);
    key.Set(FlowField::kDestinationPort, &frame[layout.transport + 2]);
  }
  return key;
}

FrameReport InspectFrame(FrameBytes frame, const FrameLayout& layout) {
  FrameReport report;
  if (layout.ip_version == 0) return report;
  const bool ipv4 = layout.ip_version == 4;
  report.Set(ipv4 ? FrameReport::kIpv4 : FrameReport::kIpv6);
  report.Set(FrameReport::kFragment, layout.fragment);
  report.Set(FrameReport::kIpGood, layout.end != 0 && (!ipv4 || Ipv4Checksum(frame, layout) == 0));
  if (layout.payload == 0) return report;

  const bool udp = layout.protocol == IPPROTO_UDP;
  report.Set(udp ? FrameReport::kUdp : FrameReport::kTcp);
  if (!udp) {
    report.Set(FrameReport::kTcpAck,
               (FieldAt<1>(frame, layout.transport + kTcpFlagsOffset) & TH_ACK) != 0);
    report.Set(FrameReport::kTcpData, layout.end > layout.payload);
  }
  if (layout.end == 0) return report;
  // UDP may do without a checksum, but only over IPv4 (RFC 768; RFC 8200, 8.1).
  const bool unchecked = udp && FieldAt<2>(frame, TransportChecksumOffset(layout)) == 0;
  report.Set(FrameReport::kTransportGood, unchecked ? ipv4 : TransportChecksum(frame, layout) == 0);
  return report;
}

void FillChecksums(std::span<std::byte> frame, bool ip, bool transport) {
  const FrameLayout layout = FrameLayout::Of(frame);
  if (ip && layout.ip_version == 4) {
    SetFieldAt<2>(frame, layout.ip + offsetof(iphdr, check), 0);
    SetFieldAt<2>(frame, layout.ip + offsetof(iphdr, check), Ipv4Checksum(frame, layout));
  }
  if (transport && layout.payload != 0 && layout.end != 0) {
    SetFieldAt<2>(frame, TransportChecksumOffset(layout), 0);
    const uint16_t checksum = TransportChecksum(frame, layout);
    SetFieldAt<2>(frame, TransportChecksumOffset(layout),
                  checksum == 0 && layout.protocol == IPPROTO_UDP ? 0xffff : checksum);
  }
}

bool MakeTcpSegment(std::span<std::byte> frame, size_t header_bytes, const SegmentPlace& place) {
  const FrameLayout layout = FrameLayout::Of(frame);
  if (layout.protocol != IPPROTO_TCP || layout.payload == 0 || layout.payload != header_bytes) {
    return false;
  }
  const std::span<std::byte> ip = frame.subspan(layout.ip);
  if (layout.ip_version == 4) {
    SetFieldAt<2>(ip, offsetof(iphdr, tot_len), ip.size());
    SetFieldAt<2>(ip, offsetof(iphdr, id), FieldAt<2>(ip, offsetof(iphdr, id)) + place.index);
  } else {
    SetFieldAt<2>(ip, offsetof(ip6_hdr, ip6_plen), ip.size() - sizeof(ip6_hdr));
  }
  const std::span<std::byte> tcp = frame.subspan(layout.transport);
  SetFieldAt<4>(tcp, offsetof(tcphdr, seq), FieldAt<4>(tcp, offsetof(tcphdr, seq)) + place.offset);
  if (!place.last) tcp[kTcpFlagsOffset] &= ~std::byte{TH_FIN | TH_PUSH};
  if (place.index != 0) tcp[kTcpFlagsOffset] &= ~std::byte{kTcpWindowReduced};
  FillChecksums(frame, /*ip=*/true, /*transport=*/true);
  return true;
}

void InsertVlanTag(std::span<std::byte> room, const FrameOffloads& offloads) {
  memmove(room.data(), &room[kVlanTagBytes], kBothMacsBytes);
  BigEndianWriter tag(&room[kBothMacsBytes]);
  tag.Put<2>(offloads.Has(FrameOffloads::kServiceVlan) ? ETH_P_8021AD : ETH_P_8021Q);
  tag.Put<2>(offloads.vlan_tag);
}

std::optional<uint16_t> StripVlanTag(FrameBytes frame, std::span<std::byte> into) {
  if (frame.size() < ETH_HLEN + kVlanTagBytes || FieldAt<2>(frame, kBothMacsBytes) != ETH_P_8021Q) {
    return std::nullopt;
  }
  std::ranges::copy(frame.first(kBothMacsBytes), into.begin());
  std::ranges::copy(frame.subspan(kBothMacsBytes + kVlanTagBytes), &into[kBothMacsBytes]);
  return FieldAt<2>(frame, ETH_HLEN);
}

}  // namespace vrnic::daemon
