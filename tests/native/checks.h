// Matchers, and ways to end a test whose set-up fails.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "absl/time/clock.h"
#include "clients/cpp/vrnic.h"

namespace vrnic {

inline void PrintTo(const Completion& completion, std::ostream* out) {
  *out << absl::StrFormat("{id %d, status %d, opcode %d, %s, length %d}", completion.id,
                          static_cast<int>(completion.status), static_cast<int>(completion.opcode),
                          completion.received ? "received" : "sent", completion.length);
}

namespace test {

// How long to wait for what must come, and for what must not.
inline constexpr absl::Duration kPatience = absl::Seconds(20);
inline constexpr absl::Duration kQuiet = absl::Milliseconds(50);

// GoogleTest reports the exception as the test's failure.
inline void Check(const absl::Status& status, int line = __builtin_LINE(),
                  const char* file = __builtin_FILE()) {
  if (status.ok()) return;
  throw std::runtime_error(
      absl::StrFormat("%s:%d: %s (errno %d)", file, line, status.message(), ErrnoOf(status)));
}

template <typename T>
T Check(absl::StatusOr<T> result, int line = __builtin_LINE(),
        const char* file = __builtin_FILE()) {
  Check(result.status(), line, file);
  return *std::move(result);
}

inline bool Eventually(const std::function<bool()>& condition) {
  const absl::Time deadline = absl::Now() + kPatience;
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(2));
  }
  return true;
}

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P(FailsWith, error, "fails with a sentence and errno " + testing::PrintToString(error)) {
  const absl::Status& status = StatusOf(arg);
  *result_listener << "errno " << ErrnoOf(status) << ": " << status.message();
  return ErrnoOf(status) == error && !status.message().empty();
}

MATCHER_P2(Ended, id, status, "") {
  return arg.id == static_cast<uint64_t>(id) && arg.status == status;
}

inline auto Succeeded(uint64_t id) { return Ended(id, Status::kSuccess); }

MATCHER_P2(IsEvent, type, element, "") {
  *result_listener << "type " << static_cast<int>(arg.type) << ", element " << arg.element;
  return arg.type == type && arg.element == static_cast<uint64_t>(element);
}

inline bool AllZero(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace test
}  // namespace vrnic
