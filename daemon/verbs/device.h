// One emulated card. It and all its objects belong to one shard, and only the thread that holds
// the shard may touch them; the description and the counters are for anyone.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "daemon/verbs/card.h"
#include "daemon/verbs/counters.h"
#include "daemon/verbs/injector.h"
#include "daemon/verbs/key_table.h"
#include "daemon/verbs/number_table.h"
#include "daemon/verbs/object.h"
#include "daemon/verbs/observer.h"
#include "daemon/verbs/port.h"
#include "daemon/verbs/scheduler.h"

namespace vrnic::daemon {

class CompletionQueue;
class Flow;
class QueuePair;
class QpTransport;
class SharedReceiveQueue;
class XrcDomain;

// What the layers above do for a device.
class DeviceHost {
 public:
  virtual Scheduler& scheduler() = 0;
  virtual std::unique_ptr<QpTransport> MakeTransport(QueuePair& qp) = 0;
  // The MAC of the port that has a unicast address, if the device can reach one.
  virtual std::optional<Mac> Resolve(const Gid& destination) = 0;
  // With `wire` on: whether the network leads to an address that no port has.
  virtual absl::Status CheckWireRoute(const Path& /*path*/) { return absl::OkStatus(); }
  // A multicast group gains a member on a port, or loses its last.
  virtual absl::Status JoinGroup(const Gid& /*group*/, uint8_t /*port*/) {
    return absl::OkStatus();
  }
  virtual void LeaveGroup(const Gid& /*group*/) {}
  // A management datagram has reached QP1. It must not block or send. False if it is lost.
  virtual bool ReceiveManagement(const Path& /*path*/, std::span<const std::byte> /*mad*/) {
    return false;
  }

 protected:
  ~DeviceHost() = default;
};

// InfiniBand ports speak the transport of RoCE.
enum class Protocol : uint8_t { kRoce, kIwarp };

struct DeviceDescription {
  uint32_t id = 0;
  uint32_t index = 0;
  std::string name;
  std::string model;
  uint64_t namespace_id = 0;
  std::string fabric;
  uint32_t shard = 0;
  uint32_t ports = 1;
  LinkLayer link = LinkLayer::kEthernet;
  Protocol protocol = Protocol::kRoce;
  Congestion congestion = Congestion::kDcqcn;  // Of a QP that asks for none.
  bool wire = false;
  uint32_t serial_base = 0;  // Sets its MACs and GUID apart from those of other daemons.
  Card card{};
  std::vector<uint16_t> pkeys = {kDefaultPkey};  // The start of each InfiniBand port's table.
};

struct ResolvedAddress {
  Path path;
  Mac mac;
};

class Device {
 public:
  // `observer` may be null.
  Device(DeviceDescription description, DeviceHost& host, Observer* observer);
  Device(const Device&) = delete;

  const DeviceDescription& description() const { return description_; }
  const std::string& name() const { return description_.name; }
  const Limits& limits() const { return description_.card.limits; }
  const Features& features() const { return description_.card.features; }
  uint64_t node_guid() const;
  DeviceHost& host() const { return host_; }
  Observer& observer() const { return observer_; }
  Injector* injector() const { return injector_; }  // Null while no fault is set on it.
  void set_injector(Injector* injector) { injector_ = injector; }
  DeviceCounters& counters() { return counters_; }
  const DeviceCounters& counters() const { return counters_; }

  absl::StatusOr<Port*> FindPort(uint32_t number);
  absl::StatusOr<const GidEntry*> FindGid(uint32_t port_number, uint32_t index);
  // `number` must be a port's.
  Port& port(uint8_t number) { return ports_[number - 1]; }
  const std::vector<Port>& ports() const { return ports_; }
  void SetPortActive(Port& port, bool active);
  // Any bytes that are a path MTU, up to the card's largest.
  void SetPortMtu(Port& port, uint32_t mtu);
  // An administrator's ceiling on that.
  absl::Status LimitPortMtu(Port& port, uint32_t mtu);
  void SetPortAddresses(Port& port, const std::vector<InterfaceAddress>& addresses);

  // Checks a destination as Linux does for an address handle or a QP.
  absl::StatusOr<ResolvedAddress> Resolve(const AddressVector& address);
  // The part of that which does not look at where it leads.
  absl::Status CheckSource(const AddressVector& address);

  absl::Status AttachMulticast(QueuePair& qp, const Gid& group);
  absl::Status DetachMulticast(QueuePair& qp, const Gid& group);
  std::span<const Use<QueuePair>> MembersOf(const Gid& group) const;
  void LeaveAllGroups(const QueuePair& qp);

  // Pauses or resumes the QPs that use `cq`.
  void SetPaused(const CompletionQueue& cq, bool paused);

  // The card is lost: every context is told, and every QP flushes.
  void Fail();
  // The same for good. Its contexts can then only free what they have, and hear nothing more.
  void Remove();
  bool removed() const { return removed_; }  // For any thread.

  void Count(Fault fault) { counters_.faults[static_cast<size_t>(fault)].Add(); }
  // For packets that reach no QP.
  void Count(Drop drop, uint32_t packets, const Evidence& evidence = {});

  // Objects enter and leave these as they are made and destroyed.
  absl::flat_hash_set<Context*>& contexts() { return contexts_; }
  NumberTable<ProtectionDomain>& domains() { return domains_; }
  NumberTable<CompletionQueue>& cqs() { return cqs_; }
  NumberTable<SharedReceiveQueue>& srqs() { return srqs_; }
  NumberTable<QueuePair>& qps() { return qps_; }
  NumberTable<XrcDomain>& xrc_domains() { return xrc_domains_; }
  KeyTable& keys() { return keys_; }
  NumberTable<Flow>& flow_numbers() { return flow_numbers_; }
  std::vector<Flow*>& flows() { return flows_; }  // In the order in which they are tried.
  uint32_t& population(ObjectKind kind) { return population_[static_cast<size_t>(kind)]; }
  uint32_t& open_channels() { return open_channels_; }
  // What its paused QPs have kept of the messages that came for them.
  uint64_t& paused_bytes() { return paused_bytes_; }

 private:
  void RaiseEverywhere(EventType type, uint32_t port);

  const DeviceDescription description_;
  DeviceHost& host_;
  Injector* injector_ = nullptr;
  Observer& observer_;
  DeviceCounters counters_;
  std::vector<Port> ports_;

  absl::flat_hash_set<Context*> contexts_;
  NumberTable<ProtectionDomain> domains_{1};
  NumberTable<CompletionQueue> cqs_{1};
  NumberTable<SharedReceiveQueue> srqs_{1};
  NumberTable<QueuePair> qps_;
  NumberTable<XrcDomain> xrc_domains_{1};
  KeyTable keys_;
  NumberTable<Flow> flow_numbers_{1};
  std::vector<Flow*> flows_;
  std::array<uint32_t, static_cast<size_t>(ObjectKind::kCount)> population_{};
  uint32_t open_channels_ = 0;
  uint64_t paused_bytes_ = 0;
  std::atomic<bool> removed_ = false;
  absl::flat_hash_map<Gid, std::vector<Use<QueuePair>>> groups_;
};

}  // namespace vrnic::daemon
