#include "daemon/memory/region.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// A card pins its pages at registration. Faulting the first ones in here keeps that cost off the
// datapath, without allocating all of a huge region that may never be used.
void Prefault(std::span<std::byte> bytes) {
  constexpr size_t kMostPrefaulted = size_t{16} << 20;
  static const auto kPage = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % kPage;
  madvise(bytes.data() - lead, lead + std::min(bytes.size(), kMostPrefaulted), MADV_POPULATE_WRITE);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Region>> Region::Create(std::shared_ptr<ClientMemory> memory,
                                                       ClientAddress start, uint64_t length,
                                                       std::vector<Extent> extents) {
  const auto first = static_cast<uint64_t>(start);
  if (length == 0 || first + length < first) {
    return Error(EINVAL, "cannot register %d bytes at %#x", length, first);
  }
  auto region = std::make_shared<Region>();
  uint64_t covered_to = 0;
  for (Extent& extent : extents) {
    const auto from = static_cast<uint64_t>(extent.address);
    const uint64_t to = from + extent.shared.bytes.size();
    // An atomic's word must be aligned in the daemon whenever it is in the client.
    const bool aligned_alike =
        (from - reinterpret_cast<uintptr_t>(extent.shared.bytes.data())) % sizeof(uint64_t) == 0;
    if (from < covered_to || to < from || !aligned_alike) {
      return Error(EINVAL, "the shared extent at %#x is out of order or misaligned", from);
    }
    covered_to = to;
    const uint64_t clipped_from = std::max(from, first);
    const uint64_t clipped_to = std::min(to, first + length);
    if (clipped_from >= clipped_to) continue;
    extent.shared.bytes =
        extent.shared.bytes.subspan(clipped_from - from, clipped_to - clipped_from);
    region->runs_.push_back({clipped_from - first, clipped_to - clipped_from,
                             ClientAddress{clipped_from}, std::move(extent.shared)});
  }
  if (region->shared_bytes() < length && !memory->has_descriptor()) {
    return Error(EFAULT,
                 "the memory at %#x is not shared, and this process could not open /proc/self/mem",
                 first);
  }
  if (!region->runs_.empty()) {
    const std::span<std::byte> bytes = region->runs_.front().shared.bytes;
    Prefault(bytes);
    if (bytes.size() == length) region->whole_ = bytes.data();
  }
  region->memory_ = std::move(memory);
  region->start_ = start;
  region->length_ = length;
  return region;
}

absl::StatusOr<std::shared_ptr<Region>> Region::OnDemand(std::shared_ptr<ClientMemory> memory,
                                                         ClientAddress start, uint64_t length) {
  if (!memory->mappings().known()) {
    return Error(EFAULT,
                 "on-demand paging needs /proc/self/maps, which this process could not open");
  }
  VRNIC_ASSIGN_OR_RETURN(auto region, Create(std::move(memory), start, length, {}));
  region->on_demand_ = true;
  return region;
}

void Region::Retire(std::shared_ptr<Region> region) {
  using Clock = std::chrono::steady_clock;
  region->retired_ = true;
  const std::shared_ptr<ClientMemory> memory = region->memory_;
  const std::weak_ptr<Region> watch = region;
  region.reset();
  // A peer whose memory stalls can hold one of our bursts for ever, and must not hold us with it.
  // A stalled copy of this client's own is worth a longer wait: it may yet write to the region.
  const Clock::time_point began = Clock::now();
  while (!watch.expired()) {
    const std::chrono::seconds patience(memory->stalled_copies() > 0 ? 20 : 1);
    if (Clock::now() - began > patience) {
      if (const std::shared_ptr<Region> held = watch.lock()) held->abandoned_ = true;
      return;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

uint64_t Region::shared_bytes() const {
  uint64_t total = 0;
  for (const Run& run : runs_) total += run.shared.bytes.size();
  return total;
}

Piece Region::SearchPiece(uint64_t offset, size_t length) const {
  const auto run = std::partition_point(runs_.begin(), runs_.end(),
                                        [&](const Run& each) { return each.end() <= offset; });
  if (run == runs_.end()) return {nullptr, start_ + offset, length, on_demand_};
  if (offset < run->offset) {
    return {nullptr, start_ + offset, std::min(length, run->offset - offset)};
  }
  const uint64_t into = offset - run->offset;
  return {run->shared.bytes.empty() ? nullptr : &run->shared.bytes[into], run->address + into,
          std::min(length, run->end() - offset)};
}

}  // namespace vrnic::daemon
