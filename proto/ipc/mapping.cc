#include "proto/ipc/mapping.h"

#include <sys/mman.h>

#include "proto/ipc/status.h"

namespace vrnic::ipc {

absl::StatusOr<Mapping> Mapping::Create(int fd, size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
  if (start == MAP_FAILED) return SystemError("cannot map shared memory");
  // A core dump would otherwise fill in every hole of a large sparse file.
  madvise(start, bytes, MADV_DONTDUMP);
  Mapping mapping;
  mapping.bytes_ = {static_cast<std::byte*>(start), bytes};
  return mapping;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace vrnic::ipc
