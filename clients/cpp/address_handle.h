// The way to a remote port, for UD and DC.
#pragma once

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "clients/cpp/memory.h"
#include "clients/cpp/work.h"

namespace vrnic {

using GidBytes = std::array<uint8_t, 16>;

// A RoCEv2 entry: the port's link-local address, or on erdma its first IPv4 one. An InfiniBand port
// has only entry 0.
inline constexpr uint8_t kDefaultGidIndex = 1;

struct Route {
  GidBytes destination{};
  uint32_t port = 1;  // The local one, whose GID table has the source.
  uint8_t source_gid_index = kDefaultGidIndex;
  uint8_t hop_limit = 64;
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  uint32_t flow_label = 0;
  uint16_t lid = 0;  // On InfiniBand, where a destination of zeros means no GRH.
};

GidBytes BytesOf(const v1::Gid& gid);
v1::AddressVector ToAddressVector(const Route& route);

class AddressHandle : public Object {
 public:
  struct Description {
    Route route;
    std::array<uint8_t, 6> mac{};  // The destination's.
    uint16_t udp_source_port = 0;  // On RoCEv2.
  };

  // ETIMEDOUT if nothing on the device's fabric has the address.
  static absl::StatusOr<AddressHandle> Create(const ProtectionDomain& domain, const Route& route);

  absl::StatusOr<Description> Query() const;
  Destination To(uint32_t qp_number, uint32_t qkey) const;
  Destination ToDct(uint32_t dct_number, uint64_t dc_key) const;

 private:
  Route route_;
};

}  // namespace vrnic
