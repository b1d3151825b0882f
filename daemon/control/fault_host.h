// The daemon's faults, joined to the devices, the clients, a clock and a thread.
//
// Its locks come after a client's, and before those of the connection manager, the inventory and
// the shards. A shard never takes them: what fires there goes into the FaultInbox.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "daemon/control/client_registry.h"
#include "daemon/control/fault_outages.h"
#include "daemon/lab/fault_inbox.h"

namespace vrnic::daemon {

class CmHost;

class FaultHost {
 public:
  struct Order {
    std::string spec;
    Duration at{};
    std::optional<Duration> until;
    std::string origin;
  };

  FaultHost(Inventory& inventory, ClientRegistry& clients, CmHost& cm);
  ~FaultHost();

  // Adds all or none. What is due at once has happened when it returns.
  absl::StatusOr<InjectedFaults> Add(const std::vector<Order>& orders, uint64_t run,
                                     uint32_t owner);
  // With no ids, all. Returns those that it has cleared.
  absl::StatusOr<InjectedFaults> Clear(const std::vector<uint32_t>& ids);
  // It waits for no shard.
  InjectedFaults All() const;

  // Sets the faults on devices that have been made since the last was added.
  void ArmNewDevices();

 private:
  void Run();
  void Arm(const InjectedFaults& faults);
  void Remove(const InjectedFaults& cleared);
  void RemoveOrphans();
  // Does what is due, and returns when more is.
  Instant Advance();
  void FireByItself(const std::shared_ptr<InjectedFault>& fault);
  void TakeEffect(const FiredFault& fired);
  bool Strike(const std::shared_ptr<InjectedFault>& fault,
              const std::shared_ptr<HostedDevice>& hosted, std::optional<Qpn> trigger);

  Inventory& inventory_;
  ClientRegistry& clients_;
  CmHost& cm_;
  const std::shared_ptr<FaultInbox> inbox_ = std::make_shared<FaultInbox>();

  std::mutex mutex_;
  std::map<uint32_t, std::weak_ptr<HostedDevice>> armed_;  // By id, the removed ones too.
  FaultOutages outages_;
  uint32_t added_ = 0;
  bool stopping_ = false;

  mutable std::mutex list_mutex_;
  InjectedFaults faults_;  // A change needs both locks.

  std::thread thread_;
};

}  // namespace vrnic::daemon
