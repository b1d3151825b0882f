// What a network namespace's kernel says of its routes and interfaces. There is one for each
// namespace while `wire` is on. Safe to use from any thread, and no call waits.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/verbs/port.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

class Network {
 public:
  // `routes` is a NETLINK_ROUTE socket of the namespace.
  Network(ipc::UniqueFd routes, bool is_own) : routes_(std::move(routes)), is_own_(is_own) {}

  // The daemon is in it, and so can open its sockets without a client's help.
  bool is_own() const { return is_own_; }

  void SetAddresses(std::vector<InterfaceAddress> addresses);

  // The address from which packets reach another machine: `source` if that can, or else the
  // kernel's choice. `scope` is the interface of a link-local destination.
  absl::StatusOr<Gid> SourceTowards(const Gid& destination, const std::optional<Gid>& source,
                                    uint32_t scope = 0) const;
  // The smallest MTU among the interfaces that have these addresses, loopback aside.
  std::optional<uint32_t> MtuOf(const std::vector<InterfaceAddress>& addresses) const;

 private:
  const InterfaceAddress* Find(const Gid& gid) const;

  const ipc::UniqueFd routes_;
  const bool is_own_;

  mutable std::mutex mutex_;
  std::vector<InterfaceAddress> addresses_;
  mutable uint32_t requests_ = 0;
};

// Whether a descriptor that a client has passed is a socket of this kind.
bool IsSocketOf(int socket, int domain, int protocol);

}  // namespace vrnic::daemon
