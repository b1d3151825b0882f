#include "clients/preload/holdings.h"

#include <cinttypes>
#include <optional>
#include <utility>

#include "clients/preload/descriptor_memory.h"
#include "clients/preload/files.h"
#include "clients/preload/move_policy.h"
#include "clients/preload/page_mover.h"
#include "clients/preload/pins.h"

namespace vrnic::preload {

struct HeldRun {
  Run run;
  uintptr_t address = 0;
  HeldRun* next = nullptr;
};

struct Holding {
  const File* file = nullptr;
  abi::ObjectId object;
  uint32_t role = 0;
  bool ring = false;
  bool writable = false;
  bool on_demand = false;
  bool mapped_here = false;  // From a descriptor.
  bool only_access = false;  // It is pending, and changes nothing but `writable` of the one before.
  Span bytes;
  // Where the library found `bytes`, if they are not the program's.
  FileRings* file_rings = nullptr;
  uint32_t* word = nullptr;
  HeldRun* first_run = nullptr;  // By rising address.
  HeldRun* last_run = nullptr;

  Holding* next_in_bucket = nullptr;
  Holding* older = nullptr;
  Holding* newer = nullptr;
};

namespace {

constexpr size_t kHoldingBuckets = 1 << 14;

// A run costs up to four mappings, and a process may have about 65,000.
constexpr size_t kMaxRegionRuns = 4096;

// Pages exist twice while they move, so a large region goes in steps.
constexpr size_t kLargestMove = size_t{32} << 20;

struct Bucket {
  Holding* first;
};

struct Holdings {
  Pool<Holding> pool;
  Pool<HeldRun> run_pool;
  Pool<uint32_t> word_pool;
  Bucket* buckets = nullptr;
  Holding* newest = nullptr;     // Of those that an object has.
  Holding* lingering = nullptr;  // Those that only a pin or paging may need, linked by `older`.
  size_t on_demand = 0;          // How many of the objects' are.
  size_t region_runs = 0;
};
constinit Holdings holdings;

// The link that points to an object's holding, or to null.
Holding*& LinkTo(const File& file, abi::ObjectId object, uint32_t role) {
  Holding** link =
      &holdings.buckets[(object.handle * 13 + object.kind * 3 + role) % kHoldingBuckets].first;
  for (; *link != nullptr; link = &(*link)->next_in_bucket) {
    if ((*link)->file == &file && (*link)->object == object && (*link)->role == role) break;
  }
  return *link;
}

bool Hold(Holding& holding, const Run& run, uintptr_t address) {
  HeldRun* last = holding.last_run;
  if (last != nullptr && last->address + last->run.size == address &&
      last->run.segment == run.segment && last->run.offset + last->run.size == run.offset) {
    last->run.size += run.size;
  } else {
    HeldRun* held = holdings.run_pool.New();
    if (held == nullptr) return false;
    *held = {run, address};
    (last != nullptr ? last->next : holding.first_run) = held;
    holding.last_run = held;
    if (!holding.ring) ++holdings.region_runs;
  }
  for (SegmentPage& page : run.pages()) ++page.holders;
  return true;
}

bool Follows(const SegmentPage& page, const SegmentPage& before) {
  return page.home == before.home + PageSize() &&
         page.parked == (before.parked != 0 ? before.parked + PageSize() : 0);
}

void LetGo(const Run& run, Use use) {
  const std::span<SegmentPage> pages = run.pages();
  for (SegmentPage& page : pages) --page.holders;
  for (size_t first = 0, end = 1; first < pages.size(); first = end++) {
    if (pages[first].holders != 0) continue;
    while (end < pages.size() && (end - first) * PageSize() < kLargestMove &&
           pages[end].holders == 0 && Follows(pages[end], pages[end - 1])) {
      ++end;
    }
    MoveOut(run.Part(first * PageSize(), (end - first) * PageSize()), use);
  }
}

void Free(Holding* holding) {
  while (HeldRun* held = holding->first_run) {
    holding->first_run = held->next;
    if (!holding->ring) --holdings.region_runs;
    LetGo(held->run, holding->ring ? Use::kRing : Use::kRegion);
    holdings.run_pool.Delete(held);
  }
  if (holding->file_rings != nullptr) holding->file_rings->Free(holding->bytes);
  if (holding->mapped_here) UnmapPages(PagesTouching(holding->bytes));
  if (holding->word != nullptr) holdings.word_pool.Delete(holding->word);
  holdings.pool.Delete(holding);
}

bool IsLastHolder(const Holding& holding) {
  const auto held_once = [](const SegmentPage& page) { return page.holders == 1; };
  for (const HeldRun* held = holding.first_run; held != nullptr; held = held->next) {
    if (std::ranges::any_of(held->run.pages(), held_once)) return true;
  }
  return false;
}

// The daemon may be copying to such pages right now, and a move would lose what it writes.
bool IsAlsoOnDemand(const Holding& holding) {
  if (holdings.on_demand == 0) return false;
  for (const Holding* other = holdings.newest; other != nullptr; other = other->older) {
    if (other->on_demand && other->bytes.Overlaps(holding.bytes)) return true;
  }
  return false;
}

void FreeLingering(size_t bytes) {
  if (holdings.lingering == nullptr || MayHavePinnedPages(bytes)) return;
  for (Holding** link = &holdings.lingering; *link != nullptr;) {
    if (IsAlsoOnDemand(**link)) {
      link = &(*link)->older;
    } else {
      Free(std::exchange(*link, (*link)->older));
    }
  }
}

// Pages may have been pinned since they were moved. Then they wait for a later region to go.
void Discard(Holding* holding) {
  const size_t bytes = holding->bytes.size();
  const bool on_demand = holding->on_demand;
  if (!holding->ring && IsLastHolder(*holding)) {
    holding->older = std::exchange(holdings.lingering, holding);
    return FreeLingering(bytes);
  }
  Free(holding);
  if (on_demand) FreeLingering(bytes);
}

void Release(const File& file, abi::ObjectId object, uint32_t role) {
  Holding*& link = LinkTo(file, object, role);
  Holding* holding = link;
  if (holding == nullptr) return;
  link = holding->next_in_bucket;
  if (holding->older != nullptr) holding->older->newer = holding->newer;
  (holding->newer != nullptr ? holding->newer->older : holdings.newest) = holding->older;
  if (holding->on_demand) --holdings.on_demand;
  Discard(holding);
}

// What the kernel finds when it pins the pages.
int CheckRange(Span bytes, bool writable) {
  const Span pages = PagesTouching(bytes);
  if (bytes.empty() || pages.empty()) return Refuse(EINVAL, "the range is empty or wraps around");
  if (!CanReadMappings()) return Refuse(ENOMEM, "cannot read /proc/thread-self/maps");
  VmaReader reader(pages.begin);
  Vma vma;
  for (uintptr_t at = pages.begin; at < pages.end; at = vma.pages.end) {
    if (!reader.Next(vma) || !vma.pages.Contains(at)) {
      return Refuse(EFAULT, "nothing is mapped at %#" PRIxPTR, at);
    }
    if ((vma.protection & (writable ? PROT_WRITE : PROT_READ)) == 0) {
      return Refuse(EFAULT, "the page at %#" PRIxPTR " is not %s", at,
                    writable ? "writable" : "readable");
    }
    const uintptr_t end = vma.pages.Within(pages).end;
    if (vma.inode != 0 && !AdvisePages({end - PageSize(), end}, MADV_POPULATE_READ) &&
        errno == EFAULT) {
      return Refuse(EFAULT, "the page below %#" PRIxPTR " is past the end of its file", end);
    }
  }
  return 0;
}

// The first run of `pages` that no MR touches. The daemon may be copying to any other right now.
Span FirstUnregisteredRun(Span pages) {
  for (bool skipped = true; skipped && !pages.empty();) {
    skipped = false;
    uintptr_t end = pages.end;
    for (const Holding* other = holdings.newest; other != nullptr; other = other->older) {
      const Span touched = PagesTouching(other->bytes);
      if (other->ring || !touched.Overlaps(pages)) continue;
      if (touched.begin <= pages.begin) {
        pages.begin = std::min(touched.end, pages.end);
        skipped = true;
      } else {
        end = std::min(end, touched.begin);
      }
    }
    if (!skipped) pages.end = end;
  }
  return pages;
}

// Moves what it safely can. The daemon reaches the rest through /proc/self/mem.
// `pinned` remembers MayHavePinnedPages from one of a region's mappings to the next.
bool MoveRegionPages(Holding& holding, const Vma& vma, Span pages, std::optional<bool>& pinned) {
  Span rest = pages.Within(PagesInside(holding.bytes));
  if (rest.empty() || holdings.region_runs >= kMaxRegionRuns) return true;
  const MovePolicy policy = CurrentMovePolicy();
  if (policy == MovePolicy::kNever || !IsOrdinaryMemory(vma, rest)) return true;
  const auto unguarded = policy == MovePolicy::kAlways ? Unguarded::kProceed : Unguarded::kRefuse;
  for (Span part; !(part = FirstUnregisteredRun(rest)).empty(); rest.begin = part.end) {
    if (!pinned.has_value()) pinned = MayHavePinnedPages(holding.bytes.size());
    if (*pinned || !HasMappingsToSpare(/*recount=*/false)) return true;
    const Run run = FindFreeRun(part);
    if (run.segment == nullptr) return true;
    // A mapping that has never had a page forgets its place when parked, and would not merge again.
    AdvisePages({part.begin, part.begin + PageSize()}, MADV_POPULATE_WRITE);
    for (size_t done = 0; done < run.size; done += kLargestMove) {
      const Run step = run.Part(done, std::min(kLargestMove, run.size - done));
      const uintptr_t address = part.begin + done;
      if (!MoveIn(vma, {address, address + step.size}, step, Use::kRegion, unguarded)) return true;
      if (!Hold(holding, step, address)) return false;
    }
    // This may be a whole allocation, which mremap would grow over other pages of the segment.
    // Advice that differs splits it in two mappings, which mremap refuses, and realloc then copies.
    if (part == holding.bytes) AdvisePages({part.begin, part.begin + PageSize()}, MADV_RANDOM);
  }
  return true;
}

// A ring must be one run, so a page of it that is in a segment already decides where the others go.
Run PlaceRing(Span pages) {
  Vma vma;
  for (VmaReader reader(pages.begin); reader.Next(vma) && vma.pages.Overlaps(pages);) {
    const Span part = vma.pages.Within(pages);
    const Run run = RunMappedAt(vma, part);
    if (run.segment != nullptr) {
      return {run.segment, run.offset - (part.begin - pages.begin), pages.size()};
    }
  }
  return FindFreeRun(pages);
}

int HoldPages(Holding& holding) {
  const Span pages = PagesTouching(holding.bytes);
  const Run ring = holding.ring ? PlaceRing(pages) : Run{};
  if (holding.ring && ring.segment == nullptr) return Refuse(ENOMEM, "no room to share a ring");
  std::optional<bool> pinned;
  for (Span rest = pages; !rest.empty();) {
    Vma vma;
    if (!FindVma(rest.begin, vma)) return EFAULT;
    const Span part = vma.pages.Within(rest);
    rest.begin = part.end;
    Run run = RunMappedAt(vma, part);
    if (run.segment == nullptr && !holding.ring) {
      if (!MoveRegionPages(holding, vma, part, pinned)) return ENOMEM;
      continue;
    }
    if (run.segment == nullptr) {
      if (!HasMappingsToSpare(/*recount=*/true)) {
        return Refuse(ENOMEM,
                      "each ring takes mappings, and this process has few left; "
                      "raise vm.max_map_count");
      }
      run = ring.Part(part.begin - pages.begin, part.size());
      if (IsInUseByThisThread(part) || !IsFreeFor(run, part.begin) ||
          !MoveIn(vma, part, run, Use::kRing, Unguarded::kProceed)) {
        return Refuse(ENOMEM, "cannot share the ring at %#" PRIxPTR "; give it pages of its own",
                      holding.bytes.begin);
      }
    }
    if (!Hold(holding, run, part.begin)) return ENOMEM;
  }
  return 0;
}

int PlaceInFile(File& file, Holding& holding, uint64_t size, abi::AgentCall& call) {
  holding.ring = true;
  if (const int error = file.rings.Allocate(file, size, holding.bytes)) return error;
  holding.file_rings = &file.rings;
  const Span block = holding.bytes;
  call.extents.Add({block.begin, block.size(), block.begin, file.rings.segment(), holding.role});
  return 0;
}

int PlaceInLibrary(Holding& holding, abi::AgentCall& call) {
  holding.word = holdings.word_pool.New();
  if (holding.word == nullptr) return ENOMEM;
  const auto address = reinterpret_cast<uintptr_t>(holding.word);
  holding.bytes = {address, address + sizeof *holding.word};
  if (const int error = HoldPages(holding)) return error;
  const Run& run = holding.first_run->run;
  if (const int error = Publish(*run.segment)) return error;
  call.extents.Add({address, holding.bytes.size(), run.offset + address % PageSize(),
                    run.segment->id, holding.role});
  return 0;
}

int PlaceInDescriptor(int fd, const abi::MemoryNeed& need, Holding& holding, abi::AgentCall& call) {
  const int error = MapDescriptor(fd, need.address, need.length, holding.writable, holding.bytes);
  if (error != 0) return error;
  holding.mapped_here = true;
  call.extents.Add({.address = holding.bytes.begin, .length = need.length, .role = need.role});
  return 0;
}

}  // namespace

PendingMemory::~PendingMemory() {
  for (Holding* holding : holdings_) {
    if (holding != nullptr) Discard(holding);
  }
}

int PendingMemory::Acquire(const abi::AgentAnswer& answer, const abi::MemoryNeed& need,
                           abi::AgentCall& call) {
  using Need = abi::MemoryNeed;
  const abi::ObjectId object = answer.object;
  if (need.role >= Need::kRoles || holdings_[need.role] != nullptr) return EINVAL;
  if (holdings.buckets == nullptr) holdings.buckets = MapArray<Bucket>(kHoldingBuckets);
  Holding* holding = holdings.buckets != nullptr ? holdings.pool.New() : nullptr;
  if (holding == nullptr) return ENOMEM;
  holdings_[need.role] = holding;
  *holding = {.file = &file_,
              .role = need.role,
              .ring = (need.flags & Need::kRing) != 0,
              .writable = (need.flags & Need::kWritable) != 0,
              .on_demand = (need.flags & Need::kOnDemand) != 0,
              .bytes = {need.address, need.address + need.length}};
  if ((need.flags & Need::kInFile) != 0) return PlaceInFile(file_, *holding, need.length, call);
  if ((need.flags & Need::kInLibrary) != 0) return PlaceInLibrary(*holding, call);
  if ((need.flags & Need::kInDescriptor) != 0) {
    return PlaceInDescriptor(answer.named_fd, need, *holding, call);
  }
  if ((need.flags & (Need::kSameRange | Need::kSameAccess)) != 0) {
    const Holding* before = LinkTo(file_, object, need.role);
    if (before == nullptr) return Refuse(EINVAL, "no object has the handle %u", object.handle);
    if ((need.flags & Need::kSameRange) != 0) holding->bytes = before->bytes;
    if ((need.flags & Need::kSameAccess) != 0) holding->writable = before->writable;
    holding->on_demand = before->on_demand;
  }
  holding->only_access = (need.flags & Need::kSameRange) != 0;
  if (holding->on_demand) {
    // So that rounding up to a page cannot wrap.
    holding->bytes.end = std::min<uintptr_t>(holding->bytes.end, INTPTR_MAX);
    return 0;
  }
  if (const int error = CheckRange(holding->bytes, holding->writable)) return error;
  if (holding->only_access) return 0;
  if (const int error = HoldPages(*holding)) return error;

  // Extents for which the call has no room are reached the slow way, which leads to the same pages.
  for (const HeldRun* held = holding->first_run; held != nullptr; held = held->next) {
    Segment& segment = *held->run.segment;
    if (const int error = Publish(segment)) return error;
    call.extents.Add({held->address, held->run.size, held->run.offset, segment.id, need.role});
  }
  return 0;
}

void PendingMemory::GiveTo(abi::ObjectId object) {
  for (Holding*& pending : holdings_) {
    Holding* holding = std::exchange(pending, nullptr);
    if (holding == nullptr) continue;
    if (holding->only_access) {
      LinkTo(file_, object, holding->role)->writable = holding->writable;
      Discard(holding);
      continue;
    }
    Release(file_, object, holding->role);
    if (holding->on_demand) ++holdings.on_demand;
    holding->object = object;
    LinkTo(file_, object, holding->role) = holding;
    holding->older = std::exchange(holdings.newest, holding);
    if (holding->older != nullptr) holding->older->newer = holding;
  }
}

void ReleaseObject(const File& file, abi::ObjectId object) {
  if (holdings.buckets == nullptr) return;
  for (uint32_t role = 0; role < abi::MemoryNeed::kRoles; ++role) Release(file, object, role);
}

void ReleaseAll(const File& file) {
  for (const Holding* next = holdings.newest; next != nullptr;) {
    const Holding* holding = std::exchange(next, next->older);
    if (holding->file == &file) Release(file, holding->object, holding->role);
  }
}

void ForgetHoldings() {
  UnmapArray(holdings.buckets, kHoldingBuckets);
  holdings = {};
}

}  // namespace vrnic::preload
