#include "daemon/transport/congestion.h"

namespace vrnic::daemon {
namespace {

constexpr Duration kRecoveryPeriod = std::chrono::microseconds(300);
constexpr double kAlphaGain = 1.0 / 16;
// Each stage of recovery lasts this many periods: back to the target, beyond it, and then faster.
constexpr uint32_t kPeriodsPerStage = 5;
constexpr double kRateStep = 0.1 / 8;  // 100 Mb/s.
constexpr double kLeastRate = kRateStep;

}  // namespace

void SendWindow::Grow(uint64_t acknowledged) {
  const auto packets = static_cast<uint32_t>(std::min<uint64_t>(acknowledged, size_));
  if (size_ < threshold_) {
    size_ = std::min(size_ + packets, threshold_);
  } else if ((credit_ += packets) >= size_) {
    credit_ = 0;
    ++size_;
  }
}

void RateControl::OnNotice(Instant now) {
  Recover(now);
  if (!limiting_) {
    limiting_ = true;
    current_ = line_;
    alpha_ = 1;
  } else if (quiet_periods_ == 0 && now - period_start_ < kNoticeInterval) {
    return;
  }
  target_ = current_;
  current_ = std::max(current_ * (1 - alpha_ / 2), kLeastRate);
  alpha_ += kAlphaGain * (1 - alpha_);
  period_start_ = now;
  quiet_periods_ = 0;
}

void RateControl::OnSent(uint64_t bytes, Instant now) {
  Recover(now);
  if (!limiting_) return;
  // A timer that comes a little late is made up for.
  const Instant start = std::max(ready_at_, now - kNoticeInterval);
  ready_at_ =
      start + std::chrono::nanoseconds(static_cast<int64_t>(static_cast<double>(bytes) / current_));
}

void RateControl::Recover(Instant now) {
  for (; limiting_ && now - period_start_ >= kRecoveryPeriod; period_start_ += kRecoveryPeriod) {
    alpha_ *= 1 - kAlphaGain;
    if (++quiet_periods_ > 2 * kPeriodsPerStage) {
      target_ += kRateStep * (quiet_periods_ - 2 * kPeriodsPerStage);
    } else if (quiet_periods_ > kPeriodsPerStage) {
      target_ += kRateStep;
    }
    current_ = (current_ + target_) / 2;
    limiting_ = current_ < line_;
  }
}

}  // namespace vrnic::daemon
