#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "daemon/control/dashboard_data.h"

namespace httplib {
class Server;
}

namespace vrnic::daemon {

// Serves what routes.h lists.
class HttpServer {
 public:
  // `address` is HOST:PORT. With port 0 the system chooses one.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           const Watched& watched);
  HttpServer();
  ~HttpServer();

  const std::string& address() const { return address_; }
  // Whether clients can attach.
  void SetReady(bool ready) { ready_ = ready; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace vrnic::daemon
