// The transport of a raw packet QP or a work queue. Nothing is acknowledged or sent again.
#pragma once

#include "daemon/transport/ethernet/frame_receiver.h"
#include "daemon/transport/ethernet/frame_sender.h"

namespace vrnic::daemon {

class EthernetEndpoint final : public QpTransport, private CopyWaiter {
 public:
  EthernetEndpoint(QueuePair& qp, Scheduler& scheduler, CopyQueue& copies, Link& link);
  ~EthernetEndpoint() override;

  FrameReceiver& receiver() { return receiver_; }

  void Run() override;
  bool HasNewWork() override { return qp_.HasNewPosts(); }
  void Settle() override {}
  void OnModified(QpState previous) override;
  Psn next_send_psn() const override { return {}; }
  Psn next_receive_psn() const override { return {}; }

 private:
  void OnCopyFinished() override;
  // Does what the QP's state calls for, apart from sending.
  void FollowState();

  QueuePair& qp_;
  Link& link_;
  FrameSender sender_;
  FrameReceiver receiver_;
  bool has_sent_ = false;
};

}  // namespace vrnic::daemon
