#pragma once

#include <optional>

#include "daemon/verbs/object.h"
#include "daemon/verbs/receive_queue.h"

namespace vrnic::daemon {

class SharedReceiveQueue final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kSrq;

  struct Spec {
    ProtectionDomain* domain;
    RingMemory ring;
    uint64_t cookie;
    uint32_t max_wr;
    uint32_t max_sge;
  };

  static absl::StatusOr<SharedReceiveQueue*> Create(Context& context, const Spec& spec);

  SharedReceiveQueue(Context& context, const Spec& spec, std::unique_ptr<ReceiveRing> ring);
  ~SharedReceiveQueue() override;

  // As ReceiveQueue::Take. It raises the limit event, and fails for good on a corrupt ring.
  std::optional<Fault> Take(ReceiveRequest& request);

  absl::Status ArmLimit(uint32_t limit);
  // Each raises its event.
  void ReachLimit();
  void Fail();
  Fill Measure() { return queue_.Measure(); }

  const ProtectionDomain& domain() const { return *domain_; }
  uint32_t number() const { return number_; }
  uint32_t max_wr() const { return max_wr_; }
  uint32_t max_sge() const { return max_sge_; }
  uint32_t limit() const { return limit_; }

 private:
  Use<ProtectionDomain> domain_;
  ReceiveQueue queue_;
  uint32_t number_;
  uint32_t max_wr_;
  uint32_t max_sge_;
  uint32_t limit_ = 0;
  bool failed_ = false;
};

}  // namespace vrnic::daemon
