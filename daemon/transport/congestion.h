// How a RoCE QP slows down: a window for loss, and a rate for congestion notices.
#pragma once

#include <algorithm>
#include <cstdint>

#include "daemon/verbs/scheduler.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// Only a QP that heeds notices asks to be marked in place of being dropped.
constexpr Ecn EcnOf(Congestion congestion) {
  return congestion == Congestion::kDcqcn ? Ecn::kCapable : Ecn::kNotCapable;
}

// How many packets may be unacknowledged. It grows and shrinks as TCP Reno's does.
class SendWindow {
 public:
  SendWindow() = default;
  SendWindow(uint32_t first, uint32_t most)
      : most_(std::max(most, kLeast)), threshold_(most_), size_(std::clamp(first, kLeast, most_)) {}

  uint32_t packets() const { return size_; }

  void OnAcknowledged(uint64_t packets) {
    if (size_ < most_) Grow(packets);
  }
  void OnLoss() { size_ = threshold_ = std::max(size_ / 2, kLeast); }
  // After OnLoss, if no answer came at all.
  void OnSilence() { size_ = kLeast; }

 private:
  // Enough that a loss is followed by a packet which reveals it.
  static constexpr uint32_t kLeast = 4;

  void Grow(uint64_t acknowledged);

  uint32_t most_ = kLeast;
  uint32_t threshold_ = kLeast;
  uint32_t size_ = kLeast;
  uint32_t credit_ = 0;
};

// DCQCN's reaction point (Zhu et al., SIGCOMM 2015), with periods that suit software. Until a
// notice comes, and once the rate has recovered, it does nothing.
class RateControl {
 public:
  // A receiver sends a QP no more than one notice in this time.
  static constexpr Duration kNoticeInterval = std::chrono::microseconds(50);

  explicit RateControl(double line_gbps) : line_(line_gbps / 8) {}

  bool limiting() const { return limiting_; }
  // Nothing more may be sent before this.
  Instant ready_at() const { return ready_at_; }

  void OnNotice(Instant now);
  void OnSent(uint64_t bytes, Instant now);
  void Reset() { *this = RateControl(line_ * 8); }

 private:
  void Recover(Instant now);

  // Rates are in bytes per nanosecond.
  double line_;
  double current_ = 0;
  double target_ = 0;
  double alpha_ = 0;  // How congested the path has lately been, from 0 to 1.
  Instant period_start_{};
  Instant ready_at_{};
  uint32_t quiet_periods_ = 0;
  bool limiting_ = false;
};

}  // namespace vrnic::daemon
