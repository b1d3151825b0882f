// What a fuzzer is, and how its inputs are read and written.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace vrnic::daemon::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string name;
  // Gives the first refusal, which is no finding. But a seed must meet none: that shows that it
  // gets past the checks, and fails when a layout has changed under it.
  std::function<absl::Status(std::string_view input)> run;
  std::function<Seeds()> seeds;
  uint32_t brief_runs;  // How many inputs CI tries besides the seeds.
};

std::vector<Target> RingTargets();
std::vector<Target> WireTargets();
std::vector<Target> CmTargets();
std::vector<Target> ProgramTargets();
std::vector<Target> TextTargets();

// A finding that no sanitizer would see.
void Require(bool holds, const char* promise);
// A folder of this process's own, which goes when it exits.
const std::string& ScratchFolder();

// Takes values from the front of some bytes. Past their end it finds zeros.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T Take() {
    T value{};
    rest_.remove_prefix(rest_.copy(reinterpret_cast<char*>(&value), sizeof value));
    return value;
  }
  std::string_view rest() const { return rest_; }
  // On the heap and of just their size, so that a read beyond them is caught.
  std::vector<std::byte> CopyRest() const {
    const auto bytes = std::as_bytes(std::span(rest_));
    return {bytes.begin(), bytes.end()};
  }

 private:
  std::string_view rest_;
};

// Most inputs are a story in steps. A mark parts them, since a length would not survive mutation.
inline constexpr std::string_view kStepMark = "<~>";
std::vector<Reader> StepsOf(std::string_view input);

// The rest is for making seeds.

template <typename T>
std::string Raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
inline std::string Little(uint64_t value, size_t bytes) { return Raw(value).substr(0, bytes); }
inline std::string Big(uint64_t value, size_t bytes) {
  const std::string little = Little(value, bytes);
  return {little.rbegin(), little.rend()};
}
inline std::string Padded(std::string bytes, size_t unit) {
  bytes.resize((bytes.size() + unit - 1) / unit * unit);
  return bytes;
}
template <typename Kind>
std::string Step(Kind kind, const std::string& body = "") {
  return std::string(kStepMark) + static_cast<char>(kind) + body;
}

}  // namespace vrnic::daemon::fuzz
