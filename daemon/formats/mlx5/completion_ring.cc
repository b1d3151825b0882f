#include "daemon/formats/mlx5/ethernet.h"
#include "daemon/formats/mlx5/key_update.h"
#include "daemon/formats/mlx5/rings.h"

namespace vrnic::daemon::mlx5 {
namespace {

// A first arm writes zero to its word, so the daemon keeps there a value that no arm can write.
constexpr uint32_t kNotArmed = 0xffff'ffff;

// The vendor's comes first. By it UCX knows that a DC target has only got a receive back.
uint16_t SyndromesOf(const Completion& completion) {
  constexpr uint16_t kBrokenSequence = 0x99 << 8;
  const bool abandoned = completion.received && completion.status == Status::kRemoteAborted;
  return (abandoned ? kBrokenSequence : 0) | SyndromeOf(completion.status);
}

uint8_t KindOf(const Completion& completion) {
  if (completion.status != Status::kSuccess) {
    return completion.received ? MLX5_CQE_RESP_ERR : MLX5_CQE_REQ_ERR;
  }
  if (!completion.received) return MLX5_CQE_REQ;
  switch (completion.opcode) {
    case Opcode::kWriteWithImmediate:
      return MLX5_CQE_RESP_WR_IMM;
    case Opcode::kSendWithImmediate:
      return MLX5_CQE_RESP_SEND_IMM;
    case Opcode::kSendWithInvalidate:
      return MLX5_CQE_RESP_SEND_INV;
    default:
      return MLX5_CQE_RESP_SEND;
  }
}

// Bit 28 says that the buffer starts with a network header, and on RoCE bits 24 and 25 say which
// kind. On InfiniBand bits 24 to 27 are the service level.
uint32_t HeaderFlags(NetworkHeader header) {
  if (header == NetworkHeader::kNone) return 0;
  const uint32_t kind = header == NetworkHeader::kGrh ? 0 : header == NetworkHeader::kIpv6 ? 1 : 2;
  return 1U << 28 | kind << 24;
}

}  // namespace

CqeRing::CqeRing(RingView entries, RecordWord consumed, RecordWord arm)
    : entries_(std::move(entries)), consumed_(std::move(consumed)), arm_(std::move(arm)) {
  arm_.Store(kNotArmed);
}

void CqeRing::Write(uint32_t produced, const Completion& completion) {
  if (completion.signature_error != nullptr) [[unlikely]] {
    mlx5_cqe64 report = SignatureErrorCqe(*completion.signature_error, completion.qp);
    report.op_own |= OwnerBit(produced);
    Flush();
    return entries_.Publish(produced, report);
  }
  constexpr uint8_t kSolicitedBit = 1 << 1;
  mlx5_cqe64 cqe;
  memset(&cqe, 0, sizeof cqe);
  uint32_t opcode = 0;
  if (completion.received) {
    cqe.flags_rqpn =
        htobe32(HeaderFlags(completion.header) | uint32_t{completion.service_level} << 24 |
                static_cast<uint32_t>(completion.source_qp));
    cqe.slid = htobe16(completion.source_lid);
    cqe.imm_inval_pkey =
        htobe32(completion.opcode == Opcode::kSend ? completion.pkey_index : TrailerOf(completion));
  } else {
    opcode = CodeFor(kOpcodes, completion.opcode, MLX5_OPCODE_NOP);
  }
  cqe.srqn_uidx = htobe32(completion.user_index);
  cqe.byte_cnt = htobe32(completion.length);
  // An error CQE has its syndrome where the timestamp ends.
  static_assert(offsetof(mlx5_err_cqe, syndrome) == offsetof(mlx5_cqe64, timestamp) + 7);
  cqe.timestamp = htobe64(completion.status == Status::kSuccess ? completion.timestamp
                                                                : SyndromesOf(completion));
  cqe.sop_drop_qpn = htobe32(opcode << 24 | static_cast<uint32_t>(completion.qp));
  cqe.wqe_counter = htobe16(static_cast<uint16_t>(completion.tag));
  cqe.op_own =
      KindOf(completion) << 4 | (completion.solicited ? kSolicitedBit : 0) | OwnerBit(produced);
  if (completion.frame != nullptr) EncodeFrame(*completion.frame, completion, cqe);
  if (padded_) entries_.Prepare(produced, std::array<std::byte, sizeof cqe>{});
  if (completion.data != nullptr) PlaceData(produced, completion, cqe);
  if (compressor_ != nullptr) [[unlikely]]
    return compressor_->Write(entries_, produced, cqe);
  entries_.Publish(produced, cqe);
}

// Up to 32 bytes take the place of the CQE's first fields, and up to 64 fill a wide entry's first
// half. libmlx5 looks for a short response at the start of the entry, so there it goes in both.
void CqeRing::PlaceData(uint32_t produced, const Completion& completion, mlx5_cqe64& cqe) const {
  const std::span data(completion.data, completion.length);
  if (wide()) entries_.Prepare(produced, data);
  if (wide() && (completion.received || data.size() > sizeof cqe / 2)) {
    cqe.op_own |= MLX5_INLINE_SCATTER_64;
  } else {
    memcpy(&cqe, data.data(), std::min(data.size(), sizeof cqe / 2));
    cqe.op_own |= MLX5_INLINE_SCATTER_32;
  }
}

bool CqeRing::Compress(MiniCqe format) {
  compressor_ = std::make_unique<Compressor>(format);
  return true;
}

void CqeRing::Flush() {
  if (compressor_ != nullptr) compressor_->Flush(entries_);
}

uint32_t CqeRing::Unpolled(uint32_t produced) const {
  return (produced - be32toh(consumed_.Load())) & kMask24;
}

bool CqeRing::HasArm() const { return arm_.Load() != kNotArmed; }

std::optional<Arm> CqeRing::TakeArm(uint32_t produced) {
  if (!HasArm()) return std::nullopt;
  const uint32_t word = be32toh(arm_.Exchange(kNotArmed));
  return Arm{.solicited_only = (word & MLX5_CQ_DB_REQ_NOT_SOL) != 0,
             .unpolled = (produced - word) & kMask24};
}

// The provider copies what precedes the mark into the new ring, each entry one place on, and counts
// the mark as polled. It writes that count only at its next poll, so it is written for it here.
std::optional<uint32_t> CqeRing::MoveTo(const RingView& entries, uint32_t produced) {
  Flush();
  mlx5_cqe64 mark;
  memset(&mark, 0, sizeof mark);
  mark.op_own = MLX5_CQE_RESIZE_CQ << 4 | OwnerBit(produced);
  entries_.Publish(produced, mark);
  entries_ = entries;
  consumed_.Store(htobe32((be32toh(consumed_.Load()) + 1) & kMask24));
  return produced + 1;
}

}  // namespace vrnic::daemon::mlx5
