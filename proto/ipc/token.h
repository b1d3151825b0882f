// The secret that a remote caller may show in place of a certificate.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace vrnic {

inline constexpr char kAuthorizationMetadata[] = "authorization";
inline constexpr char kBearerPrefix[] = "Bearer ";

// The token in `text`, without the byte-order mark and the line end that an editor adds. `source`
// is only for the error.
absl::StatusOr<std::string> ParseToken(absl::string_view text, const std::string& source);

}  // namespace vrnic
