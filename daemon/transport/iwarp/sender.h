// An iWARP QP's own requests: it sends them, places their responses and completes them.
// A Send or a Write is complete once the stream has let go of its bytes; no peer acknowledges it.
#pragma once

#include <cstdint>

#include "daemon/transport/fifo.h"
#include "daemon/transport/iwarp/outlet.h"
#include "daemon/transport/send_cursor.h"
#include "daemon/wire/terminate.h"

namespace vrnic::daemon {

class IwarpSender {
 public:
  IwarpSender(QueuePair& qp, CopyQueue& copies, CopyWaiter& waiter);

  // `ready` is the message that must come before any request.
  void Begin(ReadyToReceive ready) { ready_ = ready; }

  // Sends one segment, or carries out one local operation. Returns false if it cannot now.
  bool Step(StreamOutlet& outlet, bool may_start);
  Placement OnResponse(const Segment& response);
  // Fails the READ or the atomic that the peer's Terminate blames, if there is one.
  void Blame(const TerminateHeader& terminate);
  // Completes what is finished, now that the stream has `released` so many segments.
  // Returns whether there was any.
  bool Retire(uint64_t released);
  // Completes all that is outstanding or posted as flushed.
  void Flush();

  bool idle() const { return flights_.empty(); }
  bool HasPosted() const { return sends_.HasPosted(); }
  bool within_message() const { return sending_ && (offset_ != 0 || halfway_); }
  // Whether the stream has let go of every message that was sent whole.
  bool Settled(uint64_t released) const { return released >= latest_end_; }

 private:
  static constexpr uint64_t kUnfinished = UINT64_MAX;

  struct Flight : StartedRequest {
    uint64_t end = kUnfinished;  // It is finished once the stream has released so many segments.
  };

  // A READ or an atomic that waits for its response.
  struct Fetch {
    std::optional<uint64_t> flight;  // Nothing for a ready-to-receive message.
    uint32_t number;
    Sge sink;  // What is left of it.
  };

  bool SendReady(StreamOutlet& outlet);
  bool Start();
  Fault Check(const Flight& flight) const;
  // Each of these returns false if it has sent nothing.
  bool Transmit(Flight& flight, StreamOutlet& outlet);
  bool SendBytes(Flight& flight, StreamOutlet& outlet);
  bool SendFetch(const Flight& flight, StreamOutlet& outlet);
  void Finish(Flight& flight, const StreamOutlet& outlet);
  Placement Store(Fetch& fetch, const Payload& payload, bool last);

  QueuePair& qp_;
  SendCursor sends_;
  Dma source_;
  Dma sink_;

  ReadyToReceive ready_{};
  Fifo<Flight> flights_;
  Fifo<Fetch> fetches_;
  uint64_t latest_end_ = 0;

  // Of the latest flight.
  bool sending_ = false;
  bool halfway_ = false;  // It takes two messages, for an immediate, and the first has gone.
  uint32_t offset_ = 0;
};

}  // namespace vrnic::daemon
