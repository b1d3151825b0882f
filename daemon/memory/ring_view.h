// Checked views of a client's rings. The geometry is private to the daemon, so no counter that a
// client writes can lead outside them.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>

#include "daemon/memory/client_memory.h"

namespace vrnic::daemon {

// A power-of-two count of entries, named by free-running counters.
class RingView {
 public:
  static absl::StatusOr<RingView> Create(SharedBytes memory, uint32_t stride);

  uint32_t count() const { return mask_ + 1; }
  uint32_t stride() const { return stride_; }

  // Copies from the start of an entry onwards, wrapping round the ring. `into` is at most a ring.
  void Read(uint32_t counter, std::span<std::byte> into) const {
    const std::span<std::byte> tail = memory_.bytes.subspan(Offset(counter));
    if (into.size() <= tail.size()) [[likely]] {
      memcpy(into.data(), tail.data(), into.size());
      return;
    }
    memcpy(into.data(), tail.data(), tail.size());
    memcpy(into.data() + tail.size(), memory_.bytes.data(), into.size() - tail.size());
  }

  // Writes the end of an entry. Its last four bytes, which pass ownership, are stored last.
  template <typename Entry>
  void Publish(uint32_t counter, const Entry& entry) const {
    constexpr size_t kBody = sizeof entry - sizeof(uint32_t);
    std::byte* to = &memory_.bytes[Offset(counter) + stride_ - sizeof entry];
    uint32_t owner;
    memcpy(&owner, reinterpret_cast<const std::byte*>(&entry) + kBody, sizeof owner);
    memcpy(to, &entry, kBody);
    std::atomic_ref(*reinterpret_cast<uint32_t*>(to + kBody))
        .store(owner, std::memory_order_release);
  }

 private:
  size_t Offset(uint32_t counter) const { return size_t{counter & mask_} * stride_; }

  SharedBytes memory_;
  uint32_t stride_ = 0;
  uint32_t mask_ = 0;
};

// One 32-bit word of a doorbell record.
class RecordWord {
 public:
  static absl::StatusOr<RecordWord> Create(const SharedBytes& record, size_t index);

  uint32_t Load() const { return word().load(std::memory_order_acquire); }
  void Store(uint32_t value) const { word().store(value, std::memory_order_release); }
  uint32_t Exchange(uint32_t value) const { return word().exchange(value); }

 private:
  std::atomic_ref<uint32_t> word() const { return std::atomic_ref(*word_); }

  uint32_t* word_ = nullptr;
  std::shared_ptr<const ipc::Mapping> segment_;
};

}  // namespace vrnic::daemon
