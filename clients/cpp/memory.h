// Protection domains, memory regions and memory windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/context.h"
#include "clients/cpp/object.h"
#include "clients/cpp/work.h"

namespace vrnic {

// Scattered bytes that are to be one region. Each piece but the first starts a page of kPageBytes,
// and each but the last ends one.
using Pieces = std::span<const std::span<std::byte>>;

class ProtectionDomain : public Object {
 public:
  static absl::StatusOr<ProtectionDomain> Create(const Context& context);

  // Faults in the pages of ranges of on-demand regions. EFAULT if one is not mapped for that.
  absl::Status Prefetch(const SgeList& ranges, bool write) const;

  uint32_t number() const { return number_; }

 private:
  uint32_t number_ = 0;
};

class MemoryRegion : public Object {
 public:
  // What is absent stays as it is.
  struct Change {
    const ProtectionDomain* domain = nullptr;
    std::optional<std::span<std::byte>> bytes;
    Pieces pieces;                 // In place of `bytes`.
    std::optional<uint64_t> iova;  // Only together with one of those.
    std::optional<Access> access;
  };

  // Registers any memory of this process. Bytes of one of the client's Buffers take the fast path;
  // other memory must outlive the region. Work requests name the first byte `iova`, which by
  // default is its address, or 0 in a zero-based region.
  static absl::StatusOr<MemoryRegion> Create(const ProtectionDomain& domain,
                                             std::span<std::byte> bytes, Access access,
                                             std::optional<uint64_t> iova = std::nullopt);

  // The same from a page list, on a card with FEATURE_STAG_RULES. bytes() is then empty.
  static absl::StatusOr<MemoryRegion> CreateFromPages(const ProtectionDomain& domain, Pieces pieces,
                                                      Access access,
                                                      std::optional<uint64_t> iova = std::nullopt);

  // An on-demand region of the whole address space, in which an offset is an address.
  static absl::StatusOr<MemoryRegion> CreateImplicit(const ProtectionDomain& domain, Access access);

  // The keys may change. EBUSY while a window is bound to the region.
  absl::Status Reregister(const Change& change);

  // Leaves the region empty. EBUSY while a window is bound to it; the destructor cannot report
  // that, and such a region then stays until its context closes.
  absl::Status Deregister();

  std::span<std::byte> bytes() const { return bytes_; }
  uint32_t local_key() const { return local_key_; }
  uint32_t remote_key() const { return remote_key_; }

  // These check no bounds: the device does, when the work request runs.
  Sge Slice(uint64_t offset, uint32_t length) const {
    return {base() + offset, length, local_key_};
  }
  Sge All() const { return Slice(0, static_cast<uint32_t>(length_)); }
  RemoteAddress At(uint64_t offset) const { return {base() + offset, remote_key_}; }

 private:
  struct Placement;

  static absl::StatusOr<MemoryRegion> Register(const ProtectionDomain& domain,
                                               const Placement& placement, Access access);
  void Note(const Placement& placement);
  uint64_t base() const { return Includes(access_, Access::kZeroBased) ? 0 : iova_; }

  std::span<std::byte> bytes_;
  uint64_t length_ = 0;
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
