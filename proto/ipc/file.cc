#include "proto/ipc/file.h"

#include <fcntl.h>

#include "proto/ipc/status.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic {

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, size_t limit) {
  const ipc::UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) return SystemError("cannot read " + path);
  std::string text;
  while (text.size() <= limit) {
    char block[4096];
    const ssize_t got = read(file.get(), block, sizeof block);
    if (got == 0) return text;
    if (got < 0 && errno != EINTR) return SystemError("cannot read " + path);
    if (got > 0) text.append(block, got);
  }
  return Error(EFBIG, "%s is longer than %d bytes", path, limit);
}

}  // namespace vrnic
