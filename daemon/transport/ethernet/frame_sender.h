// Makes frames of a raw packet QP's sends. A send completes once its last frame is on the link.
#pragma once

#include <optional>

#include "daemon/memory/dma.h"
#include "daemon/transport/send_cursor.h"
#include "daemon/transport/turn.h"

namespace vrnic::daemon {

class FrameSender {
 public:
  FrameSender(QueuePair& qp, CopyQueue& copies, CopyWaiter& waiter);

  void Advance(Turn& turn);
  void Flush();
  void Reset();
  // The client may have changed requests that have yet to start.
  void Reread() {
    if (idle()) sends_.Reread();
  }
  bool idle() const { return !started_; }

 private:
  // Returns false if the request has to wait. Otherwise it is over, or a frame further on.
  bool SendFrame(Turn& turn);
  // How many of the request's bytes after `sent_` go in the next frame.
  uint32_t NextFrameBytes(uint32_t left) const;
  bool Fail(Fault fault);

  QueuePair& qp_;
  Dma source_;
  SendCursor sends_;
  bool started_ = false;
  StartedRequest current_{};
  bool finished_ = false;
  // Of the current request: how many frames have gone, and how many bytes after any headers.
  uint32_t frames_ = 0;
  uint32_t sent_ = 0;
};

}  // namespace vrnic::daemon
