#include "daemon/formats/erdma/rings.h"
#include "daemon/formats/formats.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace erdma {
namespace {

constexpr Geometry kSendQueue{"an erdma send queue", kEntryBytes, kEntryBytes, kMostEntries16, 4};
constexpr Geometry kReceiveQueue{"an erdma receive queue", kEntryBytes, kEntryBytes,
                                 kMostEntries16};
constexpr Geometry kCq{"an erdma CQ", kEntryBytes, kEntryBytes, 1 << 23};

// A QP's record has 64 bits for the send queue, and then 64 for the receive queue.
class Format final : public RingFormat {
 public:
  // The other way through the syndromes of completion_ring.cc.
  std::optional<Status> StatusThatReadsAs(Status wanted, bool received) const override {
    switch (wanted) {
      case Status::kFlushed:
      case Status::kGeneralError:
        return wanted;
      case Status::kRemoteAccessError:
        return received ? Status::kLocalAccessError : wanted;
      case Status::kLocalQpOperationError:
      case Status::kRetryExceeded:
        return received ? std::nullopt : std::optional(wanted);
      case Status::kLocalAccessError:
        return received ? std::nullopt : std::optional(Status::kLocalProtectionError);
      default:
        return std::nullopt;
    }
  }

  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                         LinkLayer /*link*/) const override {
    if (type != QpType::kRc) return Error(EOPNOTSUPP, "erdma rings are only for RC QPs");
    VRNIC_RETURN_IF_ERROR(kSendQueue.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord record, RecordWord::Create(memory.record, 0));
    return std::make_unique<Sends>(std::move(memory.entries), std::move(record));
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kReceiveQueue.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord record, RecordWord::Create(memory.record, 2));
    return std::make_unique<Receives>(std::move(memory.entries), std::move(record));
  }

  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory) const override {
    return Error(EOPNOTSUPP, "the erdma format has no SRQs");
  }

  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override {
    VRNIC_RETURN_IF_ERROR(kCq.Check(memory.entries));
    VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.record, 0));
    return std::make_unique<Completions>(std::move(memory.entries), std::move(arm));
  }
};

}  // namespace
}  // namespace erdma

const RingFormat& ErdmaFormat() {
  static const erdma::Format format;
  return format;
}

}  // namespace vrnic::daemon
