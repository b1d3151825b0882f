#pragma once

#include <memory>
#include <optional>

#include "daemon/verbs/rings.h"

namespace vrnic::daemon {

// The daemon's cursor in a receive ring, of a QP or an SRQ.
class ReceiveQueue {
 public:
  // With no ring, the queue is always empty.
  explicit ReceiveQueue(std::unique_ptr<ReceiveRing> ring) : ring_(std::move(ring)) {}

  // Nothing if no receive is posted. Any fault but kCorruptRing has taken a receive.
  std::optional<Fault> Take(ReceiveRequest& request) {
    const uint32_t posted = ring_ == nullptr ? 0 : ring_->Posted(position_);
    if (posted == 0) return std::nullopt;
    if (posted > ring_->size()) return Fault::kCorruptRing;
    high_water_ = std::max(high_water_, posted);
    return ring_->Decode(position_++, request);
  }

  uint32_t position() const { return position_; }
  void SetQueueNumber(uint32_t number) {
    if (ring_ != nullptr) ring_->SetQueueNumber(number);
  }

  // Whether the client has posted since the last look.
  bool Refresh() { return ring_ != nullptr && ring_->Refresh(); }

  uint32_t Depth() {
    Refresh();
    return ring_ == nullptr ? 0 : ring_->Posted(position_);
  }

  // Receives that are posted and have not been taken. Unless `live`, the record is not believed.
  Fill Measure(bool live = true) {
    if (ring_ == nullptr) return {};
    return Fill::Of(ring_->size(), live ? ring_->Peek(position_) : 0, high_water_);
  }

  void Rewind() {
    position_ = 0;
    if (ring_ != nullptr) ring_->Rewind();
  }

 private:
  std::unique_ptr<ReceiveRing> ring_;
  uint32_t position_ = 0;
  uint32_t high_water_ = 0;
};

}  // namespace vrnic::daemon
