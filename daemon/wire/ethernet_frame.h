// Finds the headers of an Ethernet frame, and does a card's offloads on them.
#pragma once

#include <net/ethernet.h>

#include <cstddef>
#include <optional>
#include <span>

#include "daemon/verbs/address.h"
#include "daemon/verbs/flow_match.h"
#include "proto/abi/ethernet.h"

namespace vrnic::daemon {

inline constexpr size_t kVlanTagBytes = 4;

// Every frame here has at least an Ethernet header.
using FrameBytes = std::span<const std::byte>;

Mac DestinationMacOf(FrameBytes frame);
Mac SourceMacOf(FrameBytes frame);
constexpr bool IsGroup(const Mac& mac) { return (mac[0] & 1) != 0; }

// Where the headers start. Each that it names lies within the frame.
struct FrameLayout {
  static FrameLayout Of(FrameBytes frame);

  FrameBytes Addresses(FrameBytes frame) const {
    return frame.subspan(ip + (ip_version == 4 ? 12 : 8), ip_version == 4 ? 8 : 32);
  }

  bool tagged = false;
  uint8_t ip_version = 0;  // 0 unless there is an IP header.
  uint8_t protocol = 0;
  bool fragment = false;
  size_t ip = 0;  // After any tags, and the type.
  size_t transport = 0;
  size_t payload = 0;  // 0 unless there is a TCP or UDP header.
  size_t end = 0;      // Of the IP packet. 0 if its length does not fit the headers and the frame.
};

FlowKey FlowKeyOf(FrameBytes frame, const FrameLayout& layout);

// Says what headers the frame has, and whether their checksums are right.
FrameReport InspectFrame(FrameBytes frame, const FrameLayout& layout);

// A checksum that has no header to go in is left out, as on a card.
void FillChecksums(std::span<std::byte> frame, bool ip, bool transport);

// The place of one frame among those that a large TCP send is cut into.
struct SegmentPlace {
  uint32_t index;
  uint32_t offset;  // Of its payload.
  bool last;
};

// Makes a frame of the send's headers and a part of its payload into that segment, with its
// checksums. False unless the headers end with TCP's, after exactly `header_bytes`.
bool MakeTcpSegment(std::span<std::byte> frame, size_t header_bytes, const SegmentPlace& place);

// The frame starts kVlanTagBytes into `room`, and afterwards fills it.
void InsertVlanTag(std::span<std::byte> room, const FrameOffloads& offloads);

// If the frame has an 802.1Q tag, copies the rest of it to `into` and returns the tag.
std::optional<uint16_t> StripVlanTag(FrameBytes frame, std::span<std::byte> into);

}  // namespace vrnic::daemon
