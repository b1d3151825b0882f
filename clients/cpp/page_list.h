// Scattered bytes as a list of pages. Internal to libvrnic.
#pragma once

#include <memory>
#include <vector>

#include "clients/cpp/memory.h"
#include "clients/cpp/shared_heap.h"

namespace vrnic::internal {

struct PageList {
  static absl::StatusOr<PageList> Of(SharedHeap& heap, Pieces pieces);

  std::vector<abi::NativePage> pages;
  std::vector<std::shared_ptr<const Block>> blocks;  // Those that the pages lie in.
  uint64_t address = 0;                              // Of the first byte.
  uint64_t length = 0;
};

// The low byte of a key is its owner's to choose.
constexpr uint32_t WithNextTag(uint32_t key) { return (key & ~0xffU) | ((key + 1) & 0xff); }

}  // namespace vrnic::internal
