#include "clients/preload/descriptor_memory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstring>

#include "proto/ipc/unique_fd.h"

namespace vrnic::preload {
namespace {

// A driver can map memory that only the CPU's own loads and stores reach.
bool IsOutOfDaemonsReach(uintptr_t address) {
  const ipc::UniqueFd memory(open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC));
  char byte;
  return memory.valid() && pread(memory.get(), &byte, 1, static_cast<off_t>(address)) != 1;
}

}  // namespace

int MapDescriptor(int fd, uint64_t offset, uint64_t length, bool writable, Span& bytes) {
  struct stat info;
  // UCX passes -1 to learn whether the verb exists, which needs no explanation.
  if (fstat(fd, &info) != 0) return fd < 0 ? EBADF : Refuse(EBADF, "descriptor %d is not open", fd);
  const uint64_t size = S_ISREG(info.st_mode) ? info.st_size : INT64_MAX;
  if (length == 0 || offset > size || length > size - offset) {
    return Refuse(EINVAL, "descriptor %d does not have %" PRIu64 " bytes at offset %" PRIu64, fd,
                  length, offset);
  }
  const Span in_file = PagesTouching({offset, offset + length});
  const uintptr_t start =
      MapPages(0, in_file.size(), writable ? kReadWrite : PROT_READ, MAP_SHARED, fd, in_file.begin);
  if (start == 0) {
    return Refuse(errno == EACCES || errno == ENOMEM ? errno : EINVAL,
                  "descriptor %d cannot be mapped for %s: %s", fd, writable ? "writing" : "reading",
                  strerrordesc_np(errno));
  }
  const Span pages{start, start + in_file.size()};
  if (IsOutOfDaemonsReach(start)) {
    UnmapPages(pages);
    return Refuse(EOPNOTSUPP, "descriptor %d has device memory, which vrnicd cannot reach", fd);
  }
  AdvisePages(pages, MADV_DONTFORK);
  bytes.begin = start + (offset - in_file.begin);
  bytes.end = bytes.begin + length;
  return 0;
}

}  // namespace vrnic::preload
