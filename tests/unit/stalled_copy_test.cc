// A copy that blocks on one client's memory must hold up nobody else.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <future>

#include "daemon/engine/shard_lock.h"
#include "daemon/memory/dma.h"

namespace vrnic::daemon {
namespace {

TEST(StalledCopy, LockIsTakenFromAHolderThatIsStuck) {
  std::promise<void> seized;
  ShardLock lock([&] {
    lock.Release();
    seized.set_value();
  });
  lock.Acquire();
  const bool kept = lock.Exposed([&] {
    seized.get_future().wait();
    std::thread([&] {
      lock.Acquire();
      lock.Release();
    }).join();
  });
  EXPECT_FALSE(kept);
}

// A client with one word of registered memory, reached through its descriptor.
struct SlowClient final : CopyWaiter {
  explicit SlowClient(CopyQueue& queue)
      : dma(queue, *this, counters), second(queue, *this, counters) {
    const auto memory = ClientMemory::Create(ipc::UniqueFd(open("/proc/self/mem", O_RDWR)));
    region =
        Region::Create(*memory, ClientAddress{reinterpret_cast<uint64_t>(&word)}, 8, {}).value();
  }

  void OnCopyFinished() override { ++finished; }
  Dma::Outcome Add(Dma& with, uint64_t amount) {
    return with.Update({region.get(), 0, 8}, {AtomicOperation::Kind::kFetchAdd, amount}, original);
  }

  uint64_t word = 0;
  uint64_t original = 0;
  int finished = 0;
  PathCounters counters;
  std::shared_ptr<Region> region;
  Dma dma;
  Dma second;
};

void RunAll(CopyQueue& queue) {
  while (const std::shared_ptr<CopyJob> job = queue.Take()) {
    job->Run();
    queue.Finish(*job);
  }
}

TEST(StalledCopy, OnlyItsOwnClientWaits) {
  CopyQueue queue;
  SlowClient stalled(queue);
  SlowClient neighbour(queue);
  EXPECT_EQ(stalled.Add(stalled.dma, 1), Dma::Outcome::kPending);
  EXPECT_EQ(stalled.Add(stalled.second, 10), Dma::Outcome::kPending);
  EXPECT_EQ(neighbour.Add(neighbour.dma, 5), Dma::Outcome::kPending);

  const std::shared_ptr<CopyJob> stuck = queue.Take();
  queue.NoteStall();
  RunAll(queue);
  EXPECT_EQ(neighbour.Add(neighbour.dma, 5), Dma::Outcome::kDone);
  EXPECT_EQ(neighbour.word, 5);
  EXPECT_EQ(stalled.word, 0);
  EXPECT_EQ(stalled.Add(stalled.second, 10), Dma::Outcome::kPending);

  stuck->Run();
  queue.Finish(*stuck);
  RunAll(queue);
  EXPECT_EQ(stalled.finished, 2);
  EXPECT_EQ(stalled.Add(stalled.second, 10), Dma::Outcome::kDone);
  EXPECT_EQ(stalled.original, 1);
  EXPECT_EQ(stalled.word, 11);
}

TEST(StalledCopy, QueuedCopyNeverTouchesARetiredRegion) {
  CopyQueue queue;
  SlowClient client(queue);
  EXPECT_EQ(client.Add(client.dma, 1), Dma::Outcome::kPending);
  const Region& region = *client.region;
  std::thread deregistration(Region::Retire, std::move(client.region));
  while (!region.retired()) std::this_thread::yield();
  RunAll(queue);
  deregistration.join();
  EXPECT_EQ(client.finished, 1);
  EXPECT_EQ(client.word, 0);
}

}  // namespace
}  // namespace vrnic::daemon
