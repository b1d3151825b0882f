#include "daemon/verbs/flow_match.h"

#include <net/ethernet.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/strings/str_join.h"
#include "daemon/verbs/address.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// The bits of a key's first byte.
enum KeyHeader : uint8_t {
  kKeyHasVlan = 1 << 0,
  kKeyHasIp = 1 << 1,
  kKeyHasIpv4 = 1 << 2 | kKeyHasIp,
  kKeyHasIpv6 = 1 << 3 | kKeyHasIp,
  kKeyHasPorts = 1 << 4,
};

enum class Notation : uint8_t { kDecimal, kHex, kMac, kAddress };

struct FieldPlace {
  const char* name;
  uint8_t offset;
  uint8_t bytes;
  uint8_t header;
  Notation notation;
};

// In the order of FlowField. The two versions of IP share the room for addresses.
constexpr FieldPlace kFieldPlaces[] = {
    {"destination_mac", 2, 6, 0, Notation::kMac},
    {"source_mac", 8, 6, 0, Notation::kMac},
    {"vlan_tag", 14, 2, kKeyHasVlan, Notation::kHex},
    {"ether_type", 16, 2, 0, Notation::kHex},
    {"source_ipv4", 32, 4, kKeyHasIpv4, Notation::kAddress},
    {"destination_ipv4", 48, 4, kKeyHasIpv4, Notation::kAddress},
    {"source_port", 18, 2, kKeyHasPorts, Notation::kDecimal},
    {"destination_port", 20, 2, kKeyHasPorts, Notation::kDecimal},
    {"ip_protocol", 22, 1, kKeyHasIp, Notation::kDecimal},
    {"source_ipv6", 32, 16, kKeyHasIpv6, Notation::kAddress},
    {"destination_ipv6", 48, 16, kKeyHasIpv6, Notation::kAddress},
    {"traffic_class", 23, 1, kKeyHasIp, Notation::kHex},
    {"hop_limit", 24, 1, kKeyHasIp, Notation::kDecimal},
    {"ipv4_flags", 25, 1, kKeyHasIpv4, Notation::kHex},
    {"flow_label", 26, 4, kKeyHasIpv6, Notation::kHex},
};
static_assert(std::size(kFieldPlaces) == static_cast<size_t>(FlowField::kCount));

uint32_t NumberInField(std::span<const uint8_t> bytes) {
  uint32_t number = 0;
  for (const uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

std::string SayField(const FieldPlace& place, std::span<const uint8_t> bytes) {
  if (place.notation == Notation::kMac) {
    Mac mac;
    std::ranges::copy(bytes, mac.begin());
    return ToString(mac);
  }
  if (place.notation == Notation::kAddress) {
    Gid address = Gid::FromIpv4({});
    std::ranges::copy_backward(bytes, address.bytes.end());
    return address.ToString();
  }
  const uint32_t number = NumberInField(bytes);
  return place.notation == Notation::kHex ? absl::StrFormat("%#x", number) : std::to_string(number);
}

}  // namespace

void FlowKey::Set(FlowField field, const std::byte* bytes) {
  const FieldPlace& place = kFieldPlaces[static_cast<size_t>(field)];
  bytes_[0] |= place.header;
  memcpy(&bytes_[place.offset], bytes, place.bytes);
}

absl::Status FlowMatch::Add(FlowField field, std::string_view value, std::string_view mask) {
  const FieldPlace& place = kFieldPlaces[static_cast<size_t>(field)];
  if (value.size() != place.bytes || (!mask.empty() && mask.size() != place.bytes)) {
    return Error(EINVAL, "the value and the mask of %s have %d bytes, not %d and %d", place.name,
                 place.bytes, value.size(), mask.size());
  }
  constexpr uint8_t kBothVersions = kKeyHasIpv4 | kKeyHasIpv6;
  value_.bytes_[0] = mask_.bytes_[0] |= place.header;
  if ((mask_.bytes_[0] & kBothVersions) == kBothVersions) {
    return Error(EINVAL, "a flow rule cannot match both IPv4 and IPv6");
  }
  for (size_t i = 0; i < place.bytes; ++i) {
    const uint8_t bits = mask.empty() ? 0xff : mask[i];
    uint8_t& wanted = value_.bytes_[place.offset + i];
    uint8_t& compared = mask_.bytes_[place.offset + i];
    if (((wanted ^ value[i]) & compared & bits) != 0) {
      return Error(EINVAL, "the flow rule asks for two values of %s", place.name);
    }
    wanted |= value[i] & bits;
    compared |= bits;
  }
  fields_ |= 1U << static_cast<int>(field);
  return absl::OkStatus();
}

absl::Status FlowMatch::Check() const {
  const auto number = [](const FlowKey& key, FlowField field) {
    const FieldPlace& place = kFieldPlaces[static_cast<size_t>(field)];
    return NumberInField(std::span(key.bytes_).subspan(place.offset, place.bytes));
  };
  const auto has = [this](KeyHeader header) { return (mask_.bytes_[0] & header) == header; };
  if (number(value_, FlowField::kFlowLabel) >> 20 != 0) {
    return Error(EINVAL, "a flow label has 20 bits");
  }
  const uint32_t type_mask = number(mask_, FlowField::kEtherType);
  if (type_mask == 0 || !(has(kKeyHasIpv4) || has(kKeyHasIpv6))) return absl::OkStatus();
  const uint32_t type = has(kKeyHasIpv4) ? ETHERTYPE_IP : ETHERTYPE_IPV6;
  if (type_mask == UINT16_MAX && number(value_, FlowField::kEtherType) == type) {
    return absl::OkStatus();
  }
  return Error(EINVAL, "with that version of IP, a flow rule's ether_type must be just %#x", type);
}

bool FlowMatch::Covers(const FlowKey& key) const {
  uint8_t differences = 0;
  for (size_t i = 0; i < key.bytes_.size(); ++i) {
    differences |= (key.bytes_[i] & mask_.bytes_[i]) ^ value_.bytes_[i];
  }
  return differences == 0;
}

std::string FlowMatch::ToString() const {
  std::vector<std::string> terms;
  for (size_t index = 0; index < std::size(kFieldPlaces); ++index) {
    if ((fields_ >> index & 1) == 0) continue;
    const FieldPlace& place = kFieldPlaces[index];
    const auto mask = std::span(mask_.bytes_).subspan(place.offset, place.bytes);
    const auto value = std::span(value_.bytes_).subspan(place.offset, place.bytes);
    const bool exact = std::ranges::count(mask, 0xff) == place.bytes;
    terms.push_back(absl::StrFormat("%s=%s%s", place.name, SayField(place, value),
                                    exact ? "" : "/" + SayField(place, mask)));
  }
  return absl::StrJoin(terms, " ");
}

}  // namespace vrnic::daemon
