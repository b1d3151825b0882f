#include "daemon/memory/ring_view.h"

#include <bit>

#include "proto/ipc/status.h"

namespace vrnic::daemon {

absl::StatusOr<RingView> RingView::Create(SharedBytes memory, uint32_t stride) {
  constexpr uint32_t kAlignment = 16;
  constexpr size_t kMaxEntries = size_t{1} << 24;
  const size_t size = memory.bytes.size();
  if (stride == 0 || stride % sizeof(uint32_t) != 0 ||
      reinterpret_cast<uintptr_t>(memory.bytes.data()) % kAlignment != 0) {
    return Error(EINVAL, "a ring's start must be a multiple of %d, and its stride of 4",
                 kAlignment);
  }
  if (size % stride != 0 || !std::has_single_bit(size / stride) || size / stride > kMaxEntries) {
    return Error(EINVAL, "a ring of %d bytes is not a power of two of %d-byte entries, up to %d",
                 size, stride, kMaxEntries);
  }
  RingView view;
  view.memory_ = std::move(memory);
  view.stride_ = stride;
  view.mask_ = static_cast<uint32_t>(size / stride - 1);
  return view;
}

absl::StatusOr<RecordWord> RecordWord::Create(const SharedBytes& record, size_t index) {
  const size_t needed = (index + 1) * sizeof(uint32_t);
  if (record.bytes.size() < needed ||
      reinterpret_cast<uintptr_t>(record.bytes.data()) % sizeof(uint32_t) != 0) {
    return Error(EINVAL, "the doorbell record must have %d bytes, aligned to 4", needed);
  }
  RecordWord view;
  view.word_ = reinterpret_cast<uint32_t*>(record.bytes.data()) + index;
  view.segment_ = record.segment;
  return view;
}

}  // namespace vrnic::daemon
