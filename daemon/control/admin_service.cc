#include "daemon/control/admin_changes.h"
#include "daemon/control/admin_lists.h"
#include "daemon/control/conversions.h"
#include "daemon/control/log.h"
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
    if (model->card_on_roce != nullptr) specs.push_back(specs.back() + ":protocol=roce_v2");
  }
  if (!only.empty()) specs = {only};
  for (const std::string& text : specs) {
    VRNIC_ASSIGN_OR_RETURN(const DeviceSpec spec, DeviceSpec::Parse(text));
    *response.add_models() = ToMessage(spec);
  }
  return absl::OkStatus();
}

// Ends a call that changes something, and logs the change.
grpc::Status Audit(grpc::ServerContext& call, const char* method,
                   const google::protobuf::Message& request, const absl::Status& status) {
  if (status.ok()) {
    LogEvent(LogLevel::kInfo, "admin_change", "made a change",
             {{"method", method}, {"request", request.ShortDebugString()}, {"peer", call.peer()}});
  }
  return Finish(call, status);
}

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(const Served& served) : served_(served) {}

  grpc::Status GetServer(grpc::ServerContext* /*call*/, const v1::GetServerRequest* /*request*/,
                         v1::Server* response) override {
    const ServerStatus::Facts facts = served_.status.Get();
    response->set_version(VRNIC_VERSION);
    response->set_pid(getpid());
    response->set_http_address(facts.http_address);
    response->set_listen_address(facts.listen_address);
    response->set_config_file(facts.config_file);
    response->set_state_dir(facts.state_dir);
    response->set_reloads(facts.reloads);
    response->set_reload_error(facts.reload_error);
    response->set_wire(served_.inventory.wire().on);
    response->set_confine_wire(served_.inventory.wire().confined);
    response->set_shards(served_.inventory.shards());
    for (const DevicePlan& plan : served_.inventory.Plans()) response->add_models(plan.spec.text);
    return grpc::Status::OK;
  }

  grpc::Status ListDevices(grpc::ServerContext* call, const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    return Finish(*call, admin::List(served_.inventory, *request, *response));
  }

  grpc::Status GetStatistics(grpc::ServerContext* call, const v1::GetStatisticsRequest* request,
                             v1::Statistics* response) override {
    return Finish(*call,
                  daemon::GetStatistics(served_.inventory, served_.clients, *request, *response));
  }

  grpc::Status ListClients(grpc::ServerContext* call, const v1::ListClientsRequest* request,
                           v1::ListClientsResponse* response) override {
    return Finish(*call, admin::List(served_.clients, *request, *response));
  }

  grpc::Status ListQps(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListQpsResponse* response) override {
    return Finish(*call, admin::List(served_.inventory, *request, *response));
  }

  grpc::Status ListCqs(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListCqsResponse* response) override {
    return Finish(*call, admin::List(served_.inventory, *request, *response));
  }

  grpc::Status ListFlows(grpc::ServerContext* call, const v1::ListRequest* request,
                         v1::ListFlowsResponse* response) override {
    return Finish(*call, admin::List(served_.inventory, *request, *response));
  }

  grpc::Status ListSrqs(grpc::ServerContext* call, const v1::ListRequest* request,
                        v1::ListSrqsResponse* response) override {
    return Finish(*call, admin::List(served_.inventory, *request, *response));
  }

  grpc::Status ListMrs(grpc::ServerContext* call, const v1::ListRequest* request,
                       v1::ListMrsResponse* response) override {
    return Finish(*call, admin::List(served_.inventory, *request, *response));
  }

  grpc::Status ListModels(grpc::ServerContext* call, const v1::ListModelsRequest* request,
                          v1::ListModelsResponse* response) override {
    return Finish(*call, DescribeModels(request->spec(), *response));
  }

  grpc::Status SetPortState(grpc::ServerContext* call, const v1::SetPortStateRequest* request,
                            v1::Port* response) override {
    return Audit(*call, __func__, *request,
                 admin::SetPortState(served_.inventory, *request, *response));
  }

  grpc::Status SetPortMtu(grpc::ServerContext* call, const v1::SetPortMtuRequest* request,
                          v1::Port* response) override {
    return Audit(*call, __func__, *request,
                 admin::SetPortMtu(served_.inventory, *request, *response));
  }

  grpc::Status AddGid(grpc::ServerContext* call, const v1::GidRequest* request,
                      v1::Port* response) override {
    return Audit(*call, __func__, *request, admin::AddGid(served_.inventory, *request, *response));
  }

  grpc::Status DeleteGid(grpc::ServerContext* call, const v1::GidRequest* request,
                         v1::Port* response) override {
    return Audit(*call, __func__, *request,
                 admin::DeleteGid(served_.inventory, *request, *response));
  }

  grpc::Status CreateDevice(grpc::ServerContext* call, const v1::CreateDeviceRequest* request,
                            v1::DeviceStatus* response) override {
    return Audit(*call, __func__, *request, admin::CreateDevice(served_, *request, *response));
  }

  grpc::Status DeleteDevice(grpc::ServerContext* call, const v1::DeleteDeviceRequest* request,
                            v1::DeviceStatus* response) override {
    return Audit(*call, __func__, *request, admin::DeleteDevice(served_, *request, *response));
  }

  grpc::Status SetQpsPaused(grpc::ServerContext* call, const v1::SetQpsPausedRequest* request,
                            v1::ListQpsResponse* response) override {
    return Audit(*call, __func__, *request,
                 admin::SetQpsPaused(served_.inventory, *request, *response));
  }

  grpc::Status DisconnectClient(grpc::ServerContext* call,
                                const v1::DisconnectClientRequest* request,
                                v1::Client* response) override {
    return Audit(*call, __func__, *request,
                 admin::DisconnectClient(served_.clients, *request, *response));
  }

 private:
  const Served served_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(const Served& served) {
  return std::make_unique<AdminService>(served);
}

}  // namespace vrnic::daemon
