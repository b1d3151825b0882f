#include "daemon/formats/mlx5/compressor.h"

#include <endian.h>

#include <cstring>

namespace vrnic::daemon::mlx5 {
namespace {

// Fields of a CQE that <infiniband/mlx5dv.h> has no name for.
constexpr size_t kRssHashAt = 12;
constexpr size_t kFrameChecksumAt = 20;
// Both together mark a title.
constexpr uint8_t kCqeFormatBits = MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64;

using CqeBytes = std::array<uint8_t, sizeof(mlx5_cqe64)>;

CqeBytes BytesOfCqe(const mlx5_cqe64& cqe) {
  CqeBytes bytes;
  memcpy(bytes.data(), &cqe, sizeof cqe);
  return bytes;
}

// What the members of a run must have in common.
CqeBytes SharedPart(mlx5_cqe64 cqe) {
  cqe.byte_cnt = 0;
  cqe.timestamp = 0;
  cqe.wqe_counter = 0;
  cqe.op_own &= ~MLX5_CQE_OWNER_MASK;
  CqeBytes bytes = BytesOfCqe(cqe);
  memset(&bytes[kRssHashAt], 0, sizeof(uint32_t));
  memset(&bytes[kFrameChecksumAt], 0, sizeof(uint16_t));
  return bytes;
}

bool IsCompressible(const mlx5_cqe64& cqe) {
  const int kind = cqe.op_own >> 4;
  return kind >= MLX5_CQE_RESP_WR_IMM && kind <= MLX5_CQE_RESP_SEND_INV &&
         (cqe.op_own & kCqeFormatBits) == 0;
}

}  // namespace

void Compressor::Write(const RingView& entries, uint32_t produced, const mlx5_cqe64& cqe) {
  if (count_ != 0 && (count_ == std::min(kLongestRun, entries.count()) || !Continues(cqe))) {
    Flush(entries);
  }
  if (count_ == 0) {
    if (!IsCompressible(cqe)) return entries.Publish(produced, cqe);
    first_ = produced;
    title_ = cqe;
  }
  arrays_[count_ / kMinisInEntry][count_ % kMinisInEntry] = Shrink(cqe);
  ++count_;
}

void Compressor::Flush(const RingView& entries) {
  if (count_ == 0) return;
  if (count_ > 1) {
    for (uint32_t done = 0; done < count_; done += kMinisInEntry) {
      entries.Publish(first_ + std::max(done, 1U), arrays_[done / kMinisInEntry]);
    }
    title_.byte_cnt = htobe32(count_);
    title_.op_own |= kCqeFormatBits;
  }
  entries.Publish(first_, title_);
  count_ = 0;
}

// Unless a mini-CQE has its own counter, the reader counts on from the title's.
bool Compressor::Continues(const mlx5_cqe64& cqe) const {
  const auto counted = static_cast<uint16_t>(be16toh(title_.wqe_counter) + count_);
  return (format_ == MiniCqe::kChecksumAndStride || be16toh(cqe.wqe_counter) == counted) &&
         SharedPart(cqe) == SharedPart(title_);
}

Compressor::Mini Compressor::Shrink(const mlx5_cqe64& cqe) const {
  const CqeBytes bytes = BytesOfCqe(cqe);
  Mini mini{.byte_count = cqe.byte_cnt};
  if (format_ == MiniCqe::kHash) {
    memcpy(&mini.particulars[0], &bytes[kRssHashAt], sizeof(uint32_t));
    return mini;
  }
  memcpy(&mini.particulars[0], &bytes[kFrameChecksumAt], sizeof(uint16_t));
  if (format_ == MiniCqe::kChecksumAndStride) {
    memcpy(&mini.particulars[2], &cqe.wqe_counter, sizeof cqe.wqe_counter);
  }
  return mini;
}

}  // namespace vrnic::daemon::mlx5
