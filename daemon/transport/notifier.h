#pragma once

#include <memory>

#include "daemon/transport/congestion.h"
#include "daemon/transport/turn.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

// DCQCN's notification point: answers packets that the network has marked with a CNP.
class CongestionNotifier {
 public:
  bool owes() const { return owed_ != nullptr; }

  void OnMarked(const QueuePair& qp, const Path& path, const Burst& marked, Instant now);
  void Answer(const QueuePair& qp, Turn& turn);

 private:
  struct Notice {
    Path path;
    Qpn qp;
  };

  std::unique_ptr<Notice> owed_;
  Instant quiet_until_{};
};

}  // namespace vrnic::daemon
