// The vocabulary of raw Ethernet, shared by the daemon, the native ring and libvrnic.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vrnic {

// Without the frame check sequence. A shorter frame is padded on its way out.
inline constexpr uint32_t kShortestFrameBytes = 60;
inline constexpr uint32_t kLongestFrameBytes = 9600;

// What the card is to do with the bytes of a send on a raw packet QP.
struct FrameOffloads {
  enum Flag : uint16_t {
    kIpChecksum = 1 << 0,
    kTransportChecksum = 1 << 1,  // TCP's or UDP's.
    kInsertVlan = 1 << 2,
    kServiceVlan = 1 << 3,  // The tag to insert is 802.1ad's, and not 802.1Q's.
  };

  bool Has(Flag flag) const { return (flags & flag) != 0; }
  void Set(Flag flag, bool holds = true) { flags |= holds ? flag : 0; }

  uint16_t flags = 0;
  uint16_t vlan_tag = 0;
  // Of Opcode::kSendSegmented: the most TCP payload in a frame. Of Opcode::kSendFrames: the length
  // of each frame, or 0 if each SGE is one.
  uint16_t segment_bytes = 0;
  // Of Opcode::kSendSegmented: how many of the first bytes are headers, which each frame repeats.
  uint16_t header_bytes = 0;
};

// What the card has found in a frame that it received.
struct FrameReport {
  enum Flag : uint16_t {
    kIpv4 = 1 << 0,
    kIpv6 = 1 << 1,
    kTcp = 1 << 2,
    kUdp = 1 << 3,
    kTcpAck = 1 << 4,
    kTcpData = 1 << 5,
    kFragment = 1 << 6,
    kIpGood = 1 << 7,  // Its length, and in IPv4 its checksum.
    kTransportGood = 1 << 8,
    kVlanStripped = 1 << 9,
    kHashedAddresses = 1 << 10,
    kHashedPorts = 1 << 11,
    kFlowTagged = 1 << 12,
  };

  bool Has(Flag flag) const { return (flags & flag) != 0; }
  void Set(Flag flag, bool holds = true) { flags |= holds ? flag : 0; }

  uint32_t hash = 0;
  uint32_t flow_tag = 0;
  uint16_t vlan_tag = 0;
  uint16_t flags = 0;
};

// The fields that receive-side scaling hashes. The values are those of ibv_rx_hash_fields.
enum HashField : uint32_t {
  kHashSourceIpv4 = 1 << 0,
  kHashDestinationIpv4 = 1 << 1,
  kHashSourceIpv6 = 1 << 2,
  kHashDestinationIpv6 = 1 << 3,
  kHashSourceTcpPort = 1 << 4,
  kHashDestinationTcpPort = 1 << 5,
  kHashSourceUdpPort = 1 << 6,
  kHashDestinationUdpPort = 1 << 7,
};

inline constexpr uint32_t kHashIpv4 = kHashSourceIpv4 | kHashDestinationIpv4;
inline constexpr uint32_t kHashIpv6 = kHashSourceIpv6 | kHashDestinationIpv6;
inline constexpr uint32_t kHashTcpPorts = kHashSourceTcpPort | kHashDestinationTcpPort;
inline constexpr uint32_t kHashUdpPorts = kHashSourceUdpPort | kHashDestinationUdpPort;
inline constexpr uint32_t kAllHashFields = kHashIpv4 | kHashIpv6 | kHashTcpPorts | kHashUdpPorts;

inline constexpr size_t kToeplitzKeyBytes = 40;

// A striding receive has a power of two of strides, of a power of two of bytes. These are the
// powers' bounds.
inline constexpr uint32_t kLeastLogStrides = 9;
inline constexpr uint32_t kMostLogStrides = 16;
inline constexpr uint32_t kLeastLogStrideBytes = 6;
inline constexpr uint32_t kMostLogStrideBytes = 13;

}  // namespace vrnic
