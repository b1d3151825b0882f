// The doorbell page of a context: how a client says which queues have work, and how the daemon
// says whether it needs waking. docs/architecture.md describes the protocol.
#pragma once

#include <atomic>
#include <cstdint>

namespace vrnic::abi {

// The handles of QPs and CQs are below this, and each is its queue's slot in the page.
inline constexpr uint32_t kDoorbellSlots = 64 * 64 * 64;

// A context has one eventfd for each of the daemon's workers: the roaming one first, then at most
// this many that are pinned to a CPU.
inline constexpr uint32_t kMaxPinnedWorkers = 4;

// How closely the daemon is watching a page.
enum class Attention : uint32_t {
  kAsleep,   // It must be woken.
  kWoken,    // A client thread has written an eventfd, and the worker has yet to run.
  kNapping,  // It will look soon, but wants waking once the client has nothing else to do.
  kPolling,  // It is looking.
};

// The bits of the word that stands in for a CQ's arm where its provider keeps none in memory.
enum ArmRecord : uint32_t { kArmedForSolicited = 1 << 0, kArmedForAny = 1 << 1 };

struct DoorbellPage {
  // Written by the daemon; a client only turns kAsleep and kNapping into kWoken.
  alignas(64) std::atomic<Attention> attention;
  // Not 0 while posting a receive needs the doorbell too, as it does on a QP that is flushing.
  std::atomic<uint32_t> ring_for_receives;
  uint32_t pinned_workers;
  uint32_t pinned_cpus[kMaxPinnedWorkers];

  // A three-level bitmap of marked slots. The daemon leaves a leaf bit set for as long as it
  // watches that queue's ring itself, so a busy client writes nothing here.
  alignas(64) std::atomic<uint64_t> root;
  std::atomic<uint64_t> branches[64];
  alignas(64) std::atomic<uint64_t> leaves[64 * 64];
};

}  // namespace vrnic::abi
