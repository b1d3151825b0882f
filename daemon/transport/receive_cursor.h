// What every transport does with receives: hold one while its message comes, find its buffers, and
// complete, fail or flush it.
#pragma once

#include <optional>

#include "daemon/verbs/injector.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

class ReceiveCursor {
 public:
  explicit ReceiveCursor(QueuePair& qp) : qp_(qp) {}

  void Rewind() {
    holding_ = last_wqe_raised_ = false;
    injected_.reset();
  }

  // Takes a receive, unless one is held already. Nothing if none is posted.
  std::optional<Fault> Hold();
  bool holding() const { return holding_; }

  // These need a receive held.
  Fault Translate(uint64_t offset, uint64_t length, SliceList& slices) const;
  // Whether `message`, which is whole and has been translated to `slices`, is to come inside the
  // completion instead. Complete must then follow while its bytes are good.
  bool ScatterToCqe(std::span<const std::byte> message, const SliceList& slices);
  // Fills in which receive it is.
  void Complete(Completion completion);
  // The same for a striding receive, which stays held.
  void CompletePart(const Completion& completion) {
    Complete(completion);
    holding_ = true;
  }
  // Fails the QP, and the receive with it.
  void Fail(Fault fault);
  // Fails only the receive.
  void Reject(Fault fault);

  // `evidence`, with the receive if one is held.
  Evidence With(Evidence evidence) const {
    if (holding_) evidence.receive = &receive_;
    evidence.status = injected_;
    return evidence;
  }

  // Completes the QP's receives as flushed.
  void Flush();

 private:
  Fault Inject(Injector& injector);

  QueuePair& qp_;
  bool holding_ = false;
  bool last_wqe_raised_ = false;
  std::optional<Status> injected_;        // With which the receive that is held is to fail.
  const std::byte* scattered_ = nullptr;  // For its completion.
  ReceiveRequest receive_;
};

}  // namespace vrnic::daemon
