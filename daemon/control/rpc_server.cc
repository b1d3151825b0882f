#include "daemon/control/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include "daemon/control/fault_service.h"
#include "daemon/control/services.h"
#include "proto/abi/runtime_dir.h"

namespace vrnic::daemon {
namespace {

// Keeps gRPC's headers out of everything that starts a server.
struct RunningServer final : RpcServer {
  ~RunningServer() override {
    if (server != nullptr) server->Shutdown(std::chrono::system_clock::now());
  }

  std::vector<std::unique_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::Server> server;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& runtime_dir,
                                                            Inventory& inventory,
                                                            ClientRegistry& clients, CmHost& cm,
                                                            FaultHost& faults,
                                                            const std::string& http_address) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto running = std::make_unique<RunningServer>();
  running->services.push_back(MakeVerbsService(clients, faults));
  running->services.push_back(MakeCmService(clients, cm, faults));
  running->services.push_back(MakeFaultsService(faults));
  running->services.push_back(MakeObserveService(inventory, clients));
  running->services.push_back(MakeAdminService(inventory, clients, cm, http_address));

  const std::string path = runtime_dir + "/" + abi::kControlSocket;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + path, grpc::InsecureServerCredentials());
  for (const auto& service : running->services) builder.RegisterService(service.get());
  running->server = builder.BuildAndStart();
  if (running->server == nullptr) return Error(EIO, "cannot serve gRPC on %s", path);
  return running;
}

}  // namespace vrnic::daemon
