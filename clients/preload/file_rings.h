// Rings that a kernel driver would allocate. They lie in the device's own file, where the provider
// maps them, and which the daemon then has as one more segment.
#pragma once

#include <cstdint>

#include "clients/preload/system.h"

namespace vrnic::preload {

struct File;
struct FreeBlock;

class FileRings {
 public:
  // Finds at least `size` zeroed bytes, and gives their offsets. Returns an errno, or 0.
  int Allocate(const File& file, uint64_t size, Span& block);
  void Free(Span block);
  void Close(const File& file);

  uint32_t segment() const { return segment_; }

 private:
  int Open(const File& file);

  int fd_ = -1;
  uint32_t segment_ = 0;
  Span unused_;
  FreeBlock* free_by_order_[64] = {};
};

}  // namespace vrnic::preload
