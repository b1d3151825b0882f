// The sparse memfds that this process shares with the daemon, and the use of their pages.
#pragma once

#include <span>

#include "clients/preload/address_space.h"

namespace vrnic::preload {

struct SegmentPage {
  uintptr_t home;    // The address that the page was moved from.
  uintptr_t parked;  // Where the mapping that it replaced waits, or 0.
  uint32_t holders;
  bool reserved;  // A private mapping at `home` still has it behind, so only `home` may reuse it.
};

struct Segment {
  int fd = -1;
  uint64_t size = 0;
  SegmentPage* pages = nullptr;
  dev_t filesystem = 0;
  ino_t inode = 0;
  uint32_t id = 0;  // The daemon's name for it, which holds for `attachment`.
  uint64_t attachment = 0;
};

// Whole pages of one segment.
struct Run {
  Segment* segment = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;

  std::span<SegmentPage> pages() const {
    return {segment->pages + offset / PageSize(), size / PageSize()};
  }
  Run Part(uint64_t skipped, uint64_t part_size) const {
    return {segment, offset + skipped, part_size};
  }
};

// The run that `pages`, which are part of `vma`, are shared with. Its segment is null if none.
Run RunMappedAt(const Vma& vma, Span pages);

// Whether the run exists and can take the pages at `home`.
bool IsFreeFor(const Run& run, uintptr_t home);

// Finds room for `pages`, in a new segment if need be. Its segment is null if there is none.
Run FindFreeRun(Span pages);

// Makes sure that the daemon has the segment. Returns an errno, or 0.
int Publish(Segment& segment);

// Between a run and memory. Loading leaves out the holes, so `to` must be zero there.
bool StoreInRun(const Run& run, uintptr_t from);
bool LoadFromRun(const Run& run, uintptr_t to, bool skip_holes);
void EmptyRun(const Run& run);

// The first part of `run` that is not a hole. Its size is 0 if there is none.
Run FirstDataIn(const Run& run);

bool HasSegments();

// For the child of a fork, which has no use for its parent's.
void ForgetSegments();

}  // namespace vrnic::preload
