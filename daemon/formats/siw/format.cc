#include "daemon/formats/siw/format.h"

#include <rdma/siw-abi.h>

#include "daemon/formats/common.h"
#include "daemon/formats/descriptor_reader.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace siw {
namespace {

constexpr Geometry kSendQueue{"a siw send queue", sizeof(siw_sqe), sizeof(siw_sqe), kMostEntries16};
constexpr Geometry kReceiveQueue{"a siw receive queue", sizeof(siw_rqe), sizeof(siw_rqe),
                                 kMostEntries16};
constexpr Geometry kCq{"a siw CQ", sizeof(siw_cqe), sizeof(siw_cqe), 1 << 20};

constexpr Coding<Opcode> kOpcodes[] = {{SIW_OP_WRITE, Opcode::kWrite},
                                       {SIW_OP_READ, Opcode::kRead},
                                       {SIW_OP_SEND, Opcode::kSend},
                                       {SIW_OP_SEND_REMOTE_INV, Opcode::kSendWithInvalidate}};

constexpr Coding<Status> kStatuses[] = {{SIW_WC_SUCCESS, Status::kSuccess},
                                        {SIW_WC_WR_FLUSH_ERR, Status::kFlushed},
                                        {SIW_WC_LOC_LEN_ERR, Status::kLocalLengthError},
                                        {SIW_WC_LOC_PROT_ERR, Status::kLocalProtectionError},
                                        {SIW_WC_LOC_QP_OP_ERR, Status::kLocalQpOperationError},
                                        {SIW_WC_BAD_RESP_ERR, Status::kBadResponse},
                                        {SIW_WC_LOC_ACCESS_ERR, Status::kLocalAccessError},
                                        {SIW_WC_REM_ACCESS_ERR, Status::kRemoteAccessError},
                                        {SIW_WC_REM_INV_REQ_ERR, Status::kRemoteInvalidRequest}};

// Every kind of entry has its flags at the start of this word.
constexpr size_t kFlagsOffset = offsetof(siw_cqe, flags);
static_assert(offsetof(siw_sqe, flags) == kFlagsOffset && offsetof(siw_rqe, flags) == kFlagsOffset);

bool IsValid(const RingView& entries, uint32_t index) {
  return (le32toh(entries.LoadWord(index, kFlagsOffset)) & SIW_WQE_VALID) != 0;
}

// Makes a counter of a work ring's flags. libsiw goes on in the ring after a Reset.
class Cursor {
 public:
  uint32_t IndexAt(uint32_t position) const { return start_ + position; }

  uint32_t Scan(const RingView& entries) {
    while (found_ - freed_ < entries.count() && IsValid(entries, IndexAt(found_))) ++found_;
    return found_;
  }
  // Gives the entries before `end` back to the library.
  void Free(const RingView& entries, uint32_t end) {
    if (end - freed_ > found_ - freed_) return;
    for (; freed_ != end; ++freed_) entries.StoreWord(IndexAt(freed_), kFlagsOffset, 0);
  }
  void Restart(const RingView& entries) {
    Free(entries, Scan(entries));
    start_ += found_;
    found_ = freed_ = 0;
  }

 private:
  uint32_t start_ = 0;
  uint32_t found_ = 0;
  uint32_t freed_ = 0;
};

Fault DecodeSges(std::span<const siw_sge, SIW_MAX_SGE> sges, uint32_t count, uint32_t most,
                 SgeList& list) {
  if (count > std::min<size_t>(most, sges.size())) return Fault::kTooManySges;
  for (const siw_sge& sge : sges.first(count)) list.Add({sge.laddr, sge.length, Key{sge.lkey}});
  return Fault::kNone;
}

// As on a card, an entry is free again once it or a later one has a completion.
class Sends final : public SendRing {
 public:
  Sends(RingView entries, SiwFormat::Bounds bounds)
      : SendRing(std::move(entries), UINT32_MAX), bounds_(bounds) {}

  Fault Decode(uint32_t position, uint32_t /*posted*/, WorkRequest& request) const override {
    entries().Read(cursor_.IndexAt(position),
                   std::span(request.descriptor).first<sizeof(siw_sqe)>());
    const auto entry = DescriptorReader(request.descriptor).Peek<siw_sqe>();
    const std::optional<Opcode> opcode = MeaningOf(kOpcodes, entry.opcode);
    request.tag = entry.id;
    request.slots = 1;
    request.opcode = opcode.value_or(Opcode::kNop);
    if (!opcode) return Fault::kUnsupportedOpcode;
    request.signalled = (entry.flags & SIW_WQE_SIGNALLED) != 0;
    request.solicited = (entry.flags & SIW_WQE_SOLICITED) != 0;
    request.fence = (entry.flags & SIW_WQE_READ_FENCE) != 0;
    request.invalidate = request.remote_key = Key{entry.rkey};
    request.remote_address = entry.raddr;
    request.sges.Clear();
    if ((entry.flags & SIW_WQE_INLINE) == 0) {
      return DecodeSges(entry.sge, entry.num_sge, bounds_.sges, request.sges);
    }
    const uint32_t length = entry.sge[0].length;
    request.sges.Add({offsetof(siw_sqe, sge) + sizeof(siw_sge), length}, /*is_inline=*/true);
    return length > std::min<size_t>(bounds_.inline_bytes, SIW_MAX_INLINE)
               ? Fault::kMalformedDescriptor
               : Fault::kNone;
  }

  bool Retire(const Completion& completion) override {
    cursor_.Free(entries(), completion.position + 1);
    return true;
  }

 private:
  uint32_t LoadCounter() const override { return cursor_.Scan(entries()); }
  void OnRewind() override { cursor_.Restart(entries()); }

  SiwFormat::Bounds bounds_;
  mutable Cursor cursor_;
};

class Receives final : public ReceiveRing {
 public:
  Receives(RingView entries, uint32_t most_sges)
      : ReceiveRing(std::move(entries), UINT32_MAX), most_sges_(most_sges) {}

  Fault Decode(uint32_t position, ReceiveRequest& request) override {
    const auto entry = entries().Copy<siw_rqe>(cursor_.IndexAt(position));
    cursor_.Free(entries(), position + 1);
    request.tag = entry.id;
    request.sges.Clear();
    return DecodeSges(entry.sge, entry.num_sge, most_sges_, request.sges);
  }
  uint32_t max_sges() const override { return most_sges_; }

 private:
  uint32_t LoadCounter() const override { return cursor_.Scan(entries()); }
  void OnRewind() override { cursor_.Restart(entries()); }

  uint32_t most_sges_;
  mutable Cursor cursor_;
};

class Completions final : public CompletionRing {
 public:
  Completions(RingView entries, RecordWord arm)
      : entries_(std::move(entries)), arm_(std::move(arm)) {}

  uint32_t size() const override { return entries_.count(); }
  uint32_t capacity() const override { return size(); }
  uint32_t stride() const override { return sizeof(siw_cqe); }

  void Write(uint32_t produced, const Completion& completion) override {
    siw_cqe cqe{};
    cqe.id = completion.tag;
    cqe.flags = SIW_WQE_VALID;
    cqe.opcode = completion.received ? uint32_t{SIW_OP_RECEIVE}
                                     : CodeFor(kOpcodes, completion.opcode, SIW_OP_SEND);
    cqe.status = CodeFor(kStatuses, completion.status, SIW_WC_GENERAL_ERR);
    cqe.bytes = completion.length;
    cqe.qp_id = static_cast<uint32_t>(completion.qp);
    if (completion.received && completion.opcode == Opcode::kSendWithInvalidate) {
      cqe.flags |= SIW_WQE_REM_INVAL;
      cqe.inval_stag = static_cast<uint32_t>(completion.invalidated);
    }
    entries_.PublishOwnedAt<kFlagsOffset>(produced, cqe);
  }

  uint32_t Unpolled(uint32_t produced) const override {
    if (produced - consumed_ > size()) consumed_ = produced - size();
    while (consumed_ != produced && !IsValid(entries_, consumed_)) ++consumed_;
    return produced - consumed_;
  }

  bool HasArm() const override { return arm_.Load() != SIW_NOTIFY_NOT; }
  std::optional<Arm> TakeArm(uint32_t produced) override {
    if (!HasArm()) return std::nullopt;
    const uint32_t flags = arm_.Exchange(SIW_NOTIFY_NOT);
    return Arm{.solicited_only = (flags & SIW_NOTIFY_NEXT_COMPLETION) == 0,
               .unpolled = Unpolled(produced)};
  }

 private:
  RingView entries_;
  RecordWord arm_;
  mutable uint32_t consumed_ = 0;
};

}  // namespace
}  // namespace siw

std::optional<Status> SiwFormat::StatusThatReadsAs(Status wanted, bool /*received*/) const {
  const bool coded = CodeFor(siw::kStatuses, wanted, SIW_WC_GENERAL_ERR) != SIW_WC_GENERAL_ERR;
  return coded || wanted == Status::kGeneralError ? std::optional(wanted) : std::nullopt;
}

absl::StatusOr<std::unique_ptr<SendRing>> SiwFormat::MakeSendRing(RingMemory memory, QpType type,
                                                                  LinkLayer /*link*/) const {
  if (type != QpType::kRc) return Error(EOPNOTSUPP, "siw rings are only for RC QPs");
  VRNIC_RETURN_IF_ERROR(siw::kSendQueue.Check(memory.entries));
  return std::make_unique<siw::Sends>(std::move(memory.entries), bounds_);
}

absl::StatusOr<std::unique_ptr<ReceiveRing>> SiwFormat::MakeReceiveRing(RingMemory memory) const {
  VRNIC_RETURN_IF_ERROR(siw::kReceiveQueue.Check(memory.entries));
  return std::make_unique<siw::Receives>(std::move(memory.entries), bounds_.sges);
}

absl::StatusOr<std::unique_ptr<ReceiveRing>> SiwFormat::MakeSharedRing(RingMemory memory) const {
  return MakeReceiveRing(std::move(memory));
}

absl::StatusOr<std::unique_ptr<CompletionRing>> SiwFormat::MakeCompletionRing(
    RingMemory memory) const {
  VRNIC_RETURN_IF_ERROR(siw::kCq.Check(memory.entries));
  VRNIC_ASSIGN_OR_RETURN(RecordWord arm, RecordWord::Create(memory.record, 0));
  return std::make_unique<siw::Completions>(std::move(memory.entries), std::move(arm));
}

}  // namespace vrnic::daemon
