// The files of TLS. gRPC would take wrong ones too, and fail later without saying why.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace vrnic::v1 {

// Each returns the file's text.
absl::StatusOr<std::string> ReadCertificates(const std::string& path);
// It must be the key of the first of `certificates`.
absl::StatusOr<std::string> ReadKey(const std::string& path, const std::string& certificates);

}  // namespace vrnic::v1
