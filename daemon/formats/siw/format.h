#pragma once

#include "daemon/verbs/rings.h"

namespace vrnic::daemon {

// What libsiw writes: the layouts of <rdma/siw-abi.h>, in host order. No ring has a counter. An
// entry has a valid flag, which its writer sets and its reader clears.
class SiwFormat final : public RingFormat {
 public:
  // libsiw checks a request only against the room in its entry, which a card may not use all of.
  struct Bounds {
    uint32_t sges;
    uint32_t inline_bytes;
  };

  constexpr explicit SiwFormat(Bounds bounds) : bounds_(bounds) {}

  absl::StatusOr<std::unique_ptr<SendRing>> MakeSendRing(RingMemory memory, QpType type,
                                                         LinkLayer link) const override;
  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeReceiveRing(RingMemory memory) const override;
  absl::StatusOr<std::unique_ptr<ReceiveRing>> MakeSharedRing(RingMemory memory) const override;
  absl::StatusOr<std::unique_ptr<CompletionRing>> MakeCompletionRing(
      RingMemory memory) const override;
  std::optional<Status> StatusThatReadsAs(Status wanted, bool received) const override;
  bool tags_are_wr_ids() const override { return true; }

 private:
  Bounds bounds_;
};

}  // namespace vrnic::daemon
