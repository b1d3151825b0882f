// Reads one RoCEv2 socket of a namespace, and hands each packet to the port that has its address.
#pragma once

#include <vector>

#include "daemon/fabric/switchboard.h"
#include "daemon/verbs/scheduler.h"
#include "daemon/wire/icrc.h"

struct msghdr;

namespace vrnic::daemon {

class WireReceiver final : public Task {
 public:
  // It runs on the shard of `device`, which counts the packets that reach no device.
  WireReceiver(int socket, Device& device, const Directory& directory, Switchboard& switchboard,
               BufferPool& buffers);

  void Run() override;

 private:
  // What the kernel says of a datagram, which may be a run of packets joined (UDP GRO).
  struct Arrival {
    UdpEnds ends;
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 0;
    size_t segment_bytes = 0;
  };

  Arrival Describe(msghdr& message);
  bool Backlogged() const;
  void Receive(const Arrival& arrival, const Payload& datagram, bool backlogged);
  void Forward(const Location& to, const Path& path, const Burst& packet);

  const int socket_;
  Device& device_;
  const Directory& directory_;
  Switchboard& switchboard_;
  BufferPool& buffers_;
  uint32_t overflows_ = 0;

  uint64_t version_ = 0;
  absl::flat_hash_map<Gid, Location> owners_;
  std::vector<Location> ports_;
};

}  // namespace vrnic::daemon
