#include "proto/ipc/quantity.h"

#include <charconv>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace vrnic {

std::optional<uint64_t> ParseQuantity(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view rest = lower;
  const int base = absl::ConsumePrefix(&rest, "0x") ? 16 : 10;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), number, base);
  if (error != std::errc()) return std::nullopt;
  rest = absl::StripLeadingAsciiWhitespace(rest.substr(end - rest.begin()));
  int shift = 0;
  if (!rest.empty()) {
    if (const size_t unit = absl::string_view("kmgt").find(rest.front()); unit != rest.npos) {
      shift = 10 * (unit + 1);
      rest.remove_prefix(1);
      absl::ConsumePrefix(&rest, "i");
    }
    absl::ConsumePrefix(&rest, "b");
  }
  if (!rest.empty() || number > UINT64_MAX >> shift) return std::nullopt;
  return number << shift;
}

}  // namespace vrnic
