// The rings of the erdma format, after providers/erdma/erdma_hw.h of rdma-core. Work entries and
// records are little-endian, and CQEs mostly big-endian.
#pragma once

#include "daemon/formats/common.h"

namespace vrnic::daemon::erdma {

inline constexpr uint32_t kEntryBytes = 32;  // A send block, a receive and a CQE alike.

inline constexpr Coding<Opcode> kOpcodes[] = {
    {0, Opcode::kWrite},
    {1, Opcode::kRead},
    {2, Opcode::kSend},
    {3, Opcode::kSendWithImmediate},
    {9, Opcode::kWriteWithImmediate},
    {13, Opcode::kSendWithInvalidate},
    {17, Opcode::kCompareSwap},
    {18, Opcode::kFetchAdd},
};

// The low 16 bits of a work queue's record. liberdma goes on counting after a Reset.
class Producer {
 public:
  explicit Producer(RecordWord record) : record_(std::move(record)) {}

  uint32_t Load() const { return le32toh(record_.Load()) - start_; }
  void Restart() { start_ += Load(); }
  uint32_t IndexAt(uint32_t position) const { return (start_ + position) & kCounterMask16; }

 private:
  RecordWord record_;
  uint32_t start_ = 0;
};

// A request takes one to four blocks.
class Sends final : public SendRing {
 public:
  Sends(RingView entries, RecordWord record)
      : SendRing(std::move(entries), kCounterMask16), producer_(std::move(record)) {}

  Fault Decode(uint32_t position, uint32_t posted, WorkRequest& request) const override;

 private:
  uint32_t LoadCounter() const override { return producer_.Load(); }
  void OnRewind() override { producer_.Restart(); }

  Producer producer_;
};

class Receives final : public ReceiveRing {
 public:
  Receives(RingView entries, RecordWord record)
      : ReceiveRing(std::move(entries), kCounterMask16), producer_(std::move(record)) {}

  Fault Decode(uint32_t position, ReceiveRequest& request) override;
  uint32_t max_sges() const override { return 1; }

 private:
  uint32_t LoadCounter() const override { return producer_.Load(); }
  void OnRewind() override { producer_.Restart(); }

  Producer producer_;
};

// The library tells how far it has polled only when it arms, so an overrun cannot be seen.
class Completions final : public CompletionRing {
 public:
  Completions(RingView entries, RecordWord arm)
      : entries_(std::move(entries)), arm_(std::move(arm)) {}

  uint32_t size() const override { return entries_.count(); }
  uint32_t capacity() const override { return size(); }
  uint32_t stride() const override { return kEntryBytes; }
  void Write(uint32_t produced, const Completion& completion) override;
  uint32_t Unpolled(uint32_t /*produced*/) const override { return 0; }
  bool HasArm() const override;
  std::optional<Arm> TakeArm(uint32_t produced) override;

 private:
  RingView entries_;
  RecordWord arm_;
};

}  // namespace vrnic::daemon::erdma
