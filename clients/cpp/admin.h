// Looks at and controls a whole daemon.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "vrnic/v1/admin.pb.h"

namespace vrnic {

// Safe to use from many threads. A `device` is a name or an id in decimal; in a list, "" is all.
class Admin {
 public:
  // Reaches the daemon of `runtime_dir`; by default, that of VRNIC_RUNTIME_DIR or of this user.
  static absl::StatusOr<Admin> Connect(std::string runtime_dir = "");

  absl::StatusOr<v1::Server> GetServer() const;
  absl::StatusOr<std::vector<v1::DeviceStatus>> ListDevices(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Client>> ListClients() const;
  absl::StatusOr<std::vector<v1::Qp>> ListQps(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Cq>> ListCqs(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Mr>> ListMrs(const std::string& device = "") const;
  absl::StatusOr<v1::Port> SetPortState(const std::string& device, uint32_t port,
                                        bool active) const;

 private:
  struct Service;

  std::shared_ptr<Service> service_;
};

}  // namespace vrnic
