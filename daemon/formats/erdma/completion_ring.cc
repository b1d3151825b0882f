#include "daemon/formats/erdma/rings.h"

namespace vrnic::daemon::erdma {
namespace {

// The low word of the CQ's record.
constexpr uint32_t kArmed = 1U << 31;
constexpr uint32_t kArmedForSolicited = 1U << 30;

struct Cqe {
  uint32_t header;
  uint32_t index;
  uint32_t qp;
  uint32_t trailer;
  uint32_t length;
  uint32_t reserved[3];
};
static_assert(sizeof(Cqe) == kEntryBytes);

constexpr Coding<Opcode> kReceiveKinds[] = {{4, Opcode::kSend},
                                            {5, Opcode::kWriteWithImmediate},
                                            {6, Opcode::kSendWithInvalidate},
                                            {12, Opcode::kSendWithImmediate}};

// The card has fewer syndromes than verbs has statuses. What liberdma makes of each is beside it.
constexpr uint8_t kGeneralError = 1;
constexpr Coding<Status> kSendSyndromes[] = {
    {0, Status::kSuccess},
    {15, Status::kFlushed},
    {3, Status::kRemoteAccessError},      // IBV_WC_REM_ACCESS_ERR
    {8, Status::kLocalQpOperationError},  // IBV_WC_LOC_QP_OP_ERR
    {10, Status::kLocalProtectionError},  // IBV_WC_LOC_ACCESS_ERR
    {16, Status::kRetryExceeded},         // IBV_WC_RETRY_EXC_ERR
    {16, Status::kRnrRetryExceeded},
};
constexpr Coding<Status> kReceiveSyndromes[] = {
    {0, Status::kSuccess},
    {15, Status::kFlushed},
    {2, Status::kLocalQpOperationError},  // IBV_WC_GENERAL_ERR
    {3, Status::kLocalProtectionError},   // IBV_WC_REM_ACCESS_ERR
    {3, Status::kLocalAccessError},
};

}  // namespace

void Completions::Write(uint32_t produced, const Completion& completion) {
  constexpr uint32_t kOwner = 1U << 31;
  constexpr uint32_t kOfReceiveQueue = 1 << 8;
  uint32_t header = (produced & size()) == 0 ? kOwner : 0;
  if (completion.received) {
    header |= CodeFor(kReceiveKinds, completion.opcode, kReceiveKinds[0].code) << 16 |
              kOfReceiveQueue | CodeFor(kReceiveSyndromes, completion.status, kGeneralError);
  } else {
    header |= CodeFor(kOpcodes, completion.opcode, 0) << 16 |
              CodeFor(kSendSyndromes, completion.status, kGeneralError);
  }
  const uint32_t trailer = TrailerOf(completion);
  entries_.PublishOwnedAt<offsetof(Cqe, header)>(
      produced, Cqe{.header = htobe32(header),
                    .index = htobe32(static_cast<uint32_t>(completion.tag)),
                    .qp = htobe32(static_cast<uint32_t>(completion.qp)),
                    .trailer = completion.opcode == Opcode::kSendWithInvalidate ? htobe32(trailer)
                                                                                : htole32(trailer),
                    .length = htobe32(completion.length)});
}

bool Completions::HasArm() const { return (le32toh(arm_.Load()) & kArmed) != 0; }

std::optional<Arm> Completions::TakeArm(uint32_t produced) {
  if (!HasArm()) return std::nullopt;
  const uint32_t word = le32toh(arm_.Exchange(0));
  return Arm{.solicited_only = (word & kArmedForSolicited) != 0,
             .unpolled = (produced - word) & kMask24};
}

}  // namespace vrnic::daemon::erdma
