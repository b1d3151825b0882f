#include "clients/cpp/completion_ring.h"

namespace vrnic::internal {
namespace {

uint32_t XrcSrqOf(const abi::NativeCompletion& entry) {
  return (entry.flags & abi::kNativeReceived) != 0 ? entry.position : 0;
}

Completion Decode(const abi::NativeCompletion& entry) {
  return {.id = entry.id,
          .status = entry.status,
          .opcode = entry.opcode,
          .received = (entry.flags & abi::kNativeReceived) != 0,
          .has_grh = (entry.flags & abi::kNativeHasGrh) != 0,
          .length = entry.length,
          .immediate = entry.immediate,
          .qp_number = entry.qp_number,
          .source_qp = entry.source_qp,
          .source_lid = entry.source_lid,
          .service_level = entry.service_level,
          .pkey_index = entry.pkey_index,
          .user_index = entry.user_index,
          .srq_number = XrcSrqOf(entry),
          .frame = entry.frame,
          .timestamp = entry.timestamp};
}

}  // namespace

size_t CompletionRing::Take(std::span<Completion> completions) {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (; count < completions.size(); ++count) {
    const abi::NativeCompletion* published = Published(consumed_);
    if (published == nullptr) break;
    const abi::NativeCompletion entry = *published;
    // The CQ's slot is freed before the work queue's, or a new request could overrun the CQ.
    std::atomic_ref(ring_.record<abi::NativeCqRecord>().consumed)
        .store(static_cast<uint32_t>(consumed_ + 1), std::memory_order_release);
    Retire(entry, consumed_++);
    completions[count] = Decode(entry);
  }
  return count;
}

void CompletionRing::Arm(abi::NativeArm arm) {
  const std::atomic_ref armed(ring_.record<abi::NativeCqRecord>().arm);
  // A request for solicited completions does not narrow an earlier one for all.
  for (abi::NativeArm seen = armed.load(); seen < arm;) {
    if (armed.compare_exchange_weak(seen, arm)) break;
  }
}

void CompletionRing::Track(uint32_t qp_number, const QpQueues& queues) {
  const std::lock_guard lock(mutex_);
  uint64_t next = consumed_;
  while (Published(next) != nullptr) ++next;
  qps_[qp_number] = {queues, next};
}

void CompletionRing::Forget(uint32_t qp_number) {
  const std::lock_guard lock(mutex_);
  for (uint64_t at = consumed_; const abi::NativeCompletion* entry = Published(at); ++at) {
    if (entry->qp_number == qp_number) Retire(*entry, at);
  }
  qps_.erase(qp_number);
}

void CompletionRing::TrackXrcSrq(uint32_t number, std::shared_ptr<WorkQueue> queue) {
  const std::lock_guard lock(mutex_);
  xrc_srqs_.erase(number);
  if (queue != nullptr) xrc_srqs_[number] = std::move(queue);
}

const abi::NativeCompletion* CompletionRing::Published(uint64_t counter) const {
  auto* entry = reinterpret_cast<abi::NativeCompletion*>(ring_.entry(counter));
  const uint32_t sequence = std::atomic_ref(entry->sequence).load(std::memory_order_acquire);
  return sequence == static_cast<uint32_t>(counter + 1) ? entry : nullptr;
}

void CompletionRing::Retire(const abi::NativeCompletion& completion, uint64_t counter) {
  if (const uint32_t number = XrcSrqOf(completion); number != 0) {
    if (const auto srq = xrc_srqs_.find(number); srq != xrc_srqs_.end()) srq->second->RetireOne();
    return;
  }
  const auto found = qps_.find(completion.qp_number);
  if (found == qps_.end() || counter < found->second.since) return;
  const QpQueues& queues = found->second.queues;
  if ((completion.flags & abi::kNativeReceived) != 0) {
    if (queues.receives) queues.receives->RetireOne();
  } else if (queues.sends) {
    queues.sends->RetireThrough(completion.position);
  }
}

}  // namespace vrnic::internal
