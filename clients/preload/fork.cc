// The child of a fork gets private copies of the pages that were moved into segments, as it would
// have of any other memory, and starts as no client.
#include <pthread.h>

#include "clients/preload/client.h"
#include "clients/preload/descriptors.h"
#include "clients/preload/holdings.h"
#include "clients/preload/segments.h"

namespace vrnic::preload {
namespace {

// The copies are made before the fork: after it, the parent's writes would get into them.
struct Snapshot {
  Span pages;
  int protection = 0;
  Run run;
  uintptr_t copy = 0;  // 0 if there was no memory for it.
  Snapshot* next = nullptr;
};

constinit Pool<Snapshot> snapshot_pool;
Snapshot* snapshots = nullptr;

// Each thread has its own, since two may fork at once.
alignas(Section) constinit thread_local std::byte fork_section[sizeof(Section)];

Section* ForkSection() { return reinterpret_cast<Section*>(fork_section); }

void BeforeFork() {
  if (Section::BeginBareFork()) return;
  std::construct_at(ForkSection());
  if (!HasSegments()) return;
  Vma vma;
  for (VmaReader reader(0); reader.Next(vma);) {
    const Run run = RunMappedAt(vma, vma.pages);
    Snapshot* snapshot = run.segment != nullptr ? snapshot_pool.New() : nullptr;
    if (snapshot == nullptr) continue;
    *snapshot = {.pages = vma.pages, .protection = vma.protection, .run = run, .next = snapshots};
    snapshots = snapshot;
  }
  for (Snapshot* snapshot = snapshots; snapshot != nullptr; snapshot = snapshot->next) {
    snapshot->copy = MapPages(0, snapshot->run.size, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS);
    if (snapshot->copy != 0) LoadFromRun(snapshot->run, snapshot->copy, /*skip_holes=*/true);
  }
}

template <typename Use>
void TakeSnapshots(Use use) {
  while (Snapshot* snapshot = snapshots) {
    snapshots = snapshot->next;
    use(*snapshot, Span{snapshot->copy, snapshot->copy + snapshot->run.size});
    snapshot_pool.Delete(snapshot);
  }
}

void AfterForkInParent() {
  if (!Section::Entered()) return Section::EndBareFork();
  TakeSnapshots([](const Snapshot& snapshot, Span copy) {
    if (snapshot.copy != 0) UnmapPages(copy);
  });
  std::destroy_at(ForkSection());
}

void AfterForkInChild() {
  Section::ForgetOtherThreads();
  if (!Section::Entered()) return Section::EndBareFork();
  TakeSnapshots([](const Snapshot& snapshot, Span copy) {
    if (snapshot.copy == 0 || RemapPages(copy, MREMAP_FIXED, snapshot.pages.begin) == 0) {
      // Not a snapshot, but at least the child cannot write into its parent.
      MapPages(snapshot.pages.begin, snapshot.run.size, kReadWrite, MAP_PRIVATE | MAP_FIXED,
               snapshot.run.segment->fd, snapshot.run.offset);
    }
    if (snapshot.protection != kReadWrite) ProtectPages(snapshot.pages, snapshot.protection);
  });
  ForgetHoldings();
  ForgetSegments();
  DropAllKept();
  DetachAfterFork();
  std::destroy_at(ForkSection());
}

// The handlers that are registered first run closest to the fork. The program's must be outside
// these: they take locks under which it calls verbs, and write to pages that may have been moved.
[[gnu::constructor]] void WatchForks() {
  pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
}

}  // namespace
}  // namespace vrnic::preload
