// Memory that the daemon has mapped too, for rings and Buffers. Internal to libvrnic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/ipc/attachment.h"
#include "proto/ipc/mapping.h"

namespace vrnic::internal {

// Whole pages of one segment, which start as zeros.
struct Block {
  std::span<std::byte> bytes;
  uint32_t segment = 0;
  uint64_t offset = 0;
};

class SharedHeap : public std::enable_shared_from_this<SharedHeap> {
 public:
  // The block goes back to the heap with its last owner. Shares a new segment if need be.
  absl::StatusOr<std::shared_ptr<const Block>> Allocate(ipc::Attachment& attachment, size_t bytes);

  // The live block that holds `address`, or null.
  std::shared_ptr<const Block> Find(const std::byte* address);

 private:
  absl::Status Grow(ipc::Attachment& attachment, size_t bytes);
  void Free(Block block);

  std::mutex mutex_;
  std::vector<ipc::Mapping> segments_;
  std::map<const std::byte*, Block> free_;
  std::map<const std::byte*, std::weak_ptr<const Block>> live_;
};

}  // namespace vrnic::internal
