// Who may make which call.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace grpc {
class AuthMetadataProcessor;
}

namespace vrnic::daemon {

// Each may do all that those before it may.
enum class Role : uint8_t {
  kNobody,
  kClient,  // Any user who can reach the runtime folder's sockets.
  kReadOnly,
  kAdmin,
};

// It has a token or a common name.
struct Credential {
  bool operator==(const Credential&) const = default;

  Role role = Role::kNobody;
  std::string token;
  std::string common_name;
};

// Refuses a call before any service sees it, unless the caller's role allows it. A caller has the
// highest role of its credentials, and at least `everyone`.
std::shared_ptr<grpc::AuthMetadataProcessor> MakeGate(Role everyone,
                                                      std::vector<Credential> credentials);

}  // namespace vrnic::daemon
