// An iWARP stream, with packet faults as they appear through TCP.
#pragma once

#include <array>
#include <deque>

#include "daemon/lab/packet_fate.h"
#include "daemon/transport/iwarp/stream.h"

namespace vrnic::daemon {

// A segment that is lost is sent again after a timeout, and all behind it waits. So is one that is
// damaged, unless MPA has a CRC with which to find the damage that TCP's checksum lets through.
class FaultyStream final : public Stream {
 public:
  // The shortest that Linux's TCP waits.
  static constexpr Duration kRetransmissionTimeout = std::chrono::milliseconds(200);

  // When a device's throttled link is next free: outbound, and then inbound.
  using LinkClocks = std::array<Instant, 2>;

  // With `peeked`, the oldest arrival of `carrier` has been given out already.
  FaultyStream(std::unique_ptr<Stream> carrier, bool peeked, QueuePair& qp,
               const InjectedFaults& faults, LinkClocks& clocks);
  ~FaultyStream() override;

  void Serve(Task& user) override { carrier_->Serve(user); }
  bool HasRoom() override;
  bool Send(const Segment& segment) override;
  void Flush() override;
  uint64_t released() const override { return carrier_->released(); }
  uint32_t segment_bytes() const override { return carrier_->segment_bytes(); }
  void Close(const Segment* last) override;
  const Arrival* Peek() override;
  void Pop() override;
  Ending ending() const override;

 private:
  struct Copy {
    Arrival arrival;
    std::shared_ptr<const void> bytes;
    Instant due{};
    Instant lost_since = kNever;
  };
  struct Line {
    bool inbound;
    std::deque<Copy> copies;
    size_t bytes = 0;
  };

  static Copy CopyOf(const Arrival& arrival);
  PacketFaults FaultsOn(const Line& line, const Segment& segment) const;
  void Push(Line& line, const Arrival& arrival, const PacketFaults& faults);
  void Suffer(const Line& line, Copy& copy, const PacketFaults& faults);
  // The first of the line, if its time has come.
  const Arrival* Due(Line& line);
  static void Remove(Line& line);
  void CloseIfDrained();
  Instant now() const;

  const std::unique_ptr<Stream> carrier_;
  QueuePair& qp_;
  const InjectedFaults& faults_;
  LinkClocks& clocks_;
  Line outgoing_{false};
  Line incoming_{true};
  bool passing_;  // The arrival that was given out is the carrier's own.
  bool timed_out_ = false;
  bool closing_ = false;
  std::optional<Copy> last_;
};

}  // namespace vrnic::daemon
