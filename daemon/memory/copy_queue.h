// Copies through a client's descriptor. They can block, so the transport only queues them, and the
// engine runs them where a stuck thread can be left behind.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/memory/payload.h"
#include "daemon/memory/region.h"

namespace vrnic::daemon {

struct AtomicOperation {
  enum class Kind : uint8_t { kCompareSwap, kFetchAdd };

  uint64_t Apply(uint64_t original) const {
    if (kind == Kind::kFetchAdd) {
      return ((original & ~mask) + (swap_or_add & ~mask)) ^ ((original ^ swap_or_add) & mask);
    }
    if (((original ^ compare) & ~uncompared) << (64 - 8 * bytes) != 0) return original;
    return (original & mask) | (swap_or_add & ~mask);
  }

  Kind kind;
  uint64_t swap_or_add;
  uint64_t compare;
  uint64_t mask = 0;  // The bits from which an addition carries nothing, or that a swap keeps.
  uint64_t uncompared = 0;
  uint8_t bytes = sizeof(uint64_t);  // With 4, the high half of each operand does not count.
  bool masked = false;               // It was asked for as a masked atomic.
};

class Dma;
struct SignatureError;

class CopyWaiter {
 public:
  virtual void OnCopyFinished() = 0;
  // Comes from within a call of `dma`, which goes on.
  virtual void OnSignatureError(const Dma& /*dma*/, const SignatureError& /*error*/) {}

 protected:
  ~CopyWaiter() = default;
};

// Owns all that it touches, since it may outlive the QP that asked for it.
struct CopyJob {
  enum class Kind : uint8_t { kRead, kWrite, kAtomic };
  enum class State : uint8_t { kIdle, kQueued, kFinished };

  // The only part that runs without the shard.
  void Run();

  ClientMemory& memory() const { return regions.front()->memory(); }

  Kind kind{};
  State state{};
  bool succeeded = false;
  CopyWaiter* waiter = nullptr;  // Null once nobody wants the result.
  std::vector<Piece> pieces;
  std::vector<std::shared_ptr<const Region>> regions;

  std::shared_ptr<BufferPool::Buffer> destination;  // kRead. Has the mapped pieces already.
  std::vector<std::byte> gathered;  // In its place, for a read through an indirection.
  HeldPayload source;               // kWrite.
  bool tail_last = false;           // kWrite.
  AtomicOperation atomic{};         // kAtomic.
  uint64_t original = 0;            // kAtomic.
};

// A shard's waiting copies. Those of one client run in order, one at a time.
class CopyQueue {
 public:
  void Add(std::shared_ptr<CopyJob> job) { jobs_.push_back(std::move(job)); }
  // As Add, but the job waits for a turn of its own.
  void Defer(std::shared_ptr<CopyJob> job) { deferred_.push_back(std::move(job)); }
  void BeginTurn() {
    if (deferred_.empty()) return;
    Add(std::move(deferred_.front()));
    deferred_.pop_front();
  }
  bool empty() const { return next_ == jobs_.size() && deferred_.empty(); }

  // The next job to run, or null. Each is then passed to Finish.
  std::shared_ptr<CopyJob> Take();
  // Says that the job last taken is stuck. Its client's other jobs wait for it; the rest go on.
  void NoteStall();
  void Finish(CopyJob& job);

  BufferPool& buffers() { return buffers_; }

 private:
  using Jobs = std::vector<std::shared_ptr<CopyJob>>;

  Jobs jobs_;
  size_t next_ = 0;
  std::deque<std::shared_ptr<CopyJob>> deferred_;
  ClientMemory* running_ = nullptr;
  absl::flat_hash_map<const ClientMemory*, Jobs> stalled_;
  BufferPool buffers_;
};

}  // namespace vrnic::daemon
