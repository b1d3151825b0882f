// Connection management, joined to the devices, a clock and a thread for each protocol.
//
// Its lock comes after a client's, and before the inventory's and the shards'. A shard never takes
// it: what reaches QP1 goes into the ManagementInbox, and the end of an iWARP connection into
// a list of its own.
#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "daemon/cm/ib_cm.h"
#include "daemon/cm/rdma_cm.h"
#include "daemon/control/inventory.h"
#include "daemon/control/iwarp_lines.h"

namespace vrnic::daemon {

class CmHost final : private Topology, private MadSender {
 public:
  // Holds the lock for a call, and then sends what the call left to send.
  class Hold {
   public:
    explicit Hold(CmHost& host);
    ~Hold();

    RdmaCm& operator*() const { return host_.rdma_cm_; }
    RdmaCm* operator->() const { return &host_.rdma_cm_; }

   private:
    CmHost& host_;
    const std::lock_guard<std::mutex> lock_;
  };

  CmHost(Engine& engine, Inventory& inventory);
  ~CmHost();

 private:
  struct Outgoing {
    Path path;
    std::shared_ptr<const Mad> mad;
  };
  // It keeps the device, so that the last words of a namespace's last client are still sent.
  using Outboxes = std::map<std::shared_ptr<HostedDevice>, std::deque<Outgoing>>;

  std::vector<LocalAddress> AddressesOf(uint64_t namespace_id) override;
  bool Reaches(const LocalAddress& from, const Gid& destination) override;
  std::optional<Gid> SourceOnWire(uint64_t namespace_id, const std::optional<Gid>& source,
                                  const Gid& destination, uint32_t scope) override;
  void Send(const Route& route, const Mad& mad) override;

  std::shared_ptr<HostedDevice> FindDevice(uint64_t namespace_id, uint32_t id) const;
  void Advance();
  void Run();
  void RunIwarp();
  // Sends and receives, and returns when that is next due.
  Instant Exchange();
  void Flush();

  Engine& engine_;
  Inventory& inventory_;

  std::mutex mutex_;
  IbCm ib_cm_;
  IwarpLines iwarp_;
  RdmaCm rdma_cm_;
  Outboxes outboxes_;
  Instant wakes_at_ = kNever;
  bool stopping_ = false;
  std::thread thread_;
  std::thread iwarp_thread_;
};

}  // namespace vrnic::daemon
