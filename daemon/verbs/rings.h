// The seam between the verbs and a ring format. A format turns bytes into requests and completions
// into bytes; cursors, keys, states and errors stay on this side.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/memory/ring_view.h"
#include "daemon/verbs/fault.h"
#include "daemon/verbs/work.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {

struct KeyConfiguration;

struct RingMemory {
  RingView entries;
  SharedBytes record;  // Empty if the client gave none.
  SharedBytes extra;   // Likewise. What it holds is up to the format.
};

// How full a ring is, in entries.
struct Fill {
  // `held` comes from the client's record, so it may be anything. It raises `high_water`.
  static Fill Of(uint32_t depth, uint32_t held, uint32_t& high_water) {
    held = std::min(held, depth);
    high_water = std::max(high_water, held);
    return {depth, held, high_water};
  }

  uint32_t depth = 0;
  uint32_t occupancy = 0;
  uint32_t high_water = 0;
};

// A ring that the client fills.
class WorkRing {
 public:
  virtual ~WorkRing() = default;

  // How many entries the client has posted from `position` on. More than size() is corrupt.
  // The record's cache line is left alone while entries that were seen earlier remain.
  uint32_t Posted(uint32_t position) {
    if (((seen_ - position) & counter_mask_) == 0) seen_ = LoadCounter();
    return Seen(position);
  }
  // The same as of the last look, and as of now. Neither counts as a look.
  uint32_t Seen(uint32_t position) const { return (seen_ - position) & counter_mask_; }
  uint32_t Peek(uint32_t position) const { return (LoadCounter() - position) & counter_mask_; }
  // Looks at the record, and says whether it moved since the last look.
  bool Refresh() {
    const uint32_t counter = LoadCounter();
    return std::exchange(seen_, counter) != counter;
  }
  // The QP has been reset, and the next entry is at position 0.
  void Rewind() {
    seen_ = 0;
    OnRewind();
  }

  // From now on a descriptor must be signed. False if the format has no signatures.
  virtual bool ExpectSignatures() { return false; }
  // That of its QP, which a signature may cover.
  virtual void SetQueueNumber(uint32_t /*number*/) {}

  uint32_t size() const { return entries_.count(); }

 protected:
  // The client's counter has the bits of `counter_mask`.
  WorkRing(RingView entries, uint32_t counter_mask)
      : entries_(std::move(entries)), counter_mask_(counter_mask) {}

  const RingView& entries() const { return entries_; }

 private:
  virtual uint32_t LoadCounter() const = 0;
  virtual void OnRewind() {}

  RingView entries_;
  uint32_t counter_mask_;
  uint32_t seen_ = 0;
};

class SendRing : public WorkRing {
 public:
  // Decodes the request at `position`, which may take up to `posted` entries. Even a fault sets
  // the request's tag, slots and opcode.
  virtual Fault Decode(uint32_t position, uint32_t posted, WorkRequest& request) const = 0;
  // The rest of a decoded request that names an indirect key.
  virtual Fault DecodeConfiguration(const WorkRequest& /*request*/,
                                    KeyConfiguration& /*to*/) const {
    return Fault::kUnsupportedOpcode;
  }
  // Sees each completion of its requests before the CQ does. False keeps it from the CQ.
  virtual bool Retire(const Completion& /*completion*/) { return true; }

 protected:
  using WorkRing::WorkRing;
};

class ReceiveRing : public WorkRing {
 public:
  // Decodes the `position`th receive. It is called once for each, in order. Even a fault sets the
  // request's tag.
  virtual Fault Decode(uint32_t position, ReceiveRequest& request) = 0;
  // How many SGEs an entry has room for.
  virtual uint32_t max_sges() const = 0;

 protected:
  using WorkRing::WorkRing;
};

// A client's request for an event.
struct Arm {
  bool solicited_only;
  uint32_t unpolled;  // How many completions it had yet to see when it asked.
};

// What a compressed completion keeps besides its length.
enum class MiniCqe : uint8_t { kNone, kHash, kChecksum, kChecksumAndStride };

// A ring that the daemon fills. `produced` counts the entries written so far.
class CompletionRing {
 public:
  virtual ~CompletionRing() = default;

  virtual uint32_t size() const = 0;
  // Unless the format says otherwise, one entry stays free for the mark that a resize leaves.
  virtual uint32_t capacity() const { return size() - 1; }
  // For a format in which timestamps take the place of something else.
  virtual void IncludeTimestamps() {}
  // Each returns false if the format cannot, with entries of this stride.
  virtual bool Pad() { return false; }
  virtual bool Compress(MiniCqe /*format*/) { return false; }
  // Writes what compression has held back.
  virtual void Flush() {}
  // How long a Completion::data an entry takes.
  virtual uint32_t room_for_data() const { return 0; }
  virtual void Write(uint32_t produced, const Completion& completion) = 0;
  virtual uint32_t Unpolled(uint32_t produced) const = 0;
  // The QP has been reset or destroyed, and the client is about to take its completions out.
  virtual void Forget(Qpn /*qp*/, uint32_t /*produced*/) {}

  virtual bool HasArm() const = 0;
  virtual std::optional<Arm> TakeArm(uint32_t produced) = 0;

  // Goes on in other entries, and returns the new `produced`; or nothing, if the format cannot.
  virtual std::optional<uint32_t> MoveTo(const RingView& /*entries*/, uint32_t /*produced*/) {
    return std::nullopt;
  }
  virtual uint32_t stride() const = 0;
};

// Each call checks the geometry that the client chose.
class RingFormat {
 public:
  virtual absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                                 LinkLayer link) const = 0;
  virtual absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const = 0;
  virtual absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const = 0;
  virtual absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const = 0;

  virtual absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeStridingRing(
      const RingMemory& /*memory*/) const {
    return Error(EOPNOTSUPP, "this ring format has no striding receives");
  }

  // The status to give a completion so that the program reads `wanted`, if its entry can say that.
  virtual std::optional<Status> StatusThatReadsAs(Status wanted, bool /*received*/) const {
    return wanted;
  }

  // libvrnic's, which reaches what Linux keeps for kernel callers.
  virtual bool is_native() const { return false; }
  // Most providers keep the wr_id to themselves, and find it by the descriptor's index.
  virtual bool tags_are_wr_ids() const { return is_native(); }

 protected:
  ~RingFormat() = default;
};

}  // namespace vrnic::daemon
