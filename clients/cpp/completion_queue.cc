#include "clients/cpp/completion_queue.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "clients/cpp/completion_ring.h"
#include "clients/cpp/narration.h"

namespace vrnic {

absl::StatusOr<CompletionChannel> CompletionChannel::Create(const Context& context) {
  VRNIC_ASSIGN_OR_RETURN(const auto made,
                         context.open_->Call(&internal::Verbs::CreateCompletionChannel));
  CompletionChannel channel;
  channel.handle_ =
      internal::Adopt(context.open_, made.handle(), &internal::Verbs::DestroyCompletionChannel);
  VRNIC_ASSIGN_OR_RETURN(channel.fd_, context.open_->session->ClaimEvents(made.ticket()));
  return channel;
}

absl::StatusOr<uint64_t> CompletionChannel::Wait(absl::Duration timeout) const {
  CompletionEvent event{};
  VRNIC_RETURN_IF_ERROR(handle_->context->session->ReadEvent(
      fd(), std::as_writable_bytes(std::span(&event, 1)), timeout));
  return event.cookie;
}

absl::StatusOr<CompletionQueue> CompletionQueue::Create(const Context& context,
                                                        const CqOptions& options) {
  internal::OpenDevice& open = *context.open_;
  if (const uint32_t most = open.device.limits().max_cqe();
      options.capacity == 0 || options.capacity > most) {
    return Error(EINVAL, "a CQ of %s holds 1 to %d completions, not %d", open.device.name(), most,
                 options.capacity);
  }
  VRNIC_ASSIGN_OR_RETURN(
      const auto ring,
      internal::RingMemory::Allocate(*open.session, options.capacity + 1,
                                     sizeof(abi::NativeCompletion), sizeof(abi::NativeCqRecord)));
  v1::CreateCqRequest request;
  *request.mutable_ring() = ring.Describe();
  request.set_cookie(options.cookie);
  request.set_completion_vector(options.completion_vector);
  request.set_real_time(options.real_time);
  if (options.channel != nullptr) {
    VRNIC_ASSIGN_OR_RETURN(const uint32_t channel,
                           NumberIn(open, HandleOf(*options.channel), "completion channel"));
    request.set_channel(channel);
  }
  VRNIC_ASSIGN_OR_RETURN(const auto made, open.Call(&internal::Verbs::CreateCq, request));

  CompletionQueue queue;
  queue.handle_ = internal::Adopt(context.open_, made.handle(), &internal::Verbs::DestroyCq);
  queue.handle_->memory = {ring.block};
  queue.ring_ = std::make_shared<internal::CompletionRing>(ring);
  queue.number_ = made.number();
  queue.capacity_ = made.capacity();
  return queue;
}

absl::StatusOr<size_t> CompletionQueue::Poll(std::span<Completion> completions) const {
  if (const size_t count = ring_->Take(completions); count > 0) {
    internal::NarratePolled(*handle_->context, completions.first(count));
    return count;
  }
  if (absl::Status daemon = handle_->context->session->CheckDaemon(); !daemon.ok()) {
    // It may have written its last completions just before it went.
    if (const size_t count = ring_->Take(completions); count > 0) return count;
    return daemon;
  }
  handle_->context->doorbell.Idle();
  return 0;
}

absl::StatusOr<Completion> CompletionQueue::Next(absl::Duration timeout) const {
  const absl::Time deadline = absl::Now() + timeout;
  for (bool late = false; !late;) {
    late = absl::Now() >= deadline;
    Completion completion;
    VRNIC_ASSIGN_OR_RETURN(const size_t count, Poll({&completion, 1}));
    if (count > 0) return completion;
  }
  return Error(ETIMEDOUT, "no completion came in %s", absl::FormatDuration(timeout));
}

absl::Status CompletionQueue::Arm(bool solicited_only) const {
  VRNIC_RETURN_IF_ERROR(handle_->context->session->CheckDaemon());
  ring_->Arm(solicited_only ? abi::NativeArm::kSolicited : abi::NativeArm::kAny);
  handle_->context->doorbell.RingNow(handle_->number);
  return absl::OkStatus();
}

absl::Status CompletionQueue::Moderate(uint32_t count, absl::Duration period) const {
  v1::ModerateCqRequest request;
  request.set_count(count);
  request.set_period_us(std::clamp<int64_t>(absl::ToInt64Microseconds(period), 0, UINT32_MAX));
  return handle_->Call(&internal::Verbs::ModerateCq, request).status();
}

absl::Status CompletionQueue::SetQpsPaused(bool paused) const {
  v1::SetPausedRequest request;
  request.set_paused(paused);
  return handle_->Call(&internal::Verbs::SetCqPaused, request).status();
}

}  // namespace vrnic
