// The header fields by which a flow rule knows its frames.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace vrnic::daemon {

// As FlowField in proto/vrnic/v1/types.proto, which starts at 1.
enum class FlowField : uint8_t {
  kDestinationMac,
  kSourceMac,
  kVlanTag,
  kEtherType,
  kSourceIpv4,
  kDestinationIpv4,
  kSourcePort,
  kDestinationPort,
  kIpProtocol,
  // Not every card has those from here on.
  kSourceIpv6,
  kDestinationIpv6,
  kTrafficClass,
  kHopLimit,
  kIpv4Flags,
  kFlowLabel,
  kCount,
};

// The fields of one frame side by side, and which headers it has.
class FlowKey {
 public:
  // `bytes` has the field's length, and is in network order.
  void Set(FlowField field, const std::byte* bytes);

 private:
  friend class FlowMatch;

  alignas(uint64_t) std::array<uint8_t, 64> bytes_{};
};

class FlowMatch {
 public:
  // Even with a mask of zeros, a frame must then have the field's header. No mask is one of ones.
  absl::Status Add(FlowField field, std::string_view value, std::string_view mask);

  // Of all the fields together.
  absl::Status Check() const;

  bool Covers(const FlowKey& key) const;
  bool empty() const { return fields_ == 0; }
  bool IsBasic() const { return fields_ < 1U << static_cast<int>(FlowField::kSourceIpv6); }
  // Such as "destination_ipv4=10.0.0.0/255.0.0.0 destination_port=53".
  std::string ToString() const;

  bool operator==(const FlowMatch& other) const {
    return value_.bytes_ == other.value_.bytes_ && mask_.bytes_ == other.mask_.bytes_;
  }

 private:
  FlowKey value_;  // Zero where the mask is.
  FlowKey mask_;
  uint32_t fields_ = 0;  // A bit for each that has been added.
};

}  // namespace vrnic::daemon
