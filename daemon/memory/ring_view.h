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

  // The start of an entry, which must be as long.
  template <typename Entry>
  Entry Copy(uint32_t counter) const {
    Entry entry;
    memcpy(&entry, &memory_.bytes[Offset(counter)], sizeof entry);
    return entry;
  }

  // The word that passes an entry's ownership, `offset` bytes into it.
  uint32_t LoadWord(uint32_t counter, size_t offset) const {
    return Word(counter, offset).load(std::memory_order_acquire);
  }
  void StoreWord(uint32_t counter, size_t offset, uint32_t value) const {
    Word(counter, offset).store(value, std::memory_order_release);
  }

  // Writes the start of an entry that the client does not own yet, and which must be as long.
  void Prepare(uint32_t counter, std::span<const std::byte> bytes) const {
    memcpy(&memory_.bytes[Offset(counter)], bytes.data(), bytes.size());
  }

  // Writes the start of an entry, and the word at `kOwner` last.
  template <size_t kOwner, typename Entry>
  void PublishOwnedAt(uint32_t counter, const Entry& entry) const {
    constexpr size_t kRest = kOwner + sizeof(uint32_t);
    const auto* from = reinterpret_cast<const std::byte*>(&entry);
    std::byte* to = &memory_.bytes[Offset(counter)];
    uint32_t owner;
    memcpy(&owner, from + kOwner, sizeof owner);
    memcpy(to, from, kOwner);
    memcpy(to + kRest, from + kRest, sizeof entry - kRest);
    StoreWord(counter, kOwner, owner);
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
  std::atomic_ref<uint32_t> Word(uint32_t counter, size_t offset) const {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(&memory_.bytes[Offset(counter) + offset]));
  }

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
