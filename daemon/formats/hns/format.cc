#include "daemon/formats/formats.h"
#include "daemon/formats/hns/rings.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace hns {
namespace {

constexpr uint32_t kFewestRequests = 32;
constexpr Geometry kSendQueue{"an hns send queue", kSendBytes, kSendBytes, kMostEntries16,
                              kFewestRequests};
constexpr Geometry kReceiveQueue{"an hns receive queue", sizeof(Segment), kMostReceiveBytes,
                                 kMostEntries16, kFewestRequests};
constexpr Geometry kSrq{"an hns SRQ", sizeof(Segment), kMostReceiveBytes, kMostEntries16};
constexpr Geometry kCq{"an hns CQ", 32, 64, 1 << 15, 64};

// The extra memory of a send ring has its extra segments, that of an SRQ its indices, and that of
// a CQ its arm.
class Format final : public RingFormat {
 public:
  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                         LinkLayer /*link*/) const override {
    if (type == QpType::kUc) return Error(EOPNOTSUPP, "hns rings are only for RC and UD QPs");
    VRNIC_RETURN_IF_ERROR(kSendQueue.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, 0));
    std::optional<RingView> segments;
    if (!memory.extra.bytes.empty()) {
      VRNIC_ASSIGN_OR_RETURN(segments, RingView::Create(memory.extra, sizeof(Segment)));
    }
    return std::make_unique<Sends>(std::move(memory.entries), std::move(counter),
                                   std::move(segments), type);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kReceiveQueue.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, 0));
    return std::make_unique<Receives>(std::move(memory.entries), std::move(counter), std::nullopt);
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kSrq.Check(memory.entries));
    if (memory.extra.bytes.size() != memory.entries.count() * sizeof(uint32_t)) {
      return Error(EINVAL, "an hns SRQ needs a 4-byte index for each of its entries");
    }
    VRNIC_ASSIGN_OR_RETURN(RecordWord counter, RecordWord::Create(memory.record, 0));
    VRNIC_ASSIGN_OR_RETURN(RingView indices, RingView::Create(memory.extra, sizeof(uint32_t)));
    return std::make_unique<Receives>(std::move(memory.entries), std::move(counter),
                                      std::move(indices));
  }

  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kCq.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord consumed, RecordWord::Create(memory.record, 0));
    VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.extra, 0));
    return std::make_unique<Completions>(std::move(memory.entries), std::move(consumed),
                                         std::move(arm));
  }
};

}  // namespace
}  // namespace hns

const RingFormat& HnsFormat() {
  static const hns::Format format;
  return format;
}

}  // namespace vrnic::daemon
