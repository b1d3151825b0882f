#include "proto/ipc/token.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "proto/ipc/status.h"

namespace vrnic {

absl::StatusOr<std::string> ParseToken(absl::string_view text, const std::string& source) {
  constexpr size_t kLongest = 1024;
  text = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\ufeff"));
  if (text.empty() || text.size() > kLongest || !std::ranges::all_of(text, absl::ascii_isgraph)) {
    return Error(EINVAL, "%s must hold a token: one word of up to %d ASCII characters", source,
                 kLongest);
  }
  return std::string(text);
}

}  // namespace vrnic
