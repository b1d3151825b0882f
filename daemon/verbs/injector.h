#pragma once

#include <optional>

#include "proto/abi/verbs.h"

namespace vrnic::daemon {

class QueuePair;

// The lab's hold on a device's work requests. A device has one only while a fault is set on it.
// It is called with the shard held, and must not block.
class Injector {
 public:
  // A send request is about to start. If it may not yet, the QP is woken and then asks again.
  virtual bool MayStart(QueuePair& qp, Opcode opcode) = 0;
  // The status with which a request that starts, or a receive that is taken, is to fail.
  virtual std::optional<Status> FailureOfSend(QueuePair& qp, Opcode opcode) = 0;
  virtual std::optional<Status> FailureOfReceive(QueuePair& qp) = 0;
  // Such a send request has completed.
  virtual void OnSendFailed(QueuePair& qp) = 0;

  // An iWARP QP has been given its stream.
  virtual void OnConnected(QueuePair& qp) = 0;
  virtual void OnDestroyed(QueuePair& qp) = 0;

 protected:
  ~Injector() = default;
};

}  // namespace vrnic::daemon
