// The rings of the mlx4 format. Every field is big-endian. Receive queues and SRQs are laid out as
// mlx5's.
#pragma once

#include <infiniband/mlx4dv.h>

#include "daemon/formats/common.h"

namespace vrnic::daemon::mlx4 {

inline constexpr Coding<Opcode> kOpcodes[] = {
    {MLX4_OPCODE_RDMA_WRITE, Opcode::kWrite},
    {MLX4_OPCODE_SEND, Opcode::kSend},
    {MLX4_OPCODE_RDMA_READ, Opcode::kRead},
    {MLX4_OPCODE_RDMA_WRITE_IMM, Opcode::kWriteWithImmediate},
    {MLX4_OPCODE_SEND_IMM, Opcode::kSendWithImmediate},
    {MLX4_OPCODE_SEND_INVAL, Opcode::kSendWithInvalidate},
    {MLX4_OPCODE_ATOMIC_CS, Opcode::kCompareSwap},
    {MLX4_OPCODE_ATOMIC_FA, Opcode::kFetchAdd},
    {MLX4_OPCODE_BIND_MW, Opcode::kBindWindow},
    {MLX4_OPCODE_LOCAL_INVAL, Opcode::kLocalInvalidate},
    {MLX4_OPCODE_NOP, Opcode::kNop},
    {MLX4_OPCODE_LSO, Opcode::kSendSegmented},
    {MLX4_OPCODE_MASKED_ATOMIC_CS, Opcode::kMaskedCompareSwap},
    {MLX4_OPCODE_MASKED_ATOMIC_FA, Opcode::kMaskedFetchAdd},
};

// One entry for each request. There is no record: an entry is posted when its owner bit is the
// parity of its lap.
class Sends final : public SendRing {
 public:
  Sends(RingView entries, QpType type, LinkLayer link);

  Fault Decode(uint32_t position, uint32_t posted, WorkRequest& request) const override;
  bool Retire(const Completion& completion) override;

 private:
  uint32_t LoadCounter() const override;
  void OnRewind() override;

  QpType type_;
  LinkLayer link_;
  mutable uint32_t found_ = 0;
};

// The 32-byte CQE ends each entry, and its owner bit flips with each lap of the ring.
class Completions final : public CompletionRing {
 public:
  Completions(RingView entries, RecordWord consumed, RecordWord arm);

  uint32_t size() const override { return entries_.count(); }
  uint32_t stride() const override { return entries_.stride(); }
  void IncludeTimestamps() override { timestamps_ = true; }
  void Write(uint32_t produced, const Completion& completion) override;
  uint32_t Unpolled(uint32_t produced) const override;
  bool HasArm() const override { return arm_.Load() != 0; }
  std::optional<Arm> TakeArm(uint32_t produced) override;
  std::optional<uint32_t> MoveTo(const RingView& entries, uint32_t produced) override;

 private:
  uint8_t OwnerBit(uint32_t produced) const {
    return (produced & size()) != 0 ? MLX4_CQE_OWNER_MASK : 0;
  }
  void BeginLap(uint32_t produced);
  void Withhold(uint32_t produced);

  RingView entries_;
  RecordWord consumed_;
  RecordWord arm_;
  bool timestamps_ = false;
  // The library clears a new ring, which makes every entry look written. So throughout the first
  // lap each is marked as the card's just before the library can come to it.
  uint32_t unmarked_ = 0;
};

}  // namespace vrnic::daemon::mlx4
