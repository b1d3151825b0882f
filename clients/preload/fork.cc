#include "clients/preload/fork.h"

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
  TakeSnapshots([](const Snapshot& snapshot, Span copy) {
    if (snapshot.copy != 0) UnmapPages(copy);
  });
  std::destroy_at(ForkSection());
}

void AfterForkInChild() {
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

}  // namespace

void WatchForks() {
  static bool watching = false;
  if (!watching) watching = pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild) == 0;
}

}  // namespace vrnic::preload
