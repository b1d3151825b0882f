#include "daemon/control/lent_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// Each holds a descriptor of the daemon's, which all clients share.
constexpr size_t kMostLentFiles = 256;

}  // namespace

absl::StatusOr<uint32_t> LentFiles::Add(ipc::UniqueFd descriptor) {
  // O_PATH needs no permission on a file, so it does not show that the client may use it.
  struct stat info;
  if (fstat(descriptor.get(), &info) != 0 || (fcntl(descriptor.get(), F_GETFL) & O_PATH) != 0) {
    return Error(EBADF, "the descriptor is not of an open file");
  }
  // The client's own open file is not kept, since its locks would then outlast its close.
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor.get());
  ipc::UniqueFd pin(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!pin.valid()) return SystemError("vrnicd cannot hold on to the file");

  Prune();
  const std::lock_guard lock(mutex_);
  if (entries_.size() == kMostLentFiles) {
    const auto unused =
        std::ranges::find_if(entries_, [](const auto& entry) { return !entry.second.taken; });
    if (unused == entries_.end()) {
      return Error(ENOMEM, "vrnicd holds at most %d files for a client", kMostLentFiles);
    }
    entries_.erase(unused);
  }
  entries_[++tickets_issued_] = {
      std::make_shared<LentFile>(LentFile{{info.st_dev, info.st_ino}, std::move(pin)})};
  return tickets_issued_;
}

absl::StatusOr<std::shared_ptr<const LentFile>> LentFiles::Take(uint32_t ticket) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(ticket);
  if (found == entries_.end() || std::exchange(found->second.taken, true)) {
    return Error(EBADF, "no file has been lent under ticket %d", ticket);
  }
  return found->second.file;
}

void LentFiles::Prune() {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) {
    return entry.second.taken && entry.second.file.use_count() == 1;
  });
}

}  // namespace vrnic::daemon
