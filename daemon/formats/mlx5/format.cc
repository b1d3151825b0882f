#include "daemon/formats/formats.h"
#include "daemon/formats/mlx5/ethernet.h"
#include "daemon/formats/mlx5/rings.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace mlx5 {
namespace {

constexpr Geometry kSendQueue{"an mlx5 send queue", MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB,
                              kMostEntries16};
constexpr Geometry kReceiveQueue{"an mlx5 receive queue", sizeof(mlx5_wqe_data_seg),
                                 kMaxReceiveStride, kMostEntries16};
constexpr Geometry kSrq{"an mlx5 SRQ", 2 * sizeof(mlx5_wqe_data_seg), kMaxReceiveStride,
                        kMostEntries16};
constexpr Geometry kCq{"an mlx5 CQ", sizeof(mlx5_cqe64), 2 * sizeof(mlx5_cqe64), 1 << 23, 2};

class Format final : public RingFormat {
 public:
  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                         LinkLayer link) const override {
    VRNIC_RETURN_IF_ERROR(kSendQueue.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, MLX5_SND_DBR));
    return std::make_unique<SendQueueRing>(std::move(memory.entries), std::move(counter), type,
                                           link);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kReceiveQueue.Check(memory.entries));
    return ScatterRing::Create(std::move(memory), /*linked=*/false);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kSrq.Check(memory.entries));
    return ScatterRing::Create(std::move(memory), /*linked=*/true);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeStridingRing(
      const RingMemory& memory) const override {
    return StridingRing::Create(memory);
  }

  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kCq.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.record, 1));
    VRNIC_ASSIGN_OR_RETURN(RecordWord consumed, RecordWord::Create(memory.record, 0));
    return std::make_unique<CqeRing>(std::move(memory.entries), std::move(consumed),
                                     std::move(arm));
  }
};

}  // namespace
}  // namespace mlx5

const RingFormat& Mlx5Format() {
  static const mlx5::Format format;
  return format;
}

}  // namespace vrnic::daemon
