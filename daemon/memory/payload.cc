#include "daemon/memory/payload.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace vrnic::daemon {

std::shared_ptr<BufferPool::Buffer> BufferPool::Take() {
  constexpr size_t kMostKept = 64;
  for (const std::shared_ptr<Buffer>& buffer : buffers_) {
    // The copy's atomic increment orders this thread after whichever let the buffer go.
    if (buffer.use_count() == 1) return buffer;
  }
  std::shared_ptr<Buffer> buffer = std::make_shared_for_overwrite<Buffer>();
  if (buffers_.size() < kMostKept) buffers_.push_back(buffer);
  return buffer;
}

HeldPayload::HeldPayload(const Payload& payload, BufferPool& pool) {
  if (payload.bytes.empty()) return;
  bytes_ = payload.bytes;
  if (payload.region != nullptr) {
    owner_ = payload.region->shared_from_this();
  } else if (payload.owner != nullptr) {
    owner_ = *payload.owner;
  } else {
    if (bytes_.size() > BufferPool::kBufferBytes) std::abort();
    std::shared_ptr<BufferPool::Buffer> copy = pool.Take();
    memcpy(copy->data(), bytes_.data(), bytes_.size());
    bytes_ = std::span(*copy).first(payload.bytes.size());
    owner_ = std::move(copy);
  }
}

}  // namespace vrnic::daemon
