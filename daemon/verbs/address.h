// GIDs, and the ways to name a destination.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace vrnic::daemon {

using Mac = std::array<uint8_t, 6>;

std::string ToString(const Mac& mac);

// An IPv6 address, or an IPv4 one in its mapped form.
struct Gid {
  static Gid FromIpv4(const std::array<uint8_t, 4>& address);
  static Gid LinkLocal(const Mac& mac);
  static std::optional<Gid> Parse(const std::string& text);
  // Empty unless there are exactly 16 bytes.
  static std::optional<Gid> FromBytes(std::string_view bytes);

  bool IsIpv4() const {
    constexpr uint8_t kPrefix[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    return memcmp(bytes.data(), kPrefix, sizeof kPrefix) == 0;
  }
  bool IsMulticast() const { return bytes[0] == 0xff || (IsIpv4() && bytes[12] >> 4 == 0xe); }
  bool IsLinkLocal() const { return bytes[0] == 0xfe && bytes[1] == 0x80; }
  bool IsLoopback() const;
  std::string ToString() const;
  std::string_view AsBytes() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  bool operator==(const Gid& other) const { return AsBytes() == other.AsBytes(); }
  template <typename H>
  friend H AbslHashValue(H hash, const Gid& gid) {
    return H::combine_contiguous(std::move(hash), gid.bytes.data(), gid.bytes.size());
  }

  std::array<uint8_t, 16> bytes{};
};

enum class LinkLayer : uint8_t { kEthernet, kInfiniband };
enum class GidType : uint8_t { kRoceV1, kRoceV2, kInfiniband, kIwarp };

// Higher ones are for multicast.
inline constexpr uint16_t kHighestUnicastLid = 0xbfff;

// Of a full member of the default partition.
inline constexpr uint16_t kDefaultPkey = 0xffff;
inline constexpr uint16_t kFullMember = 0x8000;

// The partition must be the same and not 0, and one of the two a full member.
constexpr bool PkeysMatch(uint16_t a, uint16_t b) {
  return ((a ^ b) & ~kFullMember) == 0 && (a & ~kFullMember) != 0 && ((a | b) & kFullMember) != 0;
}

inline constexpr uint8_t kHighestServiceLevel = 15;

// As Linux folds the label's 20 bits into the 14 that RoCEv2 lets vary.
constexpr uint16_t UdpPortOfFlow(uint32_t flow_label) {
  return 0xc000 | ((flow_label ^ flow_label >> 14) & 0x3fff);
}

// A destination as a program gives it.
struct AddressVector {
  Gid destination;
  uint32_t flow_label = 0;
  uint16_t lid = 0;
  uint8_t port = 0;
  bool global = false;
  uint8_t source_gid_index = 0;
  uint8_t hop_limit = 0;
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  uint8_t source_path_bits = 0;
  uint8_t static_rate = 0;
  bool class_is_dscp = false;  // Then on RoCEv2 the traffic class lacks its two low bits.
};

// The same with its source looked up: what a packet's network header says.
struct Path {
  bool operator==(const Path&) const = default;
  bool LeadsToSourceOf(const Path& other) const {
    return type == GidType::kInfiniband ? destination_lid == other.source_lid
                                        : destination == other.source;
  }
  Path BackToItsSource() const {
    Path path = *this;
    path.destination = source;
    path.destination_lid = source_lid;
    return path;
  }
  // The way of an answer from `own_port`.
  Path Reversed(uint8_t own_port) const {
    Path path = BackToItsSource();
    path.source = destination;
    path.source_lid = destination_lid;
    path.port = own_port;
    return path;
  }

  Gid source;
  Gid destination;
  uint32_t flow_label = 0;
  GidType type{};
  uint8_t port = 0;  // The sender's.
  uint8_t hop_limit = 0;
  uint8_t traffic_class = 0;
  // On InfiniBand the LIDs find the way, and only a global path has GIDs.
  bool global = true;
  uint8_t service_level = 0;
  uint16_t source_lid = 0;
  uint16_t destination_lid = 0;
  uint16_t pkey = kDefaultPkey;
};

}  // namespace vrnic::daemon
