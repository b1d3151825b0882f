// The two ways into one client's memory: the segments it shared, and its /proc/self/mem.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/memory/client_mappings.h"
#include "proto/ipc/mapping.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// An address in a client's own address space. It means nothing in the daemon's.
enum class ClientAddress : uint64_t {};

constexpr ClientAddress operator+(ClientAddress address, uint64_t bytes) {
  return ClientAddress{static_cast<uint64_t>(address) + bytes};
}

// Part of a segment, which stays mapped while this exists. The client can write it at any time.
struct SharedBytes {
  std::span<std::byte> bytes;
  std::shared_ptr<const ipc::Mapping> segment;
};

// Safe to use from any thread.
class ClientMemory {
 public:
  // These are the client's /proc/self/mem and /proc/self/maps, or invalid if it could not open
  // them.
  static absl::StatusOr<std::shared_ptr<ClientMemory>> Create(ipc::UniqueFd descriptor,
                                                              ipc::UniqueFd maps = {});

  ClientMemory(ipc::UniqueFd descriptor, ipc::UniqueFd maps)
      : descriptor_(std::move(descriptor)), mappings_(std::move(maps)) {}

  // Maps a sealed memfd and returns its id.
  absl::StatusOr<uint32_t> AddSegment(int memfd);
  // Unmaps a segment that nothing lies in, and frees its id.
  absl::Status RemoveSegment(uint32_t segment);
  absl::StatusOr<SharedBytes> Find(uint32_t segment, uint64_t offset, uint64_t length) const;

  bool has_descriptor() const { return descriptor_.valid(); }
  const ClientMappings& mappings() const { return mappings_; }

  // These go through the descriptor, and can block for as long as the client's pages do.
  bool Read(ClientAddress from, std::span<std::byte> into) const;
  bool Write(ClientAddress to, std::span<const std::byte> bytes) const;

  // Whether Read or Write has found the whole address space gone, as it is once the process has
  // begun to exit, and a little before its socket closes.
  bool vanished() const { return vanished_; }

  // How many threads are stuck in Read or Write.
  std::atomic<int>& stalled_copies() { return stalled_copies_; }

 private:
  absl::Status CheckSegment(uint32_t segment) const;
  bool CopiedAll(ssize_t copied, ssize_t wanted) const;

  ipc::UniqueFd descriptor_;
  ClientMappings mappings_;
  mutable std::atomic<bool> vanished_ = false;
  std::atomic<int> stalled_copies_ = 0;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const ipc::Mapping>> segments_;
  uint64_t shared_bytes_ = 0;
};

}  // namespace vrnic::daemon
