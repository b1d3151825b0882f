#pragma once

#include <memory>
#include <string>

#include "daemon/control/client_registry.h"

namespace vrnic::daemon {

class FaultHost;

// Serves the gRPC API, with health and reflection, on a runtime folder's control socket.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const std::string& runtime_dir,
                                                          Inventory& inventory,
                                                          ClientRegistry& clients, CmHost& cm,
                                                          FaultHost& faults,
                                                          const std::string& http_address);

  // Waits for the calls that are under way.
  virtual ~RpcServer() = default;
};

}  // namespace vrnic::daemon
