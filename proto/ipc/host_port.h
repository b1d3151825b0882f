#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace vrnic {

struct HostPort {
  // From HOST:PORT, with an IPv6 address in brackets.
  static absl::StatusOr<HostPort> Parse(const std::string& text);

  // Only here may calls go without TLS.
  bool IsLocalhost() const { return host == "localhost" || host == "127.0.0.1" || host == "[::1]"; }
  std::string ToString() const { return host + ":" + std::to_string(port); }
  bool operator==(const HostPort&) const = default;

  std::string host;
  uint16_t port = 0;
};

}  // namespace vrnic
