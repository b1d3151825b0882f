#include "proto/ipc/host_port.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "proto/ipc/status.h"

namespace vrnic {

absl::StatusOr<HostPort> HostPort::Parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string host = absl::AsciiStrToLower(text.substr(0, colon));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  uint32_t port = 0;
  // gRPC would take "unix:..." and the like for addresses of other kinds.
  if (colon == text.npos || host.empty() || host == "unix" ||
      host.find_first_of(bracketed ? "/ " : ":/ ") != host.npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port > UINT16_MAX) {
    return Error(EINVAL, "'%s' is not HOST:PORT, such as 127.0.0.1:7443 or [::1]:7443", text);
  }
  return HostPort{host, static_cast<uint16_t>(port)};
}

}  // namespace vrnic
