#include "proto/ipc/status.h"

#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace vrnic {
namespace {

constexpr char kErrnoPayload[] = "vrnic/errno";

}  // namespace

absl::Status ErrnoError(int error, const std::string& sentence) {
  absl::Status status(absl::ErrnoToStatusCode(error == 0 ? EIO : error), sentence);
  status.SetPayload(kErrnoPayload, absl::Cord(std::to_string(error)));
  return status;
}

absl::Status SystemError(const std::string& attempt) {
  const int error = errno;
  return Error(error, "%s: %s", attempt, std::generic_category().message(error));
}

int ErrnoOf(const absl::Status& status) {
  if (status.ok()) return 0;
  const auto payload = status.GetPayload(kErrnoPayload);
  int error = 0;
  return payload && absl::SimpleAtoi(std::string(*payload), &error) && error > 0 ? error : EIO;
}

}  // namespace vrnic
