// The seam through which the lab sees what devices do. Each call is made with the shard held, and
// must not block.
#pragma once

#include <atomic>
#include <optional>

#include "daemon/verbs/fault.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon {

class Context;
class Device;
class Object;
class QueuePair;
struct Burst;
struct Segment;

// What was at hand where something went wrong. Any of it may be missing.
struct Evidence {
  // What had arrived, or was to be sent.
  const Path* path = nullptr;
  const Burst* burst = nullptr;
  const Segment* segment = nullptr;
  uint64_t stored = 0;  // How much of its message had come before it.
  const ReceiveRequest* receive = nullptr;
  std::optional<Psn> expected;  // Of a packet that was out of sequence.
  Fault refusal{};              // Why an unreliable message was dropped.

  std::optional<Status> status;          // Of the completion, if not the fault's usual one.
  const WorkRequest* request = nullptr;  // The QP's own.
  std::optional<Psn> peer_expects;       // If its answers fit nothing that was sent.
  // Of a DC target: the way to the initiator concerned, and its number.
  std::pair<const Path*, Qpn> caller{};
};

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void OnModified(const QueuePair& /*qp*/) {}
  virtual void OnDestroyed(const QueuePair& /*qp*/) {}
  // Once for each fault, as soon as it is known.
  virtual void OnFault(const QueuePair& /*qp*/, Fault /*fault*/, const Evidence& /*evidence*/) {}
  virtual void OnSignatureError(const QueuePair& /*qp*/, const SignatureError& /*error*/) {}
  virtual void OnFlushed(const QueuePair& /*qp*/) {}
  // Its send queue has long been held up: by `wait`, or if that is null for want of an enable.
  virtual void OnStalled(const QueuePair& /*qp*/, const QueueMark* /*wait*/) {}
  // A message would have come in its completion, but the address of `buffer` is no pointer.
  virtual void OnScatterAstray(const QueuePair& /*qp*/, const Sge& /*buffer*/) {}
  // `qp` is null unless the packets had reached one.
  virtual void OnDrop(Device& /*device*/, const QueuePair* /*qp*/, Drop /*drop*/,
                      uint32_t /*packets*/, const Evidence& /*evidence*/) {}

  // The next three are called only while this holds.
  bool tracing() const { return tracing_.load(std::memory_order_relaxed); }
  virtual void OnRequest(const QueuePair& /*qp*/, uint32_t /*position*/,
                         const WorkRequest& /*request*/) {}
  virtual void OnCompletion(const QueuePair& /*qp*/, const Completion& /*completion*/) {}
  // `source` is null for an event of a port or of the device.
  virtual void OnEvent(const Context& /*context*/, EventType /*type*/, const Object* /*source*/) {}

  // Likewise. A burst is shown once: where it reaches a device, or where it leaves the daemon.
  bool capturing() const { return capturing_.load(std::memory_order_relaxed); }
  virtual void OnArrival(Device& /*device*/, const Path& /*path*/, const Burst& /*burst*/) {}
  virtual void OnDeparture(Device& /*device*/, const Path& /*path*/, const Burst& /*burst*/) {}

 protected:
  std::atomic<bool> tracing_ = false;
  std::atomic<bool> capturing_ = false;
};

}  // namespace vrnic::daemon
