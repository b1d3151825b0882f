// How to reach a daemon's --listen address.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class Channel;
}

namespace vrnic::v1 {

// It uses TLS, unless the host is localhost and no file of TLS is given.
struct Remote {
  std::string address;  // As HOST:PORT.
  // These three are PEM files. With no `tls_ca`, the system's authorities vouch for the daemon.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string token;
};

// Every call on the channel carries the credentials.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const Remote& remote);

}  // namespace vrnic::v1
