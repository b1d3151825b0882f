#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace vrnic {

// The whole of a file or pipe. EFBIG if it has more than `limit` bytes.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, size_t limit = 1 << 20);

}  // namespace vrnic
