// The sending side of a stream: it numbers untagged messages, and gives each turn its share.
#pragma once

#include <array>

#include "daemon/transport/iwarp/stream.h"
#include "daemon/verbs/counters.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// The next MSN of each queue.
class MessageNumbers {
 public:
  uint32_t& operator[](DdpQueue queue) { return next_[static_cast<size_t>(queue)]; }

 private:
  std::array<uint32_t, static_cast<size_t>(DdpQueue::kCount)> next_ = {1, 1, 1, 1};
};

class StreamOutlet {
 public:
  StreamOutlet(Stream& stream, DeviceCounters& counters, uint8_t port)
      : stream_(&stream), counters_(counters), port_(port) {}

  void set_stream(Stream& stream) { stream_ = &stream; }

  void BeginTurn() {
    steps_ = 32;
    bytes_ = 256 << 10;
    blocked_ = false;
  }
  // Bytes that are staged for a full stream would be thrown away, and staged again without end.
  bool open() const { return !spent() && !blocked_ && stream_->HasRoom(); }
  bool spent() const { return steps_ <= 0 || bytes_ <= 0; }
  // For work that sends nothing.
  void Spend() { --steps_; }

  // It fills in the MSN.
  bool Send(Segment segment) {
    const std::optional<DdpQueue> queue = RuleFor(segment.opcode).queue;
    if (queue) segment.number = numbers_[*queue];
    segment.count = PacketsFor(segment.bytes(), stream_->segment_bytes());
    blocked_ = !stream_->Send(segment);
    if (blocked_) return false;
    if (queue && segment.last) ++numbers_[*queue];
    ++sent_;
    Spend();
    bytes_ -= segment.bytes();
    counters_.CountDeparture(port_, segment.count, segment.bytes());
    return true;
  }
  // A message that is only an RDMAP header.
  template <typename Header>
  bool Send(RdmapOpcode opcode, const Header& header) {
    const typename Header::Bytes bytes = header.Encode();
    return Send({.opcode = opcode, .payload = {bytes}});
  }

  uint64_t sent() const { return sent_; }
  uint32_t next_number(DdpQueue queue) { return numbers_[queue]; }

 private:
  Stream* stream_;
  DeviceCounters& counters_;
  uint8_t port_;
  MessageNumbers numbers_;
  uint64_t sent_ = 0;
  int steps_ = 0;
  int64_t bytes_ = 0;
  bool blocked_ = false;
};

// A Dma gives multiples of this, unless it gives all.
inline constexpr size_t kStreamDmaUnit = 4096;

// What became of a segment: nothing while its copy is under way, and it is then offered again.
using Placement = std::optional<Fault>;

inline Placement PlacementOf(Dma::Outcome outcome, Fault if_failed) {
  if (outcome == Dma::Outcome::kPending) return std::nullopt;
  return outcome == Dma::Outcome::kFailed ? if_failed : Fault::kNone;
}

}  // namespace vrnic::daemon
