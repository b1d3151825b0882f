// One direction of a RoCE device's packets, while faults are set on it.
#pragma once

#include <deque>
#include <functional>
#include <list>

#include "absl/container/flat_hash_map.h"
#include "daemon/lab/packet_fate.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

// It keeps copies of what it holds back, so no program's memory waits for it. A QP's requests stay
// in order, and so do its responses, unless a fault reorders them.
class FaultLane final : private Task {
 public:
  // Takes a packet on its way, as Link::Send does.
  using Onward = std::function<bool(uint8_t port, const Path& path, const Burst& burst)>;

  FaultLane(Device& device, const InjectedFaults& faults, bool inbound, Onward onward);

  // Returns false if there is no room now.
  bool Take(uint8_t port, const Path& path, const Burst& burst);
  // Lets all that it holds go on without delay.
  void Hurry();
  void OnDestroyed(Qpn qp);

 private:
  struct Parcel {
    uint8_t port;
    Path path;
    Burst burst;
    std::shared_ptr<const void> bytes;
    Instant due;
    Duration transmission{};
  };
  // A QP, and whether these are its requests.
  using FlowName = std::pair<Qpn, bool>;
  struct Flow {
    FlowName name;
    std::deque<Parcel> parcels;
    std::optional<Parcel> overtaken;
    Duration backlog{};  // On a throttled link.
  };

  void Run() override;
  Flow& FlowOf(const FlowName& name);
  bool HasRoom(const Flow& flow, const Burst& burst) const;
  void Sort(Flow& flow, const Parcel& whole, const PacketFaults& faults, QueuePair* qp);
  void Suffer(Flow& flow, Parcel packet, const PacketFate& fate, QueuePair* qp);
  void Queue(Flow& flow, Parcel parcel);
  // Passes the flow's first parcel on, or asks for a turn when it can.
  bool Release(Flow& flow);

  Device& device_;
  const InjectedFaults& faults_;
  const bool inbound_;
  const Onward onward_;

  std::list<Flow> flows_;  // Those that hold something; the one that has waited longest first.
  absl::flat_hash_map<FlowName, std::list<Flow>::iterator> flows_by_name_;
  size_t held_bytes_ = 0;
  Instant link_free_at_{};
  absl::flat_hash_map<Qpn, Parcel> lost_acknowledgements_;
};

}  // namespace vrnic::daemon
