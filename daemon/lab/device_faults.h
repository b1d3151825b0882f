// The faults that are set on one device, and their hooks into its datapath.
#pragma once

#include "daemon/fabric/local_link.h"
#include "daemon/lab/fault_inbox.h"
#include "daemon/lab/fault_lane.h"
#include "daemon/lab/faulty_stream.h"
#include "daemon/verbs/injector.h"

namespace vrnic::daemon {

// It needs the device's shard held throughout, for its destruction too, and outlives the QPs.
class DeviceFaults final : private Injector, private Link, private Switchboard::Detour {
 public:
  DeviceFaults(Device& device, LocalLink& link, Switchboard& switchboard);

  // Takes those of `all` that concern the device. With none, every hook comes out.
  void Arm(const InjectedFaults& all, std::shared_ptr<FaultInbox> inbox);
  // A fault that was left in the inbox has had its effect.
  void Resume(Qpn qp);
  // Whether a partition stops an MPA frame. TCP needs both directions, so either will do.
  bool StopsFrame(uint8_t port, const Gid& peer);

 private:
  bool MayStart(QueuePair& qp, Opcode opcode) override;
  std::optional<Status> FailureOfSend(QueuePair& qp, Opcode opcode) override;
  std::optional<Status> FailureOfReceive(QueuePair& qp) override;
  void OnSendFailed(QueuePair& qp) override;
  void OnConnected(QueuePair& qp) override;
  void OnDestroyed(QueuePair& qp) override;
  bool Send(const Path& path, const Burst& burst) override;
  void Receive(uint8_t port, const Path& path, const Burst& burst) override;

  // Draws the faults that wait for a work request, and returns how many have fired.
  uint32_t Trigger(const QueuePair& qp, const FaultSubject& request);
  std::optional<Status> FailureOf(const QueuePair& qp, const FaultSubject& request);
  void Post(std::shared_ptr<InjectedFault> fault, const QueuePair& qp);

  Device& device_;
  LocalLink& link_;
  Switchboard& switchboard_;
  InjectedFaults faults_;
  std::shared_ptr<FaultInbox> inbox_;
  bool on_packets_ = false;
  FaultLane outbound_;
  FaultLane inbound_;
  FaultyStream::LinkClocks stream_clocks_{};
  // QPs whose next request has been drawn for, and how many effects it still waits for.
  absl::flat_hash_map<Qpn, uint32_t> waiting_;
  absl::flat_hash_map<Qpn, std::shared_ptr<InjectedFault>> failing_;
};

}  // namespace vrnic::daemon
