// Looks at and controls a whole daemon.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/rpc/remote.h"
#include "vrnic/v1/admin.pb.h"
#include "vrnic/v1/faults.pb.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace vrnic {

// Safe to use from many threads. A `device` is a name or an id in decimal; in a list, "" is all.
class Admin {
 public:
  // Reaches the daemon of `runtime_dir`; by default, that of VRNIC_RUNTIME_DIR or of this user.
  static absl::StatusOr<Admin> Connect(std::string runtime_dir = "");
  // Only a call shows whether the daemon answers, and takes the credentials.
  static absl::StatusOr<Admin> Connect(const v1::Remote& remote);

  absl::StatusOr<v1::Server> GetServer() const;
  absl::StatusOr<std::vector<v1::DeviceStatus>> ListDevices(const std::string& device = "") const;
  absl::StatusOr<v1::Statistics> GetStatistics(const v1::GetStatisticsRequest& request = {}) const;
  absl::StatusOr<std::vector<v1::Client>> ListClients() const;
  absl::StatusOr<std::vector<v1::Qp>> ListQps(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Cq>> ListCqs(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Srq>> ListSrqs(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Mr>> ListMrs(const std::string& device = "") const;
  absl::StatusOr<std::vector<v1::Flow>> ListFlows(const std::string& device = "") const;
  // The same lists with filters, a page at a time.
  absl::StatusOr<v1::ListClientsResponse> ClientPage(const v1::ListClientsRequest& request) const;
  absl::StatusOr<v1::ListQpsResponse> QpPage(const v1::ListRequest& request) const;
  absl::StatusOr<v1::ListCqsResponse> CqPage(const v1::ListRequest& request) const;
  absl::StatusOr<v1::ListSrqsResponse> SrqPage(const v1::ListRequest& request) const;
  absl::StatusOr<v1::ListMrsResponse> MrPage(const v1::ListRequest& request) const;
  absl::StatusOr<v1::ListFlowsResponse> FlowPage(const v1::ListRequest& request) const;
  absl::StatusOr<v1::Client> DisconnectClient(uint32_t id) const;
  absl::StatusOr<v1::Port> SetPortState(const std::string& device, uint32_t port,
                                        bool active) const;
  absl::StatusOr<v1::Port> SetPortMtu(const std::string& device, uint32_t port, uint32_t mtu) const;
  // `address` is an IPv4 or IPv6 address.
  absl::StatusOr<v1::Port> AddGid(const std::string& device, uint32_t port,
                                  const std::string& address) const;
  absl::StatusOr<v1::Port> DeleteGid(const std::string& device, uint32_t port,
                                     const std::string& address) const;
  // With no name, the daemon chooses one. Users are names or numbers.
  absl::StatusOr<v1::DeviceStatus> CreateDevice(
      const std::string& spec, const std::string& name = "",
      const std::vector<std::string>& allowed_users = {}) const;
  absl::StatusOr<v1::DeviceStatus> DeleteDevice(const std::string& device) const;
  // Each takes a number, and returns the QPs that it paused or resumed.
  absl::StatusOr<std::vector<v1::Qp>> SetQpPaused(const std::string& device, uint32_t qp,
                                                  bool paused) const;
  absl::StatusOr<std::vector<v1::Qp>> SetCqPaused(const std::string& device, uint32_t cq,
                                                  bool paused) const;
  // All the cards, or the one that a SPEC describes.
  absl::StatusOr<std::vector<v1::Model>> ListModels(const std::string& spec = "") const;

  // docs/faults.md has the SPECs. Each returns the faults that it added, found or cleared.
  absl::StatusOr<v1::Fault> AddFault(const std::string& spec) const;
  absl::StatusOr<std::vector<v1::Fault>> AddFaults(const v1::AddFaultsRequest& request) const;
  absl::StatusOr<std::vector<v1::Fault>> ListFaults() const;
  // With no ids, all.
  absl::StatusOr<std::vector<v1::Fault>> ClearFaults(const std::vector<uint32_t>& ids = {}) const;

 private:
  friend class Observe;
  struct Service;

  const std::shared_ptr<grpc::Channel>& channel() const;

  std::shared_ptr<Service> service_;
};

}  // namespace vrnic
