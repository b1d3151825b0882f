// The rings of the hns format, after providers/hns/hns_roce_u_hw_v2.h of rdma-core. Every field is
// little-endian.
#pragma once

#include "daemon/formats/common.h"

namespace vrnic::daemon::hns {

inline constexpr uint32_t kSendBytes = 64;
inline constexpr uint32_t kMostReceiveBytes = 512;

inline constexpr Coding<Opcode> kOpcodes[] = {
    {0x3, Opcode::kWrite},
    {0x0, Opcode::kSend},
    {0x5, Opcode::kRead},
    {0x1, Opcode::kSendWithInvalidate},
    {0x2, Opcode::kSendWithImmediate},
    {0x4, Opcode::kWriteWithImmediate},
    {0x6, Opcode::kCompareSwap},
    {0x7, Opcode::kFetchAdd},
    {0xb, Opcode::kLocalInvalidate},
    {0xc, Opcode::kBindWindow},
};

struct Segment {
  Sge ToSge() const { return {le64toh(address), le32toh(length), Key{le32toh(key)}}; }

  uint32_t length;
  uint32_t key;
  uint64_t address;
};

// One entry for each request. What does not fit in it is in a ring of extra segments.
class Sends final : public SendRing {
 public:
  Sends(RingView entries, RecordWord counter, std::optional<RingView> segments, QpType type)
      : SendRing(std::move(entries), kCounterMask16),
        counter_(std::move(counter)),
        segments_(std::move(segments)),
        type_(type) {}

  Fault Decode(uint32_t position, uint32_t posted, WorkRequest& request) const override;

 private:
  using Words = std::array<uint32_t, kSendBytes / sizeof(uint32_t)>;

  uint32_t LoadCounter() const override { return le32toh(counter_.Load()); }
  void OnRewind() override { counter_.Store(0); }

  Fault DecodeConnected(const Words& words, WorkRequest& request) const;
  Fault DecodeDatagram(const Words& words, WorkRequest& request) const;
  Fault DecodeData(const Words& words, uint32_t inner_sges, WorkRequest& request) const;

  RecordWord counter_;
  std::optional<RingView> segments_;
  QpType type_;
};

// Scatter lists. A QP's are taken in order, and an SRQ's in the order of a ring of their indices.
class Receives final : public ReceiveRing {
 public:
  Receives(RingView entries, RecordWord counter, std::optional<RingView> indices)
      : ReceiveRing(std::move(entries), kCounterMask16),
        counter_(std::move(counter)),
        indices_(std::move(indices)) {}

  Fault Decode(uint32_t position, ReceiveRequest& request) override;
  uint32_t max_sges() const override { return entries().stride() / sizeof(Segment); }

 private:
  uint32_t LoadCounter() const override { return le32toh(counter_.Load()); }
  void OnRewind() override { counter_.Store(0); }

  RecordWord counter_;
  std::optional<RingView> indices_;
};

// libhns arms a CQ only through a register, so `arm` is the word that the preload library writes
// in its place: an abi::ArmRecord.
class Completions final : public CompletionRing {
 public:
  Completions(RingView entries, RecordWord consumed, RecordWord arm)
      : entries_(std::move(entries)), consumed_(std::move(consumed)), arm_(std::move(arm)) {}

  uint32_t size() const override { return entries_.count(); }
  uint32_t capacity() const override { return size(); }
  uint32_t stride() const override { return entries_.stride(); }
  void Write(uint32_t produced, const Completion& completion) override;
  uint32_t Unpolled(uint32_t produced) const override;
  void Forget(Qpn qp, uint32_t produced) override;
  bool HasArm() const override { return arm_.Load() != 0; }
  std::optional<Arm> TakeArm(uint32_t produced) override;

 private:
  RingView entries_;
  RecordWord consumed_;
  RecordWord arm_;
  // The library has passed this entry, though its record may not say so until the next poll.
  mutable std::optional<uint32_t> cleaned_to_;
};

}  // namespace vrnic::daemon::hns
