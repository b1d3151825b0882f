// A device's way out to other machines, as RoCEv2. Packets gather while tasks run, and leave in one
// system call, with each run of equal ones as a single datagram for the kernel to cut (UDP GSO).
#pragma once

#include <sys/socket.h>

#include <vector>

#include "daemon/fabric/roce_sockets.h"
#include "daemon/fabric/socket_address.h"
#include "daemon/transport/link.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

// It needs the device's shard held throughout, for its destruction too.
class WireLink final : public Link, private Task {
 public:
  WireLink(Device& device, RoceSockets& sockets);
  ~WireLink() override;

  bool Send(const Path& path, const Burst& burst) override;
  std::optional<uint32_t> Capacity(const Path& path) override;

  // Follow the device's multicast groups.
  absl::Status Join(const Gid& group, uint8_t port);
  void Leave(const Gid& group);

 private:
  // Packets to one place, all as long as the first, except that the last may be shorter.
  struct Batch {
    bool Takes(const Path& other, uint8_t other_class, size_t packet_bytes) const;

    Path path;
    uint8_t traffic_class = 0;  // With the ECN bits.
    uint16_t packets = 0;
    uint16_t segment_bytes = 0;
    size_t offset = 0;
    size_t bytes = 0;
  };

  // What sendmmsg takes for a batch.
  struct Envelope {
    IpSocketAddress destination;
    iovec data;
    alignas(cmsghdr) std::array<char, 128> control;
  };

  void Run() override;
  void Append(const Path& path, const Burst& packet);
  // Returns false if the socket had no room for everything.
  bool Flush();
  msghdr Address(const Batch& batch, Envelope& envelope) const;
  void OnRefused(const Batch& batch, int error);
  uint32_t InterfaceOf(const Path& path) const;

  Device& device_;
  RoceSockets& sockets_;
  bool segmentation_works_ = true;

  std::vector<std::byte> staged_;
  size_t staged_bytes_ = 0;
  std::vector<Batch> batches_;
  size_t batches_sent_ = 0;

  absl::flat_hash_map<Gid, std::vector<uint32_t>> joined_;  // The interfaces of each group.
};

}  // namespace vrnic::daemon
