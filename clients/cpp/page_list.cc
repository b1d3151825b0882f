#include "clients/cpp/page_list.h"

#include "proto/ipc/status.h"

namespace vrnic::internal {

absl::StatusOr<PageList> PageList::Of(SharedHeap& heap, Pieces pieces) {
  PageList list;
  for (const std::span<std::byte> piece : pieces) {
    if (piece.empty()) continue;
    const auto start = reinterpret_cast<uintptr_t>(piece.data());
    if (list.length == 0) {
      list.address = start;
    } else if (start % kPageBytes != 0 || (list.address + list.length) % kPageBytes != 0) {
      return Error(EINVAL, "the pieces of a page list must meet at the boundaries of pages");
    }
    list.length += piece.size();
    for (uint64_t page = start - start % kPageBytes; page < start + piece.size();
         page += kPageBytes) {
      abi::NativePage& entry = list.pages.emplace_back(abi::NativePage{.address = page});
      const std::shared_ptr<const Block> block = heap.Find(reinterpret_cast<std::byte*>(page));
      if (block == nullptr) continue;
      entry.segment = block->segment;
      entry.index =
          (block->offset + page - reinterpret_cast<uintptr_t>(block->bytes.data())) / kPageBytes;
      if (list.blocks.empty() || list.blocks.back() != block) list.blocks.push_back(block);
    }
  }
  if (list.length == 0) return Error(EINVAL, "a page list needs at least one byte");
  return list;
}

}  // namespace vrnic::internal
