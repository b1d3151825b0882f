#include "daemon/formats/formats.h"
#include "daemon/formats/mlx4/rings.h"
#include "daemon/formats/mlx5/rings.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace mlx4 {
namespace {

static_assert(uint32_t{MLX4_INVALID_LKEY} == uint32_t{MLX5_INVALID_LKEY});

constexpr uint32_t kMostEntries = 1 << 14;
constexpr Geometry kSendQueue{"an mlx4 send queue", 64, 1024, kMostEntries};
constexpr Geometry kReceiveQueue{"an mlx4 receive queue", 16, mlx5::kMaxReceiveStride,
                                 kMostEntries};
constexpr Geometry kSrq{"an mlx4 SRQ", 32, mlx5::kMaxReceiveStride, kMostEntries};
constexpr Geometry kCq{"an mlx4 CQ", sizeof(mlx4_cqe), 2 * sizeof(mlx4_cqe), 1 << 22, 2};

class Format final : public RingFormat {
 public:
  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                         LinkLayer link) const override {
    VRNIC_RETURN_IF_ERROR(kSendQueue.Check(memory.entries));
    return std::make_unique<Sends>(std::move(memory.entries), type, link);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kReceiveQueue.Check(memory.entries));
    return mlx5::ScatterRing::Create(std::move(memory), /*linked=*/false);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kSrq.Check(memory.entries));
    return mlx5::ScatterRing::Create(std::move(memory), /*linked=*/true);
  }

  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kCq.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.record, 1));
    VRNIC_ASSIGN_OR_RETURN(RecordWord consumed, RecordWord::Create(memory.record, 0));
    return std::make_unique<Completions>(std::move(memory.entries), std::move(consumed),
                                         std::move(arm));
  }
};

}  // namespace
}  // namespace mlx4

const RingFormat& Mlx4Format() {
  static const mlx4::Format format;
  return format;
}

}  // namespace vrnic::daemon
