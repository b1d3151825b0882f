#include "clients/cpp/admin.h"

#include "clients/cpp/rpc.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attachment.h"
#include "vrnic/v1/admin.grpc.pb.h"
#include "vrnic/v1/faults.grpc.pb.h"

namespace vrnic {
namespace {

using AdminStub = v1::Admin::Stub;

v1::ListRequest OnlyDevice(const std::string& device) {
  v1::ListRequest request;
  request.set_device(device);
  return request;
}

template <typename Request>
Request AboutPort(const std::string& device, uint32_t port) {
  Request request;
  request.set_device(device);
  request.set_port(port);
  return request;
}

v1::SetQpsPausedRequest PauseRequest(const std::string& device, bool paused) {
  v1::SetQpsPausedRequest request;
  request.set_device(device);
  request.set_paused(paused);
  return request;
}

template <typename Message>
std::vector<Message> ToVector(google::protobuf::RepeatedPtrField<Message>* messages) {
  return {std::make_move_iterator(messages->begin()), std::make_move_iterator(messages->end())};
}

}  // namespace

struct Admin::Service {
  explicit Service(const std::shared_ptr<grpc::Channel>& opened)
      : channel(opened), stub(channel), faults(channel) {}

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(internal::Method<AdminStub, Request, Response> method,
                                const Request& request) {
    return internal::Call(stub, method, request);
  }

  template <typename Request>
  absl::StatusOr<std::vector<v1::Fault>> CallFaults(
      internal::Method<v1::Faults::Stub, Request, v1::ListFaultsResponse> method,
      const Request& request) {
    VRNIC_ASSIGN_OR_RETURN(auto list, internal::Call(faults, method, request));
    return ToVector(list.mutable_faults());
  }

  std::shared_ptr<grpc::Channel> channel;
  AdminStub stub;
  v1::Faults::Stub faults;
};

absl::StatusOr<Admin> Admin::Connect(std::string runtime_dir) {
  if (runtime_dir.empty()) {
    VRNIC_ASSIGN_OR_RETURN(runtime_dir, ipc::DefaultRuntimeDir());
  }
  if (access((runtime_dir + "/" + abi::kControlSocket).c_str(), W_OK) != 0) {
    const int error = errno;
    return Error(error, "no vrnicd answers in %s (%s); start vrnicd, or use `vrnic run`",
                 runtime_dir, strerror(error));
  }
  Admin admin;
  admin.service_ = std::make_shared<Service>(v1::OpenChannel(runtime_dir));
  return admin;
}

const std::shared_ptr<grpc::Channel>& Admin::channel() const { return service_->channel; }

absl::StatusOr<v1::Server> Admin::GetServer() const {
  return service_->Call(&AdminStub::GetServer, v1::GetServerRequest());
}

absl::StatusOr<std::vector<v1::DeviceStatus>> Admin::ListDevices(const std::string& device) const {
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::ListDevices, OnlyDevice(device)));
  return ToVector(list.mutable_devices());
}

absl::StatusOr<v1::Statistics> Admin::GetStatistics(const v1::GetStatisticsRequest& request) const {
  return service_->Call(&AdminStub::GetStatistics, request);
}

absl::StatusOr<std::vector<v1::Client>> Admin::ListClients() const {
  VRNIC_ASSIGN_OR_RETURN(auto list,
                         service_->Call(&AdminStub::ListClients, v1::ListClientsRequest()));
  return ToVector(list.mutable_clients());
}

absl::StatusOr<std::vector<v1::Qp>> Admin::ListQps(const std::string& device) const {
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::ListQps, OnlyDevice(device)));
  return ToVector(list.mutable_qps());
}

absl::StatusOr<std::vector<v1::Cq>> Admin::ListCqs(const std::string& device) const {
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::ListCqs, OnlyDevice(device)));
  return ToVector(list.mutable_cqs());
}

absl::StatusOr<std::vector<v1::Mr>> Admin::ListMrs(const std::string& device) const {
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::ListMrs, OnlyDevice(device)));
  return ToVector(list.mutable_mrs());
}

absl::StatusOr<v1::Port> Admin::SetPortState(const std::string& device, uint32_t port,
                                             bool active) const {
  auto request = AboutPort<v1::SetPortStateRequest>(device, port);
  request.set_active(active);
  return service_->Call(&AdminStub::SetPortState, request);
}

absl::StatusOr<v1::Port> Admin::SetPortMtu(const std::string& device, uint32_t port,
                                           uint32_t mtu) const {
  auto request = AboutPort<v1::SetPortMtuRequest>(device, port);
  request.set_mtu(mtu);
  return service_->Call(&AdminStub::SetPortMtu, request);
}

absl::StatusOr<v1::Port> Admin::AddGid(const std::string& device, uint32_t port,
                                       const std::string& address) const {
  auto request = AboutPort<v1::GidRequest>(device, port);
  request.set_address(address);
  return service_->Call(&AdminStub::AddGid, request);
}

absl::StatusOr<v1::Port> Admin::DeleteGid(const std::string& device, uint32_t port,
                                          const std::string& address) const {
  auto request = AboutPort<v1::GidRequest>(device, port);
  request.set_address(address);
  return service_->Call(&AdminStub::DeleteGid, request);
}

absl::StatusOr<v1::DeviceStatus> Admin::DeleteDevice(const std::string& device) const {
  v1::DeleteDeviceRequest request;
  request.set_device(device);
  return service_->Call(&AdminStub::DeleteDevice, request);
}

absl::StatusOr<std::vector<v1::Qp>> Admin::SetQpPaused(const std::string& device, uint32_t qp,
                                                       bool paused) const {
  v1::SetQpsPausedRequest request = PauseRequest(device, paused);
  request.set_qp(qp);
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::SetQpsPaused, request));
  return ToVector(list.mutable_qps());
}

absl::StatusOr<std::vector<v1::Qp>> Admin::SetCqPaused(const std::string& device, uint32_t cq,
                                                       bool paused) const {
  v1::SetQpsPausedRequest request = PauseRequest(device, paused);
  request.set_cq(cq);
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::SetQpsPaused, request));
  return ToVector(list.mutable_qps());
}

absl::StatusOr<std::vector<v1::Model>> Admin::ListModels(const std::string& spec) const {
  v1::ListModelsRequest request;
  request.set_spec(spec);
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::ListModels, request));
  return ToVector(list.mutable_models());
}

absl::StatusOr<v1::Fault> Admin::AddFault(const std::string& spec) const {
  v1::AddFaultsRequest request;
  request.add_faults()->set_spec(spec);
  VRNIC_ASSIGN_OR_RETURN(const std::vector<v1::Fault> added, AddFaults(request));
  if (added.size() != 1) return Error(EPROTO, "vrnicd added %d faults, not one", added.size());
  return added.front();
}

absl::StatusOr<std::vector<v1::Fault>> Admin::AddFaults(const v1::AddFaultsRequest& request) const {
  return service_->CallFaults(&v1::Faults::Stub::AddFaults, request);
}

absl::StatusOr<std::vector<v1::Fault>> Admin::ListFaults() const {
  return service_->CallFaults(&v1::Faults::Stub::ListFaults, v1::ListFaultsRequest());
}

absl::StatusOr<std::vector<v1::Fault>> Admin::ClearFaults(const std::vector<uint32_t>& ids) const {
  v1::ClearFaultsRequest request;
  request.mutable_ids()->Add(ids.begin(), ids.end());
  return service_->CallFaults(&v1::Faults::Stub::ClearFaults, request);
}

}  // namespace vrnic
