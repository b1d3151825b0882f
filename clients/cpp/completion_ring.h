// The consumer's end of a native CQ. Internal to libvrnic.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "clients/cpp/work_queue.h"

namespace vrnic::internal {

// The queues whose entries a QP's completions free. Either may be null.
struct QpQueues {
  std::shared_ptr<WorkQueue> sends;
  std::shared_ptr<WorkQueue> receives;  // Its own, or an SRQ's.
};

class CompletionRing {
 public:
  explicit CompletionRing(RingMemory ring) : ring_(std::move(ring)) {}

  // Takes completions, and frees the entries of their work requests.
  size_t Take(std::span<Completion> completions);

  // The caller then rings the doorbell.
  void Arm(abi::NativeArm arm);

  // Starts to account for a QP's completions, from the next that is written.
  void Track(uint32_t qp_number, const QpQueues& queues);
  // For a QP that is reset or destroyed. Its remaining completions free their entries now, which
  // matters to an SRQ, and can still be taken.
  void Forget(uint32_t qp_number);
  // The completions of an XRC SRQ come through any QP. Null ends the accounting.
  void TrackXrcSrq(uint32_t number, std::shared_ptr<WorkQueue> queue);

 private:
  struct Tracked {
    QpQueues queues;
    uint64_t since = 0;
  };

  // Null unless the daemon has written it.
  const abi::NativeCompletion* Published(uint64_t counter) const;
  void Retire(const abi::NativeCompletion& completion, uint64_t counter);

  RingMemory ring_;
  std::mutex mutex_;
  uint64_t consumed_ = 0;
  absl::flat_hash_map<uint32_t, Tracked> qps_;
  absl::flat_hash_map<uint32_t, std::shared_ptr<WorkQueue>> xrc_srqs_;
};

}  // namespace vrnic::internal
