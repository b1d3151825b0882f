#include "clients/preload/segments.h"

#include <sys/stat.h>

#include <bit>

#include "clients/preload/client.h"
#include "clients/preload/descriptors.h"
#include "proto/ipc/attach_client.h"

namespace vrnic::preload {
namespace {

constexpr uint64_t kFirstSegmentBytes = uint64_t{256} << 20;

constinit Segment segments[abi::kMaxSegments];
size_t segment_count = 0;

std::span<Segment> Segments() { return {segments, segment_count}; }

Segment* AddSegment(uint64_t at_least) {
  uint64_t total = 0;
  for (const Segment& segment : Segments()) total += segment.size;
  const uint64_t size = std::bit_ceil(std::max({kFirstSegmentBytes, total, at_least}));
  if (segment_count == abi::kMaxSegments || total + size > abi::kMaxSharedBytes) return nullptr;

  ipc::UniqueFd memory = ipc::CreateSealedMemory("vrnic-segment", size);
  struct stat info;
  if (fstat(memory.get(), &info) != 0) return nullptr;
  Segment& segment = segments[segment_count];
  segment = {.size = size,
             .pages = MapArray<SegmentPage>(size / PageSize()),
             .filesystem = info.st_dev,
             .inode = info.st_ino};
  if (segment.pages == nullptr || !Keep(segment.fd, std::move(memory))) {
    UnmapArray(segment.pages, size / PageSize());
    return nullptr;
  }
  ++segment_count;
  return &segment;
}

bool CanTake(const SegmentPage& page, uintptr_t home) {
  return page.holders == 0 && (!page.reserved || page.home == home);
}

// Neighbours in memory become neighbours in the segment if they can. Then their mappings merge, and
// a ring that shares a page with another can still be one run.
Run CongruentRun(Segment& segment, Span pages) {
  const Run run{&segment, pages.begin % segment.size, pages.size()};
  return IsFreeFor(run, pages.begin) ? run : Run{};
}

Run FirstFreeRun(Segment& segment, Span pages) {
  uint64_t start = 0;
  for (uint64_t at = 0; start + pages.size() <= segment.size; at += PageSize()) {
    if (at - start == pages.size()) return {&segment, start, pages.size()};
    if (!CanTake(segment.pages[at / PageSize()], pages.begin + (at - start))) {
      start = at + PageSize();
    }
  }
  return {};
}

bool Transfer(long call, const Run& run, uintptr_t memory) {
  for (uint64_t done = 0; done < run.size;) {
    const long count =
        syscall(call, run.segment->fd, memory + done, run.size - done, run.offset + done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

}  // namespace

Run RunMappedAt(const Vma& vma, Span pages) {
  if (!vma.shared) return {};
  for (Segment& segment : Segments()) {
    if (segment.inode == vma.inode && segment.filesystem == vma.filesystem &&
        vma.OffsetOf(pages.end) <= segment.size) {
      return {&segment, vma.OffsetOf(pages.begin), pages.size()};
    }
  }
  return {};
}

bool IsFreeFor(const Run& run, uintptr_t home) {
  if (run.offset > run.segment->size || run.size > run.segment->size - run.offset) return false;
  for (const SegmentPage& page : run.pages()) {
    if (!CanTake(page, home)) return false;
    home += PageSize();
  }
  return true;
}

Run FindFreeRun(Span pages) {
  for (const auto find : {CongruentRun, FirstFreeRun}) {
    for (Segment& segment : Segments()) {
      if (const Run run = find(segment, pages); run.segment != nullptr) return run;
    }
  }
  Segment* added = AddSegment(pages.size());
  if (added == nullptr) return {};
  const Run run = CongruentRun(*added, pages);
  return run.segment != nullptr ? run : Run{added, 0, pages.size()};
}

int Publish(Segment& segment) {
  if (segment.attachment == current_attachment) return 0;
  const int error = ShareSegment(segment.fd, segment.id);
  if (error == 0) segment.attachment = current_attachment;
  return error;
}

bool StoreInRun(const Run& run, uintptr_t from) { return Transfer(SYS_pwrite64, run, from); }

bool LoadFromRun(const Run& run, uintptr_t to, bool skip_holes) {
  if (!skip_holes) return Transfer(SYS_pread64, run, to);
  for (uint64_t done = 0; done < run.size;) {
    const Run data = FirstDataIn(run.Part(done, run.size - done));
    const uint64_t skipped = data.offset - run.offset;
    if (!Transfer(SYS_pread64, data, to + skipped)) return false;
    done = skipped + data.size;
  }
  return true;
}

void EmptyRun(const Run& run) {
  fallocate(run.segment->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(run.offset), static_cast<off_t>(run.size));
}

Run FirstDataIn(const Run& run) {
  // The search for a hole does not stop at the run's end, so for a short run it is not worth it.
  constexpr uint64_t kShortRunBytes = 64 * 1024;
  if (run.size <= kShortRunBytes) return run;
  const auto end = static_cast<off_t>(run.offset + run.size);
  const off_t data = lseek(run.segment->fd, static_cast<off_t>(run.offset), SEEK_DATA);
  if (data < 0 && errno != ENXIO) return run;
  if (data < 0 || data >= end) return run.Part(run.size, 0);
  const off_t hole = lseek(run.segment->fd, data, SEEK_HOLE);
  return run.Part(data - run.offset, (hole > data ? std::min(hole, end) : end) - data);
}

bool HasSegments() { return segment_count != 0; }

void ForgetSegments() {
  for (Segment& segment : Segments()) {
    Drop(segment.fd);
    UnmapArray(segment.pages, segment.size / PageSize());
  }
  segment_count = 0;
}

}  // namespace vrnic::preload
