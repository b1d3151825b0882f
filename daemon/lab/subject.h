// Whom an observation is about, and which observations a reader wants.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/verbs/client_identity.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"
#include "daemon/verbs/xrc.h"

namespace vrnic::daemon {

// It outlasts what it names. Whatever is unknown is 0 or empty.
struct Subject {
  static Subject Of(const Device& device) { return {device.description().id, device.name()}; }
  static Subject Of(const Context& context) {
    return {context.device().description().id, context.device().name(), context.identity()};
  }
  static Subject Of(const Context& context, Qpn qp) {
    Subject subject = Of(context);
    subject.qp = static_cast<uint32_t>(qp);
    return subject;
  }
  static Subject Of(const QueuePair& qp) { return Of(qp.context(), qp.number()); }
  static Subject Of(const QpHandle& handle) { return Of(handle.context(), handle.qp().number()); }

  uint32_t device_id = 0;
  std::string device;
  ClientIdentity client;
  uint32_t qp = 0;
};

// Whatever is 0 or empty leaves nothing out.
struct Scope {
  bool HasDevice(uint32_t id) const {
    return devices.empty() || std::ranges::count(devices, id) != 0;
  }
  bool Has(const Subject& subject) const {
    return HasDevice(subject.device_id) && (client == 0 || client == subject.client.id) &&
           (qp == 0 || qp == subject.qp) && (run == 0 || subject.client.Within(run));
  }

  std::vector<uint32_t> devices;
  uint32_t client = 0;
  uint32_t qp = 0;
  uint64_t run = 0;
};

// Nanoseconds since 1970.
inline int64_t WallTime() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace vrnic::daemon
