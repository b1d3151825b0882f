#include "daemon/engine/doorbell.h"

#include <bit>

namespace vrnic::daemon {
namespace {

constexpr Duration kWatchQuietQueueFor = std::chrono::microseconds(100);

template <typename Visit>
void ForEachBit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<uint32_t>(std::countr_zero(bits)));
}

}  // namespace

bool Doorbell::Look(Instant now) {
  if (page_.root.load() != 0) CollectMarks(now);
  bool found = false;
  bool stale = false;
  for (Watch& watch : watches_) {
    if (WakeIfNew(watch.slot, now)) {
      watch.last_work = now;
      found = true;
    }
    stale = stale || watch.last_work < now - kWatchQuietQueueFor;
  }
  return (stale && Forget(now - kWatchQuietQueueFor, now)) || found;
}

bool Doorbell::Leave(abi::Attention attention, Instant now) {
  page_.attention.store(attention_ = attention);
  // A mark that comes after this look comes from a client that sees the new attention.
  const bool found = Look(now);
  return !Forget(kNever, now) && !found;
}

bool Doorbell::Sweep(uint32_t slot, Instant now) {
  // A marked queue is the client's to announce.
  if ((page_.leaves[slot / 64].load() >> slot % 64 & 1) != 0 || !WakeIfNew(slot, now)) return false;
  StartWatching(slot, now);
  return true;
}

void Doorbell::CollectMarks(Instant now) {
  const uint32_t limit = context_.slot_limit();
  ForEachBit(page_.root.exchange(0), [&](uint32_t branch) {
    if (branch * 64 * 64 >= limit) return;
    ForEachBit(page_.branches[branch].exchange(0), [&](uint32_t twig) {
      const uint32_t leaf = branch * 64 + twig;
      if (leaf * 64 >= limit) return;
      ForEachBit(page_.leaves[leaf].load(), [&](uint32_t bit) {
        if (leaf * 64 + bit < limit) StartWatching(leaf * 64 + bit, now);
      });
    });
  });
}

void Doorbell::StartWatching(uint32_t slot, Instant now) {
  if (slot >= watched_.size()) watched_.resize(slot + 1);
  if (watched_[slot]) return;
  watched_[slot] = true;
  watches_.push_back({slot, now});
}

bool Doorbell::WakeIfNew(uint32_t slot, Instant now) {
  Task* task = context_.TaskAt(slot);
  if (task == nullptr || !task->HasNewWork()) return false;
  task->Wake();
  last_work_ = now;
  return true;
}

bool Doorbell::Forget(Instant since, Instant now) {
  bool found = false;
  std::erase_if(watches_, [&](const Watch& watch) {
    if (watch.last_work >= since) return false;
    page_.leaves[watch.slot / 64].fetch_and(~(uint64_t{1} << watch.slot % 64));
    // The client may have posted while the mark still stood, and so not have marked again.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    found = WakeIfNew(watch.slot, now) || found;
    watched_[watch.slot] = false;
    return true;
  });
  return found;
}

}  // namespace vrnic::daemon
