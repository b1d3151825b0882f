#include "daemon/formats/mlx4/ethernet.h"
#include "daemon/formats/mlx4/rings.h"

namespace vrnic::daemon::mlx4 {
namespace {

mlx4_cqe EmptyCqe(uint8_t owner_and_opcode) {
  mlx4_cqe cqe;
  memset(&cqe, 0, sizeof cqe);
  cqe.owner_sr_opcode = owner_and_opcode;
  return cqe;
}

uint8_t KindOf(const Completion& completion) {
  const uint8_t queue = completion.received ? 0 : MLX4_CQE_IS_SEND_MASK;
  if (completion.status != Status::kSuccess) return queue | MLX4_CQE_OPCODE_ERROR;
  return queue | (completion.received ? ReceiveCodeOf(completion.opcode)
                                      : CodeFor(kOpcodes, completion.opcode, MLX4_OPCODE_NOP));
}

}  // namespace

Completions::Completions(RingView entries, RecordWord consumed, RecordWord arm)
    : entries_(std::move(entries)), consumed_(std::move(consumed)), arm_(std::move(arm)) {
  BeginLap(0);
}

void Completions::BeginLap(uint32_t produced) {
  unmarked_ = size();
  Withhold(produced);
}

void Completions::Withhold(uint32_t produced) {
  --unmarked_;
  entries_.Publish(produced, EmptyCqe(OwnerBit(produced) ^ MLX4_CQE_OWNER_MASK));
}

void Completions::Write(uint32_t produced, const Completion& completion) {
  if (unmarked_ != 0) Withhold(produced + 1);
  mlx4_cqe cqe = EmptyCqe(OwnerBit(produced) | KindOf(completion));
  cqe.vlan_my_qpn = htobe32(static_cast<uint32_t>(completion.qp));
  cqe.byte_cnt = htobe32(completion.length);
  cqe.wqe_index = htobe16(static_cast<uint16_t>(completion.tag));
  if (completion.received) {
    const uint32_t has_grh = completion.header != NetworkHeader::kNone ? 1U << 31 : 0;
    cqe.immed_rss_invalid =
        htobe32(completion.opcode == Opcode::kSend ? completion.pkey_index : TrailerOf(completion));
    cqe.g_mlpath_rqpn =
        htobe32(completion.xrc_srq != 0 ? completion.xrc_srq
                                        : has_grh | static_cast<uint32_t>(completion.source_qp));
    cqe.sl_vid = htobe16(completion.service_level << 12);
    cqe.rlid = htobe16(completion.source_lid);
    if (completion.frame != nullptr) EncodeFrame(completion.frame->report, cqe);
  }
  if (completion.status != Status::kSuccess) {
    static_assert(offsetof(mlx4_err_cqe, syndrome) == offsetof(mlx4_cqe, checksum) + 1);
    cqe.checksum = htobe16(SyndromeOf(completion.status));
  }
  // It takes the place of the service level and the LID.
  if (timestamps_) {
    cqe.ts_47_16 = htobe32(static_cast<uint32_t>(completion.timestamp >> 16));
    cqe.ts_15_8 = static_cast<uint8_t>(completion.timestamp >> 8);
    cqe.ts_7_0 = static_cast<uint8_t>(completion.timestamp);
  }
  entries_.Publish(produced, cqe);
}

uint32_t Completions::Unpolled(uint32_t produced) const {
  return (produced - be32toh(consumed_.Load())) & kMask24;
}

std::optional<Arm> Completions::TakeArm(uint32_t produced) {
  if (!HasArm()) return std::nullopt;
  const uint32_t word = be32toh(arm_.Exchange(0));
  return Arm{.solicited_only = (word & MLX4_CQ_DB_REQ_NOT_SOL) != 0,
             .unpolled = (produced - word) & kMask24};
}

// The library copies what precedes the mark into the new ring, each entry one place on, and counts
// the mark as polled. That count is written for it here, so that the ring never seems too full.
std::optional<uint32_t> Completions::MoveTo(const RingView& entries, uint32_t produced) {
  entries_.Publish(produced, EmptyCqe(OwnerBit(produced) | MLX4_CQE_OPCODE_RESIZE));
  entries_ = entries;
  BeginLap(produced + 1);
  consumed_.Store(htobe32((be32toh(consumed_.Load()) + 1) & kMask24));
  return produced + 1;
}

}  // namespace vrnic::daemon::mlx4
