#include "clients/cpp/admin.h"

#include "clients/cpp/rpc.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attachment.h"
#include "vrnic/v1/admin.grpc.pb.h"
#include "vrnic/v1/faults.grpc.pb.h"

namespace vrnic {
namespace {

using AdminStub = v1::Admin::Stub;

template <typename Request>
Request OnlyDevice(const std::string& device) {
  Request request;
  request.set_device(device);
  return request;
}

template <typename Request>
Request AboutPort(const std::string& device, uint32_t port) {
  auto request = OnlyDevice<Request>(device);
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

template <typename Request, typename Response, typename Row>
absl::StatusOr<std::vector<Row>> AllPages(
    const Admin& admin, absl::StatusOr<Response> (Admin::*page)(const Request&) const,
    google::protobuf::RepeatedPtrField<Row>* (Response::*rows)(), Request request) {
  std::vector<Row> all;
  do {
    VRNIC_ASSIGN_OR_RETURN(Response response, (admin.*page)(request));
    std::ranges::move(*(response.*rows)(), std::back_inserter(all));
    request.set_page_token(response.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

}  // namespace

struct Admin::Service {
  Service(std::shared_ptr<grpc::Channel> opened, std::string remote_address)
      : channel(std::move(opened)),
        stub(channel),
        faults(channel),
        address(std::move(remote_address)) {}

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(internal::Method<AdminStub, Request, Response> method,
                                const Request& request) {
    return Advise(internal::Call(stub, method, request));
  }

  template <typename Request>
  absl::StatusOr<std::vector<v1::Fault>> CallFaults(
      internal::Method<v1::Faults::Stub, Request, v1::ListFaultsResponse> method,
      const Request& request) {
    VRNIC_ASSIGN_OR_RETURN(auto list, Advise(internal::Call(faults, method, request)));
    return ToVector(list.mutable_faults());
  }

  // The usual advice, to start a daemon, is no help with a remote one.
  template <typename Response>
  absl::StatusOr<Response> Advise(absl::StatusOr<Response> outcome) const {
    const absl::Status& status = outcome.status();
    if (address.empty() || ErrnoOf(status) != EIO || !absl::IsUnavailable(status)) return outcome;
    return Error(ECONNREFUSED,
                 "%s at %s; check the address, and that both ends use TLS and trust each other's "
                 "certificate",
                 status.message().substr(0, status.message().rfind(';')), address);
  }

  std::shared_ptr<grpc::Channel> channel;
  AdminStub stub;
  v1::Faults::Stub faults;
  std::string address;  // Empty unless it is remote.
};

absl::StatusOr<Admin> Admin::Connect(std::string runtime_dir) {
  if (runtime_dir.empty()) {
    VRNIC_ASSIGN_OR_RETURN(runtime_dir, ipc::DefaultRuntimeDir());
  }
  if (access((runtime_dir + "/" + abi::kControlSocket).c_str(), W_OK) != 0) {
    return ipc::NoDaemonIn(runtime_dir, errno == EACCES ? EACCES : ECONNREFUSED);
  }
  Admin admin;
  admin.service_ = std::make_shared<Service>(v1::OpenChannel(runtime_dir), "");
  return admin;
}

absl::StatusOr<Admin> Admin::Connect(const v1::Remote& remote) {
  VRNIC_ASSIGN_OR_RETURN(const auto channel, v1::OpenChannel(remote));
  Admin admin;
  admin.service_ = std::make_shared<Service>(channel, remote.address);
  return admin;
}

const std::shared_ptr<grpc::Channel>& Admin::channel() const { return service_->channel; }

absl::StatusOr<v1::Server> Admin::GetServer() const {
  return service_->Call(&AdminStub::GetServer, v1::GetServerRequest());
}

absl::StatusOr<std::vector<v1::DeviceStatus>> Admin::ListDevices(const std::string& device) const {
  VRNIC_ASSIGN_OR_RETURN(auto list, service_->Call(&AdminStub::ListDevices,
                                                   OnlyDevice<v1::ListDevicesRequest>(device)));
  return ToVector(list.mutable_devices());
}

absl::StatusOr<v1::Statistics> Admin::GetStatistics(const v1::GetStatisticsRequest& request) const {
  return service_->Call(&AdminStub::GetStatistics, request);
}

absl::StatusOr<std::vector<v1::Client>> Admin::ListClients() const {
  return AllPages(*this, &Admin::ClientPage, &v1::ListClientsResponse::mutable_clients,
                  v1::ListClientsRequest());
}

absl::StatusOr<std::vector<v1::Qp>> Admin::ListQps(const std::string& device) const {
  return AllPages(*this, &Admin::QpPage, &v1::ListQpsResponse::mutable_qps,
                  OnlyDevice<v1::ListRequest>(device));
}

absl::StatusOr<std::vector<v1::Cq>> Admin::ListCqs(const std::string& device) const {
  return AllPages(*this, &Admin::CqPage, &v1::ListCqsResponse::mutable_cqs,
                  OnlyDevice<v1::ListRequest>(device));
}

absl::StatusOr<std::vector<v1::Flow>> Admin::ListFlows(const std::string& device) const {
  return AllPages(*this, &Admin::FlowPage, &v1::ListFlowsResponse::mutable_flows,
                  OnlyDevice<v1::ListRequest>(device));
}

absl::StatusOr<std::vector<v1::Srq>> Admin::ListSrqs(const std::string& device) const {
  return AllPages(*this, &Admin::SrqPage, &v1::ListSrqsResponse::mutable_srqs,
                  OnlyDevice<v1::ListRequest>(device));
}

absl::StatusOr<std::vector<v1::Mr>> Admin::ListMrs(const std::string& device) const {
  return AllPages(*this, &Admin::MrPage, &v1::ListMrsResponse::mutable_mrs,
                  OnlyDevice<v1::ListRequest>(device));
}

absl::StatusOr<v1::ListClientsResponse> Admin::ClientPage(
    const v1::ListClientsRequest& request) const {
  return service_->Call(&AdminStub::ListClients, request);
}

absl::StatusOr<v1::ListQpsResponse> Admin::QpPage(const v1::ListRequest& request) const {
  return service_->Call(&AdminStub::ListQps, request);
}

absl::StatusOr<v1::ListCqsResponse> Admin::CqPage(const v1::ListRequest& request) const {
  return service_->Call(&AdminStub::ListCqs, request);
}

absl::StatusOr<v1::ListFlowsResponse> Admin::FlowPage(const v1::ListRequest& request) const {
  return service_->Call(&AdminStub::ListFlows, request);
}

absl::StatusOr<v1::ListSrqsResponse> Admin::SrqPage(const v1::ListRequest& request) const {
  return service_->Call(&AdminStub::ListSrqs, request);
}

absl::StatusOr<v1::ListMrsResponse> Admin::MrPage(const v1::ListRequest& request) const {
  return service_->Call(&AdminStub::ListMrs, request);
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

absl::StatusOr<v1::Client> Admin::DisconnectClient(uint32_t id) const {
  v1::DisconnectClientRequest request;
  request.set_id(id);
  return service_->Call(&AdminStub::DisconnectClient, request);
}

absl::StatusOr<v1::DeviceStatus> Admin::CreateDevice(
    const std::string& spec, const std::string& name,
    const std::vector<std::string>& allowed_users) const {
  v1::CreateDeviceRequest request;
  request.set_model(spec);
  request.set_name(name);
  request.mutable_allowed_users()->Add(allowed_users.begin(), allowed_users.end());
  return service_->Call(&AdminStub::CreateDevice, request);
}

absl::StatusOr<v1::DeviceStatus> Admin::DeleteDevice(const std::string& device) const {
  return service_->Call(&AdminStub::DeleteDevice, OnlyDevice<v1::DeleteDeviceRequest>(device));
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
