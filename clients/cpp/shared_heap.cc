#include "clients/cpp/shared_heap.h"

#include <algorithm>
#include <cstring>

#include "proto/ipc/attach_client.h"
#include "proto/ipc/status.h"

namespace vrnic::internal {
namespace {

// Segments are sparse, so their size costs only address space.
constexpr size_t kSegmentBytes = size_t{4} << 30;

bool Precedes(const Block& first, const Block& second) {
  return first.segment == second.segment && first.offset + first.bytes.size() == second.offset;
}

Block Joined(const Block& first, const Block& second) {
  return {
      {first.bytes.data(), first.bytes.size() + second.bytes.size()}, first.segment, first.offset};
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Block>> SharedHeap::Allocate(ipc::Attachment& attachment,
                                                                  size_t bytes) {
  if (bytes > abi::kMaxSharedBytes) {
    return Error(ENOMEM, "%d bytes are more than a client may share", bytes);
  }
  const size_t page = getpagesize();
  bytes = (std::max<size_t>(bytes, 1) + page - 1) / page * page;

  const std::lock_guard lock(mutex_);
  const auto fits = [bytes](const auto& entry) { return entry.second.bytes.size() >= bytes; };
  if (std::ranges::none_of(free_, fits)) VRNIC_RETURN_IF_ERROR(Grow(attachment, bytes));
  Block taken = free_.extract(std::ranges::find_if(free_, fits)).mapped();
  if (taken.bytes.size() > bytes) {
    const Block rest{taken.bytes.subspan(bytes), taken.segment, taken.offset + bytes};
    free_[rest.bytes.data()] = rest;
    taken.bytes = taken.bytes.first(bytes);
  }

  std::shared_ptr<const Block> block(std::make_unique<Block>(taken).release(),
                                     [heap = shared_from_this()](const Block* released) {
                                       heap->Free(*std::unique_ptr<const Block>(released));
                                     });
  live_[taken.bytes.data()] = block;
  return block;
}

std::shared_ptr<const Block> SharedHeap::Find(const std::byte* address) {
  std::shared_ptr<const Block> block;  // Outlives the lock, which its last owner takes to free it.
  const std::lock_guard lock(mutex_);
  const auto after = live_.upper_bound(address);
  if (after != live_.begin()) block = std::prev(after)->second.lock();
  return block && address < block->bytes.data() + block->bytes.size() ? block : nullptr;
}

absl::Status SharedHeap::Grow(ipc::Attachment& attachment, size_t bytes) {
  bytes = std::max(bytes, kSegmentBytes);
  const ipc::UniqueFd memory = ipc::CreateSealedMemory("libvrnic", bytes);
  if (!memory.valid()) return SystemError("cannot make shared memory");
  VRNIC_ASSIGN_OR_RETURN(ipc::Mapping mapping, ipc::Mapping::Create(memory.get(), bytes));
  VRNIC_ASSIGN_OR_RETURN(const uint32_t segment, attachment.ShareSegment(memory.get()));
  free_[mapping.bytes().data()] = {mapping.bytes(), segment, 0};
  segments_.push_back(std::move(mapping));
  return absl::OkStatus();
}

void SharedHeap::Free(Block block) {
  // Gives the pages back to the system, and leaves zeros for the next owner.
  if (madvise(block.bytes.data(), block.bytes.size(), MADV_REMOVE) != 0) {
    memset(block.bytes.data(), 0, block.bytes.size());
  }
  const std::lock_guard lock(mutex_);
  live_.erase(block.bytes.data());
  auto next = free_.lower_bound(block.bytes.data());
  if (next != free_.end() && Precedes(block, next->second)) {
    block = Joined(block, next->second);
    next = free_.erase(next);
  }
  if (next != free_.begin() && Precedes(std::prev(next)->second, block)) {
    block = Joined(std::prev(next)->second, block);
  }
  free_[block.bytes.data()] = block;
}

}  // namespace vrnic::internal
