// Completion queues, and the channels that carry their events.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "clients/cpp/context.h"
#include "clients/cpp/object.h"
#include "clients/cpp/work.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic {
namespace internal {
class CompletionRing;
}  // namespace internal

class CompletionChannel : public Object {
 public:
  static absl::StatusOr<CompletionChannel> Create(const Context& context);

  // The cookie of a CQ that was armed and has had a completion since. Events need no
  // acknowledgement. ETIMEDOUT if none comes.
  absl::StatusOr<uint64_t> Wait(absl::Duration timeout) const;
  // Readable while an event waits.
  int fd() const { return fd_.get(); }

 private:
  ipc::UniqueFd fd_;
};

struct CqOptions {
  uint32_t capacity = 255;  // At least this many completions fit.
  const CompletionChannel* channel = nullptr;
  uint64_t cookie = 0;  // Names the CQ in its events.
  uint32_t completion_vector = 0;
  bool real_time = false;  // Timestamps are CLOCK_REALTIME, and not CLOCK_MONOTONIC.
};

class CompletionQueue : public Object {
 public:
  static absl::StatusOr<CompletionQueue> Create(const Context& context,
                                                const CqOptions& options = {});

  // Fills `completions` from the front, and returns how many it filled. It does not wait.
  absl::StatusOr<size_t> Poll(std::span<Completion> completions) const;
  // Polls until there is one. ETIMEDOUT if none comes. To sleep instead, use Arm and a channel.
  absl::StatusOr<Completion> Next(absl::Duration timeout) const;

  // Asks for one event, at the next completion; or at the next that is solicited or an error.
  absl::Status Arm(bool solicited_only = false) const;
  // An event waits for `count` completions, but no longer than `period`.
  absl::Status Moderate(uint32_t count, absl::Duration period) const;
  // QueuePair::SetPaused, for each QP that now uses this CQ.
  absl::Status SetQpsPaused(bool paused) const;

  // A request that holds up its own send queue until this CQ has had `count` completions in all.
  SendRequest Wait(uint64_t count) const {
    return {.opcode = Opcode::kWait, .queue_number = number_, .count = count};
  }

  uint32_t number() const { return number_; }
  uint32_t capacity() const { return capacity_; }

 private:
  friend class QueuePair;
  friend class SharedReceiveQueue;

  std::shared_ptr<internal::CompletionRing> ring_;
  uint32_t number_ = 0;
  uint32_t capacity_ = 0;
};

}  // namespace vrnic
