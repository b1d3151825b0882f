#include <algorithm>

#include "daemon/control/admin_changes.h"
#include "daemon/control/admin_records.h"
#include "daemon/control/conversions.h"
#include "daemon/control/services.h"
#include "daemon/control/statistics.h"
#include "vrnic/v1/admin.grpc.pb.h"

namespace vrnic::daemon {
namespace {

// A card that can speak two protocols is listed with each.
absl::Status DescribeModels(const std::string& only, v1::ListModelsResponse& response) {
  std::vector<std::string> specs;
  for (const Model* model : AllModels()) {
    specs.emplace_back(model->name);
    if (model->card_on_roce != nullptr) specs.push_back(specs.back() + ":protocol=rocev2");
  }
  if (!only.empty()) specs = {only};
  for (const std::string& text : specs) {
    VRNIC_ASSIGN_OR_RETURN(const DeviceSpec spec, DeviceSpec::Parse(text));
    *response.add_models() = ToMessage(spec);
  }
  return absl::OkStatus();
}

template <typename Row>
void SortRows(google::protobuf::RepeatedPtrField<Row>& rows, uint32_t (Row::*number)() const) {
  std::sort(rows.pointer_begin(), rows.pointer_end(), [number](const Row* a, const Row* b) {
    return std::pair(a->owner().device_id(), (a->*number)()) <
           std::pair(b->owner().device_id(), (b->*number)());
  });
}

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(Inventory& inventory, ClientRegistry& clients, CmHost& cm, std::string http_address)
      : inventory_(inventory), clients_(clients), cm_(cm), http_address_(std::move(http_address)) {}

  grpc::Status GetServer(grpc::ServerContext* /*call*/, const v1::GetServerRequest* /*request*/,
                         v1::Server* response) override {
    response->set_version(VRNIC_VERSION);
    response->set_pid(getpid());
    response->set_http_address(http_address_);
    response->set_wire(inventory_.wire());
    response->set_shards(inventory_.shards());
    for (const DeviceSpec& spec : inventory_.specs()) response->add_models(spec.text);
    return grpc::Status::OK;
  }

  grpc::Status ListDevices(grpc::ServerContext* call, const v1::ListRequest* request,
                           v1::ListDevicesResponse* response) override {
    return Finish(*call, List(*request, *response));
  }

  grpc::Status GetStatistics(grpc::ServerContext* call, const v1::GetStatisticsRequest* request,
                             v1::Statistics* response) override {
    return Finish(*call, daemon::GetStatistics(inventory_, clients_, *request, *response));
  }

  grpc::Status ListClients(grpc::ServerContext* /*call*/, const v1::ListClientsRequest* /*request*/,
                           v1::ListClientsResponse* response) override {
    for (const auto& client : clients_.All()) {
      const ClientIdentity& identity = client->identity();
      v1::Client& out = *response->add_clients();
      out.set_id(identity.id);
      out.set_name(identity.name);
      out.set_pid(identity.pid);
      out.set_uid(identity.uid);
      out.set_namespace_id(identity.namespace_id);
      out.set_contexts(client->context_count());
      for (const SocketAddress& address : client->cm_channels().Listeners()) {
        out.add_listeners(address.ToString());
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status ListQps(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListQpsResponse* response) override {
    const absl::Status status = List(*request, *response);
    SortRows(*response->mutable_qps(), &v1::Qp::number);
    return Finish(*call, status);
  }

  grpc::Status ListCqs(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListCqsResponse* response) override {
    const absl::Status status = List(*request, *response);
    SortRows(*response->mutable_cqs(), &v1::Cq::number);
    return Finish(*call, status);
  }

  grpc::Status ListMrs(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListMrsResponse* response) override {
    const absl::Status status = List(*request, *response);
    SortRows(*response->mutable_mrs(), &v1::Mr::key);
    return Finish(*call, status);
  }

  grpc::Status ListModels(grpc::ServerContext* call, const v1::ListModelsRequest* request,
                          v1::ListModelsResponse* response) override {
    return Finish(*call, DescribeModels(request->spec(), *response));
  }

  grpc::Status SetPortState(grpc::ServerContext* call, const v1::SetPortStateRequest* request,
                            v1::Port* response) override {
    return Finish(*call, admin::SetPortState(inventory_, *request, *response));
  }

  grpc::Status SetPortMtu(grpc::ServerContext* call, const v1::SetPortMtuRequest* request,
                          v1::Port* response) override {
    return Finish(*call, admin::SetPortMtu(inventory_, *request, *response));
  }

  grpc::Status AddGid(grpc::ServerContext* call, const v1::GidRequest* request,
                      v1::Port* response) override {
    return Finish(*call, admin::AddGid(inventory_, *request, *response));
  }

  grpc::Status DeleteGid(grpc::ServerContext* call, const v1::GidRequest* request,
                         v1::Port* response) override {
    return Finish(*call, admin::DeleteGid(inventory_, *request, *response));
  }

  grpc::Status DeleteDevice(grpc::ServerContext* call, const v1::DeleteDeviceRequest* request,
                            v1::DeviceStatus* response) override {
    return Finish(*call, admin::DeleteDevice(inventory_, cm_, *request, *response));
  }

  grpc::Status SetQpsPaused(grpc::ServerContext* call, const v1::SetQpsPausedRequest* request,
                            v1::ListQpsResponse* response) override {
    const absl::Status status = admin::SetQpsPaused(inventory_, *request, *response);
    SortRows(*response->mutable_qps(), &v1::Qp::number);
    return Finish(*call, status);
  }

 private:
  template <typename Response>
  absl::Status List(const v1::ListRequest& request, Response& response) {
    VRNIC_ASSIGN_OR_RETURN(const Devices devices, inventory_.Select(request.device()));
    for (const auto& device : devices) {
      const Shard::Hold hold(device->shard());
      Describe(device->device(), response);
    }
    return absl::OkStatus();
  }

  Inventory& inventory_;
  ClientRegistry& clients_;
  CmHost& cm_;
  std::string http_address_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(Inventory& inventory, ClientRegistry& clients,
                                                CmHost& cm, std::string http_address) {
  return std::make_unique<AdminService>(inventory, clients, cm, std::move(http_address));
}

}  // namespace vrnic::daemon
