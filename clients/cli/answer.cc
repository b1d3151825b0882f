#include "clients/cli/answer.h"

#include <cstdio>

#include "proto/ipc/status.h"

namespace vrnic::cli {

int Complain(const absl::Status& status) {
  absl::FPrintF(stderr, "vrnic: %s\n", status.message());
  switch (ErrnoOf(status)) {
    case ECONNREFUSED:
      return kExitNoDaemon;
    case ENOENT:
    case ENODEV:
      return kExitNotFound;
    case EACCES:
      return kExitNotPermitted;
    case EIO:
      return absl::IsUnavailable(status) ? kExitNoDaemon : kExitFailure;
    default:
      return kExitFailure;
  }
}

int Print(const absl::StatusOr<std::string>& text) {
  if (!text.ok()) return Complain(text.status());
  if (fputs(text->c_str(), stdout) >= 0 && fflush(stdout) == 0) return 0;
  return Complain(SystemError("cannot write the output"));
}

}  // namespace vrnic::cli
