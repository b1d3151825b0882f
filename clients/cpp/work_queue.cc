#include "clients/cpp/work_queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace vrnic::internal {
namespace {

constexpr uint32_t kMaxRingEntries = 1 << 24;
constexpr size_t kStrideUnit = 16;

absl::Status CheckSges(const SgeList& local, uint32_t most) {
  if (local.size() <= most) return absl::OkStatus();
  return Error(EINVAL, "a request has %d SGEs, but its queue was made for %d", local.size(), most);
}

absl::Status CheckRequest(const ReceiveRequest& request, const WorkQueue::Capacity& capacity) {
  return CheckSges(request.local, capacity.sges);
}

absl::Status CheckRequest(const SendRequest& request, const WorkQueue::Capacity& capacity) {
  if (!request.inline_data.empty() && !request.local.empty()) {
    return Error(EINVAL, "a send has both SGEs and inline data");
  }
  if (request.inline_data.size() > capacity.inline_bytes) {
    return Error(EINVAL, "a send has %d inline bytes, but its queue was made for %d",
                 request.inline_data.size(), capacity.inline_bytes);
  }
  return CheckSges(request.local, capacity.sges);
}

template <typename Header>
void WriteEntry(std::byte* entry, const Header& header, std::span<const std::byte> rest) {
  memcpy(entry, &header, sizeof header);
  std::ranges::copy(rest, entry + sizeof header);
}

void Encode(const ReceiveRequest& request, std::byte* entry) {
  const abi::NativeReceive header{.id = request.id,
                                  .count = static_cast<uint32_t>(request.local.size())};
  WriteEntry(entry, header, std::as_bytes(std::span(request.local)));
}

void Encode(const SendRequest& request, std::byte* entry) {
  const bool is_inline = !request.inline_data.empty();
  const bool names_key =
      request.opcode == Opcode::kSendWithInvalidate || request.opcode == Opcode::kLocalInvalidate ||
      request.opcode == Opcode::kBindWindow || request.opcode == Opcode::kRegister ||
      request.opcode == Opcode::kConfigureKey;
  abi::NativeSend header{
      .id = request.id,
      .opcode = request.opcode,
      .flags = static_cast<uint8_t>((request.signalled ? abi::kNativeSignalled : 0) |
                                    (request.fence ? abi::kNativeFence : 0) |
                                    (request.solicited ? abi::kNativeSolicited : 0) |
                                    (is_inline ? abi::kNativeInline : 0)),
      .count = static_cast<uint16_t>(is_inline ? request.inline_data.size() : request.local.size()),
      .immediate = names_key ? request.key : request.immediate,
      .remote_address = request.remote.address,
      .remote_key = request.remote.key,
      .window_access = request.window_access,
      .swap_or_add = request.swap_or_add,
      .compare = request.compare,
      .destination = request.destination};
  // Only a send on a raw packet QP has these, and it has no remote address.
  if (const auto offloads = std::bit_cast<uint64_t>(request.offloads); offloads != 0) {
    header.remote_address = offloads;
  }
  if (IsCrossChannel(request.opcode)) {
    header.remote_key = request.queue_number;
    header.compare = request.count;
  } else if (request.calc != Calc::kNone) {
    header.flags |= abi::kNativeCalculates;
    header.compare = static_cast<uint64_t>(request.calc);
  } else if (IsMaskedAtomic(request.opcode)) {
    const abi::NativeMasks masks{request.swap_or_add_mask, request.compare_mask};
    memcpy(entry + sizeof header + request.local.size() * sizeof(Sge), &masks, sizeof masks);
  }
  WriteEntry(entry, header,
             is_inline ? request.inline_data : std::as_bytes(std::span(request.local)));
}

}  // namespace

absl::StatusOr<RingMemory> RingMemory::Allocate(Session& session, uint32_t least_entries,
                                                uint32_t stride, uint32_t record_bytes) {
  if (least_entries > kMaxRingEntries) {
    return Error(EINVAL, "no device has a queue of %d entries", least_entries);
  }
  RingMemory ring{
      .entries = std::bit_ceil(least_entries), .stride = stride, .record_bytes = record_bytes};
  VRNIC_ASSIGN_OR_RETURN(ring.block, session.Allocate(ring.record_offset() + record_bytes));
  return ring;
}

v1::Ring RingMemory::Describe() const {
  v1::Ring ring;
  *ring.mutable_entries() = RangeOf(*block, 0, record_offset());
  ring.set_stride(stride);
  *ring.mutable_record() = RangeOf(*block, record_offset(), record_bytes);
  return ring;
}

absl::StatusOr<std::shared_ptr<WorkQueue>> WorkQueue::Create(OpenDevice& context,
                                                             const Capacity& capacity,
                                                             size_t header_bytes) {
  const size_t needed =
      header_bytes + std::max<size_t>(capacity.sges * sizeof(Sge) + capacity.bytes_after_sges,
                                      capacity.inline_bytes);
  if (needed > abi::kNativeMaxStride) {
    return Error(EINVAL, "%d SGEs or %d inline bytes do not fit in a descriptor of %d bytes",
                 capacity.sges, capacity.inline_bytes, abi::kNativeMaxStride);
  }
  const size_t stride = (needed + kStrideUnit - 1) / kStrideUnit * kStrideUnit;
  auto queue = std::make_shared<WorkQueue>();
  queue->capacity_ = capacity;
  VRNIC_ASSIGN_OR_RETURN(queue->ring_,
                         RingMemory::Allocate(*context.session, capacity.requests, stride,
                                              sizeof(abi::NativeQueueRecord)));
  return queue;
}

template <typename Request>
absl::Status WorkQueue::PostAll(std::span<const Request> requests) {
  for (const Request& request : requests) VRNIC_RETURN_IF_ERROR(CheckRequest(request, capacity_));
  const std::lock_guard lock(mutex_);
  const uint32_t outstanding = posted_ - retired_.load(std::memory_order_acquire);
  if (outstanding + requests.size() > capacity_.requests) {
    return Error(ENOMEM, "the queue has room for %d more requests, not %d; poll its CQ first",
                 capacity_.requests - outstanding, requests.size());
  }
  for (const Request& request : requests) Encode(request, ring_.entry(posted_++));
  std::atomic_ref(ring_.record<abi::NativeQueueRecord>().posted)
      .store(posted_, std::memory_order_release);
  return absl::OkStatus();
}

absl::Status WorkQueue::Post(std::span<const SendRequest> requests) { return PostAll(requests); }

absl::Status WorkQueue::Post(std::span<const ReceiveRequest> requests) { return PostAll(requests); }

void WorkQueue::Clear() {
  const std::lock_guard lock(mutex_);
  posted_ = 0;
  retired_ = 0;
  std::atomic_ref(ring_.record<abi::NativeQueueRecord>().posted).store(0);
}

}  // namespace vrnic::internal
