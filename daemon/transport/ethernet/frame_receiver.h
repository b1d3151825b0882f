// Stores frames in the receives of a raw packet QP or a work queue.
#pragma once

#include "daemon/memory/dma.h"
#include "daemon/transport/fifo.h"
#include "daemon/transport/receive_cursor.h"
#include "daemon/transport/turn.h"

namespace vrnic::daemon {

class FrameReceiver {
 public:
  FrameReceiver(QueuePair& qp, CopyQueue& copies, CopyWaiter& waiter);
  ~FrameReceiver() { DropWaiting(); }

  void Receive(const Path& path, Burst frame, FrameReport report);
  // Goes on with the frames that have waited for a copy, or for a pause to end.
  void CatchUp();
  void Flush();
  void Reset();

 private:
  struct Waiting {
    HeldBurst frame;
    FrameReport report;
  };

  Handled Store(const Path& path, const Burst& frame, const FrameReport& report);
  // Holds a receive with room for `strides` more, which is 0 unless the queue is a striding one.
  std::optional<Fault> HoldReceive(uint32_t strides);
  void Complete(const FrameReport& report, uint32_t length, uint32_t strides);
  uint32_t StridesLeft() const { return (1U << qp_.ethernet().striding->log_strides) - stride_; }
  void DropWaiting();

  QueuePair& qp_;
  BufferPool& buffers_;
  Dma sink_;
  ReceiveCursor receives_;
  uint32_t stride_ = 0;  // The first that is free in the receive that is held.
  Fifo<Waiting> waiting_;
};

}  // namespace vrnic::daemon
