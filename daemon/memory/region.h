// A registered range of a client's memory, and which path reaches each part of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "daemon/memory/client_memory.h"
#include "proto/abi/native_ring.h"

namespace vrnic::daemon {

// As far as an offset in /proc/PID/mem reaches.
inline constexpr uint64_t kAddressSpaceBytes = uint64_t{1} << 63;

// Bytes that one path reaches.
struct Piece {
  std::byte* mapped;  // Null if they must go through the client's descriptor.
  ClientAddress address;
  size_t length;
  bool on_demand = false;  // Nobody has checked that they are mapped, and how.
};

class Region : public std::enable_shared_from_this<Region> {
 public:
  // Shared bytes, and where the client has them mapped.
  struct Extent {
    ClientAddress address;
    SharedBytes shared;
  };

  // `extents` rise by address, and are clipped to the range.
  static absl::StatusOr<std::shared_ptr<Region>> Create(std::shared_ptr<ClientMemory> memory,
                                                        ClientAddress start, uint64_t length,
                                                        std::vector<Extent> extents);

  // Whatever the client has mapped in the range at the time of each access.
  static absl::StatusOr<std::shared_ptr<Region>> OnDemand(std::shared_ptr<ClientMemory> memory,
                                                          ClientAddress start, uint64_t length);

  // `length` bytes, from `skipped` bytes into the first page to somewhere in the last.
  static absl::StatusOr<std::shared_ptr<Region>> FromPages(std::shared_ptr<ClientMemory> memory,
                                                           std::span<const abi::NativePage> pages,
                                                           uint32_t skipped, uint64_t length);

  // Gives up the last registration's hold on `region`, and waits for bursts and copies that still
  // refer to it. Call it without holding a shard.
  static void Retire(std::shared_ptr<Region> region);

  // The longest piece at `offset`, of at most `length` bytes. The range must lie in the region.
  Piece PieceAt(uint64_t offset, size_t length) const {
    if (whole_ != nullptr) [[likely]]
      return {whole_ + offset, start_ + offset, length};
    return SearchPiece(offset, length);
  }

  ClientMemory& memory() const { return *memory_; }
  ClientAddress start() const { return start_; }
  uint64_t length() const { return length_; }
  uint64_t shared_bytes() const;
  bool on_demand() const { return on_demand_; }
  bool retired() const { return retired_.load(); }
  // Retire has stopped waiting, so the bytes are the program's again.
  bool abandoned() const { return abandoned_.load(); }

 private:
  struct Run {
    uint64_t offset;
    uint64_t length;
    ClientAddress address;
    SharedBytes shared;  // Empty for pages of a list that are not shared.
    uint64_t end() const { return offset + length; }
  };

  void Append(Run run);
  Piece SearchPiece(uint64_t offset, size_t length) const;

  std::shared_ptr<ClientMemory> memory_;
  ClientAddress start_{};
  uint64_t length_ = 0;
  std::vector<Run> runs_;
  std::byte* whole_ = nullptr;  // Set if one run covers the region.
  bool on_demand_ = false;
  std::atomic<bool> retired_ = false;
  std::atomic<bool> abandoned_ = false;
};

class Indirection;

// Checked bytes of a region or of an indirection; or, with neither, inline bytes that the daemon
// has copied.
struct Slice {
  const Region* region;
  uint64_t offset;
  uint32_t length;
  const std::byte* inline_bytes;
  const Indirection* indirection;
};

inline constexpr size_t kMaxSlices = 32;
using SliceList = absl::InlinedVector<Slice, kMaxSlices>;

}  // namespace vrnic::daemon
