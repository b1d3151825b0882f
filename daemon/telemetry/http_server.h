#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "daemon/control/client_registry.h"

namespace httplib {
class Server;
}

namespace vrnic::daemon {

// Serves /metrics.
class HttpServer {
 public:
  // `address` is HOST:PORT. With port 0 the system chooses one.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           const Inventory& inventory,
                                                           const ClientRegistry& clients);
  HttpServer();
  ~HttpServer();

  const std::string& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace vrnic::daemon
