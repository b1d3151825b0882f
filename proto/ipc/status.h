// A control error is an absl::Status with a sentence for the person and an errno for the program.
#pragma once

#include <cerrno>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

namespace vrnic {

absl::Status ErrnoError(int error, const std::string& sentence);

template <typename... Args>
absl::Status Error(int error, const absl::FormatSpec<Args...>& format, const Args&... args) {
  return ErrnoError(error, absl::StrFormat(format, args...));
}

// For a system call that has just failed: "`attempt`: No such file or directory".
absl::Status SystemError(const std::string& attempt);

// 0 for success, and EIO for a status that carries no errno.
int ErrnoOf(const absl::Status& status);

}  // namespace vrnic

#define VRNIC_RETURN_IF_ERROR(expression)                               \
  do {                                                                  \
    if (absl::Status vrnic_status = (expression); !vrnic_status.ok()) { \
      return vrnic_status;                                              \
    }                                                                   \
  } while (false)

#define VRNIC_JOIN_INNER(a, b) a##b
#define VRNIC_JOIN(a, b) VRNIC_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define VRNIC_ASSIGN_OR_RETURN(target, expression)                  \
  auto VRNIC_JOIN(vrnic_result_, __LINE__) = (expression);          \
  if (!VRNIC_JOIN(vrnic_result_, __LINE__).ok())                    \
    return std::move(VRNIC_JOIN(vrnic_result_, __LINE__)).status(); \
  target = *std::move(VRNIC_JOIN(vrnic_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
