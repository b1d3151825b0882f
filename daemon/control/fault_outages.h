// The ports and addresses that faults have taken, and must give back.
#pragma once

#include "daemon/engine/hosted_device.h"
#include "daemon/lab/injected_fault.h"

namespace vrnic::daemon {

class FaultOutages {
 public:
  // On port `only`, or with 0 on each. It needs the shard held. Returns false if nothing changed.
  bool Begin(const std::shared_ptr<InjectedFault>& fault,
             const std::shared_ptr<HostedDevice>& device, uint32_t only);
  // Ends those whose time is over. It holds the shards by itself.
  void Mend(Instant now);
  Instant deadline() const;

 private:
  struct Outage {
    Instant end() const { return std::min(until, fault->ends()); }

    std::shared_ptr<InjectedFault> fault;
    std::weak_ptr<HostedDevice> device;
    uint32_t device_id;
    uint8_t port;
    Instant until = kNever;
    // Of a GID change.
    std::optional<Gid> taken;
    std::optional<Gid> given;
  };

  static bool Take(HostedDevice& device, Outage& outage);
  void GiveBack(HostedDevice& device, const Outage& outage) const;
  bool KeepsDown(const HostedDevice& device, uint8_t port) const;

  std::vector<Outage> outages_;
};

}  // namespace vrnic::daemon
