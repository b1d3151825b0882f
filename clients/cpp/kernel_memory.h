// The kinds of memory region that Linux keeps for kernel callers.
#pragma once

#include <cstdint>
#include <optional>

#include "clients/cpp/memory.h"

namespace vrnic {

// A region that a work request registers, and that is valid until its key is invalidated.
class FastRegion : public Object {
 public:
  // It has no memory yet. `max_pages` counts pages of kPageBytes.
  static absl::StatusOr<FastRegion> Create(const ProtectionDomain& domain, uint32_t max_pages);

  // The work request that registers `pieces` under a fresh key, which is key() from here on. The
  // device reads the page list when the request runs, so the previous one must have completed.
  // `iova` is as in MemoryRegion::Create.
  absl::StatusOr<SendRequest> NextRegistration(Pieces pieces, Access access,
                                               std::optional<uint64_t> iova = std::nullopt);
  // The work request that invalidates key(), once the QP's earlier requests are done with it.
  SendRequest Invalidation() const {
    return {.opcode = Opcode::kLocalInvalidate, .key = key_, .fence = true};
  }

  // Both local and remote.
  uint32_t key() const { return key_; }

  Sge Slice(uint64_t offset, uint32_t length) const { return {iova_ + offset, length, key_}; }
  Sge All() const { return Slice(0, length_); }
  RemoteAddress At(uint64_t offset) const { return {iova_ + offset, key_}; }

 private:
  uint32_t max_pages_ = 0;
  uint32_t key_ = 0;
  uint64_t iova_ = 0;
  uint32_t length_ = 0;
};

// One local key for all of this process's memory. The daemon reaches it by the slower path.
class DmaRegion : public Object {
 public:
  // `access` is local write, or nothing.
  static absl::StatusOr<DmaRegion> Create(const ProtectionDomain& domain, Access access);

  Sge Slice(std::span<const std::byte> bytes) const {
    return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()), key_};
  }

 private:
  uint32_t key_ = 0;
};

}  // namespace vrnic
