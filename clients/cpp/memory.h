// Protection domains, memory regions and memory windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "clients/cpp/context.h"
#include "clients/cpp/object.h"
#include "clients/cpp/work.h"

namespace vrnic {

class ProtectionDomain : public Object {
 public:
  static absl::StatusOr<ProtectionDomain> Create(const Context& context);
};

class MemoryRegion : public Object {
 public:
  // What is absent stays as it is.
  struct Change {
    const ProtectionDomain* domain = nullptr;
    std::optional<std::span<std::byte>> bytes;
    std::optional<uint64_t> iova;  // Only together with `bytes`.
    std::optional<Access> access;
  };

  // Registers any memory of this process. Bytes of one of the client's Buffers take the fast path;
  // other memory must outlive the region. Work requests name the first byte `iova`, which by
  // default is its address, or 0 in a zero-based region.
  static absl::StatusOr<MemoryRegion> Create(const ProtectionDomain& domain,
                                             std::span<std::byte> bytes, Access access,
                                             std::optional<uint64_t> iova = std::nullopt);

  // The keys may change. EBUSY while a window is bound to the region.
  absl::Status Reregister(const Change& change);

  // Leaves the region empty. EBUSY while a window is bound to it; the destructor cannot report
  // that, and such a region then stays until its context closes.
  absl::Status Deregister();

  std::span<std::byte> bytes() const { return bytes_; }
  uint32_t local_key() const { return local_key_; }
  uint32_t remote_key() const { return remote_key_; }

  // These check no bounds: the device does, when the work request runs.
  Sge Slice(uint64_t offset, uint32_t length) const { return {iova_ + offset, length, local_key_}; }
  Sge All() const { return Slice(0, static_cast<uint32_t>(bytes_.size())); }
  RemoteAddress At(uint64_t offset) const { return {iova_ + offset, remote_key_}; }

 private:
  std::span<std::byte> bytes_;
  Access access_ = Access::kNone;
  uint64_t iova_ = 0;
  uint32_t local_key_ = 0;
  uint32_t remote_key_ = 0;
};

class MemoryWindow : public Object {
 public:
  enum class Type : uint32_t { kType1 = 1, kType2 = 2 };

  static absl::StatusOr<MemoryWindow> Create(const ProtectionDomain& domain, Type type);

  // The work request that binds the window to `range` under a fresh key, which is remote_key()
  // from here on. A type 2 window must be invalidated before it is bound again.
  SendRequest NextBind(const Sge& range, Access access);

  uint32_t remote_key() const { return remote_key_; }

 private:
  uint32_t remote_key_ = 0;
};

}  // namespace vrnic
