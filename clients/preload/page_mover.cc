#include "clients/preload/page_mover.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "clients/preload/descriptors.h"

namespace vrnic::preload {
namespace {

int userfault_fd = -1;
bool userfault_refused = false;

// Nobody reads its events: a thread that faults just sleeps until it is woken.
int Userfault() {
  if (userfault_fd >= 0 || userfault_refused) return userfault_fd;
  ipc::UniqueFd fd(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC)));
  if (!fd.valid()) {
    fd.Reset(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)));
  }
  uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_WP_HUGETLBFS_SHMEM};
  userfault_refused = ioctl(fd.get(), UFFDIO_API, &api) != 0 || !Keep(userfault_fd, std::move(fd));
  return userfault_fd;
}

// While it lives, a thread sleeps if it touches a missing page of the range, or writes any.
class Guard {
 public:
  enum Against : uint64_t {
    kNothing = 0,
    kMissingPages = UFFDIO_REGISTER_MODE_MISSING,
    kWrites = UFFDIO_REGISTER_MODE_WP,
  };

  Guard(Span pages, Against against) : range_{pages.begin, pages.size()} {
    if (against == kNothing || Userfault() < 0) return;
    uffdio_register registration{.range = range_, .mode = against};
    registered_ = ioctl(userfault_fd, UFFDIO_REGISTER, &registration) == 0;
    uffdio_writeprotect protection{.range = range_, .mode = UFFDIO_WRITEPROTECT_MODE_WP};
    holds_ = registered_ &&
             (against != kWrites || ioctl(userfault_fd, UFFDIO_WRITEPROTECT, &protection) == 0);
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    if (!registered_) return;
    ioctl(userfault_fd, UFFDIO_UNREGISTER, &range_);
    ioctl(userfault_fd, UFFDIO_WAKE, &range_);
  }

  bool holds() const { return holds_; }

 private:
  uffdio_range range_;
  bool registered_ = false;
  bool holds_ = false;
};

bool MapRun(const Run& run, uintptr_t address, int protection, int sharing) {
  return MapPages(address, run.size, protection, sharing | MAP_FIXED, run.segment->fd,
                  run.offset) != 0;
}

// Pages that were never touched stay holes.
bool StoreTouchedPages(const Run& run, Span from) {
  for (Span rest = from; !rest.empty();) {
    const Span touched = FirstTouchedRun(rest);
    if (!StoreInRun(run.Part(touched.begin - from.begin, touched.size()), touched.begin)) {
      return false;
    }
    rest.begin = touched.end;
  }
  return true;
}

// The mapping that was parked goes home, where it merges with its old neighbours.
bool ReturnParked(const Run& run, Span pages, Span parked) {
  Vma original;
  if (!FindVma(parked.begin, original)) return false;
  const bool has_threads = HasOtherThreads();
  const Guard guard(pages, has_threads ? Guard::kWrites : Guard::kNothing);
  if (has_threads && !guard.holds() && !original.shared) return false;
  return LoadFromRun(run, parked.begin, /*skip_holes=*/!original.shared) &&
         RemapPages(parked, MREMAP_FIXED, pages.begin) != 0;
}

// The pages read as zeros for a moment, so no other thread may exist.
bool ReturnAsAnonymous(const Run& run, Span pages) {
  return MapPages(pages.begin, pages.size(), kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED) !=
             0 &&
         LoadFromRun(run, pages.begin, /*skip_holes=*/true);
}

// Needs no guard: a private mapping of the same run takes over in one step, and then a write to
// each page makes the kernel copy it.
bool ReturnAsCopyOnWrite(const Run& run, Span pages) {
  if (!MapRun(run, pages.begin, kReadWrite, MAP_PRIVATE)) return false;
  for (uint64_t done = 0; done < run.size;) {
    const Run data = FirstDataIn(run.Part(done, run.size - done));
    done = data.offset - run.offset;
    for (const uint64_t end = done + data.size; done < end; done += PageSize()) {
      __atomic_fetch_add(reinterpret_cast<volatile char*>(pages.begin + done), 0, __ATOMIC_RELAXED);
    }
  }
  return true;
}

// Makes the first two pages differ in their advice, even if they come in separate calls.
void SplitMapping(Span pages) {
  const uintptr_t even = pages.begin + pages.begin % (2 * PageSize());
  if (even < pages.end) AdvisePages({even, even + PageSize()}, MADV_RANDOM);
}

// `run` is mapped at `pages`. If no way works it stays so, and keeps a holder for good.
void ReturnPages(const Run& run, Span pages, int protection, uintptr_t parked_at, Use use) {
  const bool locked = IsLocked(pages);
  const Span parked{parked_at, parked_at + pages.size()};
  bool returned = parked_at != 0 && ReturnParked(run, pages, parked);
  if (!returned && parked_at != 0) UnmapPages(parked);
  if (!returned && !HasOtherThreads()) returned = ReturnAsAnonymous(run, pages);
  const bool copy_on_write = !returned && ReturnAsCopyOnWrite(run, pages);
  // mremap would grow a single mapping over other pages of the segment, but refuses two.
  if (copy_on_write && use == Use::kRegion) SplitMapping(pages);
  if (protection != kReadWrite) ProtectPages(pages, protection);
  if (locked) LockPages(pages);
  uintptr_t home = pages.begin;
  for (SegmentPage& page : run.pages()) {
    page = {
        .home = home, .holders = returned || copy_on_write ? 0U : 1U, .reserved = copy_on_write};
    home += PageSize();
  }
}

// The part of `vma` that maps part of `run`.
Span PagesMapping(const Run& run, const Vma& vma) {
  if (RunMappedAt(vma, {vma.pages.begin, vma.pages.begin}).segment != run.segment) return {};
  const Span offsets =
      Span{vma.offset, vma.OffsetOf(vma.pages.end)}.Within({run.offset, run.offset + run.size});
  if (offsets.empty()) return {};
  const uintptr_t begin = vma.pages.begin + (offsets.begin - vma.offset);
  return {begin, begin + offsets.size()};
}

// The program has unmapped pages of `run`, or has taken them elsewhere with mremap.
void ReturnStrayPages(const Run& run, Use use) {
  Vma vma;
  for (VmaReader reader(0); reader.Next(vma);) {
    const Span pages = PagesMapping(run, vma);
    if (!pages.empty()) ReturnPages(RunMappedAt(vma, pages), pages, vma.protection, 0, use);
  }
}

bool MoveUnlocked(const Vma& vma, Span pages, const Run& run, Use use, Unguarded unguarded) {
  const bool has_threads = HasOtherThreads();
  const Guard guard(pages, has_threads && vma.anonymous ? Guard::kMissingPages : Guard::kNothing);
  // Parking takes the pages away in one step, so that the guard catches every access from then on.
  // It is also the only way to get a shared mapping back, or the advice that a mapping was given.
  const bool parks = guard.holds() || vma.shared || (!has_threads && use == Use::kRegion);
  const uintptr_t parked = parks ? RemapPages(pages, MREMAP_DONTUNMAP, 0) : 0;
  if (guard.holds() ? parked == 0 : has_threads && unguarded == Unguarded::kRefuse) return false;

  const Span source = parked != 0 ? Span{parked, parked + pages.size()} : pages;
  const bool stored =
      vma.anonymous ? StoreTouchedPages(run, source) : StoreInRun(run, source.begin);
  if (!stored || !MapRun(run, pages.begin, vma.protection, MAP_SHARED)) {
    if (parked != 0) RemapPages(source, MREMAP_FIXED, pages.begin);
    EmptyRun(run);
    return false;
  }
  if (parked != 0) AdvisePages(source, MADV_DONTNEED);
  uint64_t skipped = 0;
  for (SegmentPage& page : run.pages()) {
    page = {.home = pages.begin + skipped, .parked = parked != 0 ? parked + skipped : 0};
    skipped += PageSize();
  }
  return true;
}

}  // namespace

bool MoveIn(const Vma& vma, Span pages, const Run& run, Use use, Unguarded unguarded) {
  // Parking locked pages would unlock their neighbours too.
  const bool locked = IsLocked(pages);
  if (locked) UnlockPages(pages);
  const bool moved = MoveUnlocked(vma, pages, run, use, unguarded);
  if (locked) LockPages(pages);
  return moved;
}

void MoveOut(const Run& run, Use use) {
  const SegmentPage first = run.pages().front();
  const Span home{first.home, first.home + run.size};
  bool strayed = false;
  for (Span rest = home; !rest.empty();) {
    Vma vma;
    const bool mapped = VmaReader(rest.begin).Next(vma) && vma.pages.Overlaps(rest);
    Span pages = mapped ? vma.pages.Within(rest) : rest;
    const bool hole = !mapped || pages.begin != rest.begin;
    if (mapped && hole) pages = {rest.begin, pages.begin};

    const uint64_t skipped = pages.begin - home.begin;
    const uintptr_t parked = first.parked != 0 ? first.parked + skipped : 0;
    const Run there = hole ? Run{} : RunMappedAt(vma, pages);
    if (there.segment == run.segment && there.offset == run.offset + skipped) {
      ReturnPages(there, pages, vma.protection, parked, use);
    } else {
      if (parked != 0) UnmapPages({parked, parked + pages.size()});
      std::ranges::fill(run.Part(skipped, pages.size()).pages(), SegmentPage{});
      strayed = true;
    }
    rest.begin = pages.end;
  }
  if (strayed) ReturnStrayPages(run, use);
  const auto is_free = [](const SegmentPage& page) { return page.holders == 0; };
  if (std::ranges::all_of(run.pages(), is_free)) return EmptyRun(run);
  for (uint64_t skipped = 0; skipped < run.size; skipped += PageSize()) {
    const Run page = run.Part(skipped, PageSize());
    if (is_free(page.pages().front())) EmptyRun(page);
  }
}

}  // namespace vrnic::preload
