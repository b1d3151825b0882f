#include <bit>

#include "daemon/formats/formats.h"
#include "daemon/formats/mlx5/rings.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace mlx5 {
namespace {

absl::Status CheckGeometry(const char* what, const RingView& entries, uint32_t least_stride,
                           uint32_t most_stride, uint32_t most_entries) {
  if (std::has_single_bit(entries.stride()) && entries.stride() >= least_stride &&
      entries.stride() <= most_stride && entries.count() <= most_entries) {
    return absl::OkStatus();
  }
  return Error(EINVAL, "an mlx5 %s has at most %d entries of %d to %d bytes, not %d of %d", what,
               most_entries, least_stride, most_stride, entries.count(), entries.stride());
}

class Format final : public RingFormat {
 public:
  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                         LinkLayer link) const override {
    VRNIC_RETURN_IF_ERROR(CheckGeometry("send queue", memory.entries, MLX5_SEND_WQE_BB,
                                        MLX5_SEND_WQE_BB, kMaxWorkEntries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, MLX5_SND_DBR));
    return std::make_unique<SendQueueRing>(std::move(memory.entries), std::move(counter), type,
                                           link);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(CheckGeometry("receive queue", memory.entries, sizeof(mlx5_wqe_data_seg),
                                        kMaxReceiveStride, kMaxWorkEntries));
    return MakeScatterRing(std::move(memory), /*linked=*/false);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(CheckGeometry("SRQ", memory.entries, 2 * sizeof(mlx5_wqe_data_seg),
                                        kMaxReceiveStride, kMaxWorkEntries));
    return MakeScatterRing(std::move(memory), /*linked=*/true);
  }

  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(
        CheckGeometry("CQ", memory.entries, sizeof(mlx5_cqe64), 2 * sizeof(mlx5_cqe64), 1 << 23));
    VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.record, 1));
    VRNIC_ASSIGN_OR_RETURN(RecordWord consumed, RecordWord::Create(memory.record, 0));
    return std::make_unique<CqeRing>(std::move(memory.entries), std::move(consumed),
                                     std::move(arm));
  }

 private:
  static absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeScatterRing(RingMemory memory,
                                                                      bool linked) {
    VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, MLX5_RCV_DBR));
    return std::make_unique<ScatterRing>(std::move(memory.entries), std::move(counter), linked);
  }
};

}  // namespace
}  // namespace mlx5

const RingFormat& Mlx5Format() {
  static const mlx5::Format format;
  return format;
}

}  // namespace vrnic::daemon
