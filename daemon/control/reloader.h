#pragma once

#include "daemon/control/client_registry.h"
#include "daemon/control/device_manager.h"
#include "daemon/control/rpc_server.h"
#include "daemon/control/server_status.h"
#include "daemon/control/settings.h"

namespace vrnic::daemon {

// What SIGHUP does.
struct Reloader {
  // Reads the settings again, and takes all of them or none. Either outcome is logged.
  void Reload();

  const SettingsSource& source;
  Settings running;
  DeviceManager& devices;
  ClientRegistry& clients;
  RpcServer& rpc;
  ServerStatus& status;
};

}  // namespace vrnic::daemon
