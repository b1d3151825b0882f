// One stream of accesses to registered memory, such as a QP's reads of what it sends.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "daemon/memory/copy_queue.h"
#include "daemon/memory/counter.h"

namespace vrnic::daemon {

class Signer;

struct PathCounters {
  Counter mapped_bytes;
  Counter copied_bytes;
};

// An access to mapped pages is done at once. Any other returns kPending: once the waiter has been
// told, the same call is made again and returns the outcome. A caller that will not repeat it
// calls Cancel.
class Dma {
 public:
  enum class Outcome : uint8_t { kDone, kPending, kFailed };

  Dma(CopyQueue& queue, CopyWaiter& waiter, PathCounters& counters)
      : queue_(queue), waiter_(waiter), counters_(counters) {}
  Dma(const Dma&) = delete;
  ~Dma() { Cancel(); }

  // Gives all of `slices`, or a leading multiple of `unit` bytes. `unit` is a power of two that
  // divides a buffer. The payload is good until Release, or the next call.
  Outcome Read(std::span<const Slice> slices, size_t unit, Payload& payload);
  void Release() { staged_.reset(); }

  // `slices` hold exactly the payload's length. With `tail_last` its end is visible last.
  Outcome Write(std::span<const Slice> slices, const Payload& payload, bool tail_last);

  // `word` has the operation's bytes of a region, and is aligned in the client.
  Outcome Update(const Slice& word, const AtomicOperation& operation, uint64_t& original);

  void Cancel();
  // Whether a call has returned kPending, and is still to be repeated.
  bool started() const { return job_ != nullptr && job_->state != CopyJob::State::kIdle; }

 private:
  // A slice of a read through an indirection, and how many of the gathered bytes it is made from.
  struct ReadStage {
    std::shared_ptr<Signer> signer;
    uint64_t offset;
    uint64_t length;
    uint64_t memory_bytes;
  };

  // dma_indirect.cc
  Outcome ReadIndirect(std::span<const Slice> slices, Payload& payload);
  Outcome WriteIndirect(std::span<const Slice> slices, const Payload& payload, bool tail_last);
  Outcome WriteStep(const Slice& slice, Payload payload, bool tail_last);
  // After a step that is done, and lay in `region`: waits for a later turn, with no more to copy.
  Outcome GiveWay(const Region& region);
  void ReportErrorOf(Signer& signer);

  Outcome WritePlanned(std::span<const Slice> slices, const Payload& payload, bool tail_last);
  // Fills the job with the pieces to copy, and says whether they are all mapped. With a `unit` it
  // takes at most a buffer's worth.
  bool Plan(CopyJob::Kind kind, std::span<const Slice> slices, size_t unit);
  // Copies the mapped pieces of a read, and returns `mapped`. If that is true, the job has
  // finished.
  bool Stage(std::byte* into, bool mapped);
  Outcome Submit(std::span<const Slice> slices);
  Outcome Collect();

  CopyQueue& queue_;
  CopyWaiter& waiter_;
  PathCounters& counters_;
  std::shared_ptr<CopyJob> job_;
  size_t planned_bytes_ = 0;
  std::shared_ptr<const void> staged_;
  // While an access through an indirection is pending, one of these is not empty.
  std::vector<ReadStage> stages_;
  size_t written_ = 0;
};

}  // namespace vrnic::daemon
