#pragma once

#include <memory>
#include <optional>
#include <string>

#include "daemon/control/client_registry.h"
#include "daemon/control/device_manager.h"
#include "daemon/control/server_status.h"
#include "daemon/control/settings.h"

namespace vrnic::daemon {

class FaultHost;

// What the services work on.
struct Served {
  Inventory& inventory;
  ClientRegistry& clients;
  CmHost& cm;
  FaultHost& faults;
  DeviceManager& devices;
  const ServerStatus& status;
};

// Serves the gRPC API, with health and reflection, on a runtime folder's control socket and
// wherever it is told to listen. Every call but those of the daemon's own user and of `admin_users`
// passes the gate of roles.h.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Served& served);

  // Waits for the calls that are under way.
  virtual ~RpcServer() = default;

  // Takes the control socket's connections from now on.
  virtual void Accept(ipc::UniqueFd listener, const SocketSettings& access) = 0;
  // Starts, changes or ends remote control. A change ends the remote calls that are under way, so
  // that none outlives its credential. After an error it listens as before.
  virtual absl::Status Listen(const std::optional<RemoteSettings>& remote) = 0;
  // As HOST:PORT; empty if there is none.
  virtual std::string listen_address() const = 0;
};

}  // namespace vrnic::daemon
