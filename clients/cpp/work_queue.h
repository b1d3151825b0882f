// The producer's end of a native send queue, receive queue or SRQ. Internal to libvrnic.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "clients/cpp/session.h"
#include "clients/cpp/work.h"

namespace vrnic::internal {

// The entries of a ring, and after them its record.
struct RingMemory {
  static absl::StatusOr<RingMemory> Allocate(Session& session, uint32_t least_entries,
                                             uint32_t stride, uint32_t record_bytes);

  v1::Ring Describe() const;
  std::byte* entry(uint32_t counter) const {
    return block->bytes.data() + size_t{counter & (entries - 1)} * stride;
  }
  template <typename Record>
  Record& record() const {
    return *reinterpret_cast<Record*>(block->bytes.data() + record_offset());
  }
  size_t record_offset() const { return size_t{entries} * stride; }

  std::shared_ptr<const Block> block;
  uint32_t entries = 0;
  uint32_t stride = 0;
  uint32_t record_bytes = 0;
};

class WorkQueue {
 public:
  struct Capacity {
    uint32_t requests = 0;
    uint32_t sges = 0;
    uint32_t inline_bytes = 0;
    uint32_t bytes_after_sges = 0;
  };

  // `header_bytes` is the size of a NativeSend or a NativeReceive.
  static absl::StatusOr<std::shared_ptr<WorkQueue>> Create(OpenDevice& context,
                                                           const Capacity& capacity,
                                                           size_t header_bytes);

  // Publishes all the requests or none. The caller then rings the doorbell.
  absl::Status Post(std::span<const SendRequest> requests);
  absl::Status Post(std::span<const ReceiveRequest> requests);

  // For completions, which free entries. A send's frees those before it too.
  void RetireThrough(uint32_t position) { retired_.store(position + 1, std::memory_order_release); }
  void RetireOne() { retired_.fetch_add(1, std::memory_order_release); }

  // Empties the queue of a QP that is in Reset.
  void Clear();

  const RingMemory& ring() const { return ring_; }

 private:
  template <typename Request>
  absl::Status PostAll(std::span<const Request> requests);

  Capacity capacity_;
  RingMemory ring_;
  std::mutex mutex_;
  uint32_t posted_ = 0;
  std::atomic<uint32_t> retired_ = 0;
};

}  // namespace vrnic::internal
