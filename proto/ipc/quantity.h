#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace vrnic {

// A whole number as people write it: 4096, 0x1000, or 4K with K, M, G or T in either case. The
// units are powers of 1024, and may go on with "i", "B" or both.
std::optional<uint64_t> ParseQuantity(absl::string_view text);

}  // namespace vrnic
