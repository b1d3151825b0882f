#include "clients/preload/pins.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "clients/preload/descriptors.h"
#include "clients/preload/line_reader.h"
#include "clients/preload/system.h"

namespace vrnic::preload {
namespace {

// How many descriptors are worth looking through.
constexpr size_t kDescriptorsForAnyMove = 1024;
constexpr size_t kDescriptorsPerPage = 16;

bool IsIoUring(int folder, const char* number) {
  const auto fd = static_cast<int>(strtol(number, nullptr, 10));
  if (*number == '.' || IsKept(fd)) return false;
  // An anonymous inode has no type, which is quicker to learn than its name.
  struct statx info;
  if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &info) == 0 &&
      (info.stx_mode & S_IFMT) != 0 && (!S_ISREG(info.stx_mode) || info.stx_size != 0)) {
    return false;
  }
  char name[32] = "";
  return readlinkat(folder, number, name, sizeof name - 1) > 0 &&
         strcmp(name, "anon_inode:[io_uring]") == 0;
}

bool MayHaveIoUring(size_t most_descriptors) {
  const ipc::UniqueFd folder(open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) char entries[2048];
  for (size_t seen = 0; seen <= most_descriptors;) {
    const ssize_t size = getdents64(folder.get(), entries, sizeof entries);
    if (size <= 0) return size < 0;
    for (ssize_t at = 0; at < size; ++seen) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      if (IsIoUring(folder.get(), entry->d_name)) return true;
      at += entry->d_reclen;
    }
  }
  return true;
}

}  // namespace

bool MayHavePinnedPages(size_t bytes) {
  // VmPin leaves out some of io_uring's pins, such as those of a privileged process.
  return ReadNumber("/proc/thread-self/status", "VmPin:") > 0 ||
         MayHaveIoUring(kDescriptorsForAnyMove + bytes / PageSize() * kDescriptorsPerPage);
}

}  // namespace vrnic::preload
