#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/mlx5/rings.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon::mlx5 {

absl::StatusOr<std::unique_ptr<ReceiveRing>> ScatterRing::Create(RingMemory memory, bool linked) {
  VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, MLX5_RCV_DBR));
  return std::make_unique<ScatterRing>(std::move(memory.entries), std::move(counter), linked);
}

Fault ScatterRing::Decode(uint32_t position, ReceiveRequest& request) {
  const uint32_t index = linked_ ? head_ : position & kCounterMask16;
  if (linked_ && index >= size()) return Fault::kCorruptRing;
  std::array<std::byte, kMaxReceiveStride> storage;
  const std::span<std::byte> copy = std::span(storage).first(entries().stride());
  entries().Read(index, copy);

  DescriptorReader reader(copy);
  if (linked_) head_ = be16toh(reader.Take<mlx5_wqe_srq_next_seg>().next_wqe_index);
  if (signed_) reader.Skip(sizeof(mlx5_wqe_data_seg));
  request.tag = index;
  request.sges.Clear();
  size_t end = reader.offset();
  for (; reader.remaining() != 0; end = reader.offset()) {
    const Sge sge = ToSge(reader.Take<mlx5_wqe_data_seg>());
    if (sge.key == Key{MLX5_INVALID_LKEY}) break;
    if (!request.sges.Add(sge)) return Fault::kTooManySges;
  }
  const bool sound = !signed_ || signatures_.Check(copy.first(end), index, end != copy.size());
  return sound ? Fault::kNone : Fault::kWqeSignature;
}

}  // namespace vrnic::daemon::mlx5
