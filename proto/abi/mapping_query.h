// PROCMAP_QUERY, an ioctl on /proc/PID/maps. It came with Linux 6.11, after Debian 12's headers.
// Unlike the text, it takes no longer in a process with many mappings.
#pragma once

#include <sys/ioctl.h>

#include <cstdint>

namespace vrnic::abi {

struct VmaQuery {
  enum : uint64_t { kReadable = 1, kWritable = 2, kExecutable = 4, kShared = 8, kOrNext = 0x10 };

  uint64_t size = sizeof(VmaQuery);
  uint64_t query_flags = kOrNext;
  uint64_t address = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t flags = 0;
  uint64_t page_size = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  uint32_t major = 0;
  uint32_t minor = 0;
  uint32_t name_size = 0;
  uint32_t build_id_size = 0;
  uint64_t name = 0;
  uint64_t build_id = 0;
};
inline constexpr unsigned long kQueryVma = _IOWR('f', 17, VmaQuery);

}  // namespace vrnic::abi
