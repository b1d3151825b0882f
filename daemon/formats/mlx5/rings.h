// The rings of the mlx5 format. Every field is big-endian, and work counters have 16 bits.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include "daemon/formats/common.h"
#include "daemon/formats/mlx5/compressor.h"
#include "daemon/formats/mlx5/wqe_signature.h"

namespace vrnic::daemon::mlx5 {

inline constexpr uint32_t kMaxReceiveStride = 512;

inline constexpr Coding<Opcode> kOpcodes[] = {
    {MLX5_OPCODE_RDMA_WRITE, Opcode::kWrite},
    {MLX5_OPCODE_SEND, Opcode::kSend},
    {MLX5_OPCODE_RDMA_READ, Opcode::kRead},
    {MLX5_OPCODE_RDMA_WRITE_IMM, Opcode::kWriteWithImmediate},
    {MLX5_OPCODE_SEND_IMM, Opcode::kSendWithImmediate},
    {MLX5_OPCODE_SEND_INVAL, Opcode::kSendWithInvalidate},
    {MLX5_OPCODE_ATOMIC_CS, Opcode::kCompareSwap},
    {MLX5_OPCODE_ATOMIC_FA, Opcode::kFetchAdd},
    {MLX5_OPCODE_NOP, Opcode::kNop},
    {MLX5_OPCODE_TSO, Opcode::kSendSegmented},
    {0x29, Opcode::kSendFrames},  // The enhanced multi-packet WQE.
    {MLX5_OPCODE_ATOMIC_MASKED_CS, Opcode::kMaskedCompareSwap},
    {MLX5_OPCODE_ATOMIC_MASKED_FA, Opcode::kMaskedFetchAdd},
    // <infiniband/mlx5dv.h> lacks these three, which the vendor's own libmlx5 has.
    {0x0f, Opcode::kWait},
    {0x17, Opcode::kEnableSends},
    {0x16, Opcode::kEnableReceives},
    {MLX5_OPCODE_SET_PSV, Opcode::kResetSignature},
    // One opcode does all three. Its segments tell which.
    {MLX5_OPCODE_UMR, Opcode::kBindWindow},
    {MLX5_OPCODE_UMR, Opcode::kLocalInvalidate},
    {MLX5_OPCODE_UMR, Opcode::kConfigureKey},
};

inline Sge ToSge(const mlx5_wqe_data_seg& segment) {
  return {be64toh(segment.addr), be32toh(segment.byte_count), Key{be32toh(segment.lkey)}};
}

// 64-byte basic blocks. A request takes as many as its 16-byte segments need.
class SendQueueRing final : public SendRing {
 public:
  SendQueueRing(RingView entries, RecordWord counter, QpType type, LinkLayer link)
      : SendRing(std::move(entries), kCounterMask16),
        counter_(std::move(counter)),
        type_(type),
        link_(link) {}

  Fault Decode(uint32_t position, uint32_t posted, WorkRequest& request) const override;
  Fault DecodeConfiguration(const WorkRequest& request, KeyConfiguration& to) const override;
  bool ExpectSignatures() override { return signed_ = true; }

 private:
  uint32_t LoadCounter() const override { return be32toh(counter_.Load()); }

  RecordWord counter_;
  QpType type_;
  LinkLayer link_;
  bool signed_ = false;
};

// Scatter lists. A QP's are taken in order; an SRQ's each start with the index of the next.
class ScatterRing final : public ReceiveRing {
 public:
  static absl::StatusOr<std::unique_ptr<ReceiveRing>> Create(RingMemory memory, bool linked);

  ScatterRing(RingView entries, RecordWord counter, bool linked)
      : ReceiveRing(std::move(entries), kCounterMask16),
        counter_(std::move(counter)),
        linked_(linked) {}

  Fault Decode(uint32_t position, ReceiveRequest& request) override;
  uint32_t max_sges() const override {
    return entries().stride() / sizeof(mlx5_wqe_data_seg) - (linked_ || signed_ ? 1 : 0);
  }
  bool ExpectSignatures() override { return signed_ = max_sges() > 1; }
  void SetQueueNumber(uint32_t number) override { signatures_.SetQueueNumber(number); }

 private:
  uint32_t LoadCounter() const override { return be32toh(counter_.Load()); }
  void OnRewind() override { signatures_.Rewind(); }

  RecordWord counter_;
  bool linked_;
  bool signed_ = false;  // Then each starts with a segment for its signature.
  uint32_t head_ = 0;
  ReceiveSignatures signatures_;
};

// The 64-byte CQE ends each entry, and its owner bit flips with each lap of the ring.
class CqeRing final : public CompletionRing {
 public:
  CqeRing(RingView entries, RecordWord consumed, RecordWord arm);

  uint32_t size() const override { return entries_.count(); }
  uint32_t stride() const override { return entries_.stride(); }
  void Write(uint32_t produced, const Completion& completion) override;
  bool Pad() override { return padded_ = wide(); }
  bool Compress(MiniCqe format) override;
  void Flush() override;
  void Forget(Qpn /*qp*/, uint32_t /*produced*/) override { Flush(); }
  uint32_t room_for_data() const override { return stride() / 2; }
  uint32_t Unpolled(uint32_t produced) const override;
  bool HasArm() const override;
  std::optional<Arm> TakeArm(uint32_t produced) override;
  std::optional<uint32_t> MoveTo(const RingView& entries, uint32_t produced) override;

 private:
  uint8_t OwnerBit(uint32_t produced) const { return (produced & size()) != 0 ? 1 : 0; }
  bool wide() const { return stride() > sizeof(mlx5_cqe64); }
  void PlaceData(uint32_t produced, const Completion& completion, mlx5_cqe64& cqe) const;

  RingView entries_;
  RecordWord consumed_;
  RecordWord arm_;
  bool padded_ = false;
  std::unique_ptr<Compressor> compressor_;
};

}  // namespace vrnic::daemon::mlx5
