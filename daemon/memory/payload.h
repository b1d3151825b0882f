// Message bytes that are referred to, not copied, and the buffers for when they must be.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "daemon/memory/region.h"

namespace vrnic::daemon {

// Contiguous bytes in the daemon's address space, good until the call that gave them returns.
// Whoever needs them longer makes a HeldPayload.
struct Payload {
  std::span<const std::byte> bytes;
  // At most one of these is set, to what keeps the bytes valid. With neither, they are fleeting.
  const Region* region = nullptr;
  const std::shared_ptr<const void>* owner = nullptr;
};

// Staging buffers, reused so that steady traffic allocates nothing. One thread at a time takes
// them, and any thread may let one go.
class BufferPool {
 public:
  static constexpr size_t kBufferBytes = size_t{64} << 10;
  using Buffer = std::array<std::byte, kBufferBytes>;

  std::shared_ptr<Buffer> Take();

 private:
  std::vector<std::shared_ptr<Buffer>> buffers_;
};

class HeldPayload {
 public:
  HeldPayload() = default;
  // A fleeting payload is copied, and must fit in a buffer.
  HeldPayload(const Payload& payload, BufferPool& pool);

  Payload get() const { return {.bytes = bytes_, .owner = &owner_}; }

 private:
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace vrnic::daemon
