// The client's side of a doorbell page. Needs only libc, and is safe to use from many threads.
#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "proto/abi/doorbell.h"

namespace vrnic::ipc {

// Owns neither the page nor the descriptors.
struct DoorbellRinger {
  // Call after publishing sends on the QP, or arming the CQ, whose handle is `slot`.
  void Ring(uint32_t slot) const {
    Mark(slot);
    const abi::Attention attention = page->attention.load();
    if (attention == abi::Attention::kAsleep) Wake(attention);
  }

  // As Ring, for a caller that is about to sleep and so cannot wake a napping daemon later.
  void RingNow(uint32_t slot) const {
    Ring(slot);
    const abi::Attention attention = page->attention.load();
    if (attention == abi::Attention::kNapping) Wake(attention);
  }

  // Call after publishing receives on the QP whose handle is `slot`.
  void RingForReceive(uint32_t slot) const {
    if (page->ring_for_receives.load(std::memory_order_relaxed) != 0) Ring(slot);
  }

  // Call after a poll that found its CQ empty: the caller is waiting, so others may use its core.
  void Idle() const {
    const abi::Attention attention = page->attention.load(std::memory_order_relaxed);
    if (attention == abi::Attention::kNapping) {
      Wake(attention);
    } else if (attention != abi::Attention::kPolling) {
      sched_yield();
    }
  }

  abi::DoorbellPage* page = nullptr;
  int eventfds[1 + abi::kMaxPinnedWorkers] = {};  // In the order of OpenContext's tickets.

 private:
  void Mark(uint32_t slot) const {
    // Orders the ring's record before the loads below. The daemon does the reverse when it stops
    // watching, so one side always sees the other.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    std::atomic<uint64_t>& leaf = page->leaves[slot / 64];
    const uint64_t bit = uint64_t{1} << slot % 64;
    if ((leaf.load() & bit) != 0) return;
    leaf.fetch_or(bit);
    page->branches[slot / 64 / 64].fetch_or(uint64_t{1} << slot / 64 % 64);
    page->root.fetch_or(uint64_t{1} << slot / 64 / 64);
  }

  // Wakes the worker on this core, which needs no interrupt to another, and makes way for it.
  void Wake(abi::Attention seen) const {
    if (!page->attention.compare_exchange_strong(seen, abi::Attention::kWoken)) return;
    const auto cpu = static_cast<uint32_t>(sched_getcpu());
    uint32_t worker = 0;
    for (uint32_t i = 0; i < page->pinned_workers && i < abi::kMaxPinnedWorkers; ++i) {
      if (page->pinned_cpus[i] == cpu) worker = 1 + i;
    }
    // Posting to a card is no cancellation point, and libc's write is one.
    const uint64_t one = 1;
    syscall(SYS_write, eventfds[worker], &one, sizeof one);
    if (worker != 0 && page->attention.load() == abi::Attention::kWoken) sched_yield();
  }
};

}  // namespace vrnic::ipc
