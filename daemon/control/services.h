// The gRPC services, and what their methods have in common.
#pragma once

#include <grpcpp/impl/codegen/service_type.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>

#include "daemon/control/client_calls.h"
#include "daemon/control/rpc_server.h"

namespace vrnic::daemon {

// These two add their methods to `calls`.
std::unique_ptr<grpc::Service> MakeVerbsService(ClientCalls& calls);
std::unique_ptr<grpc::Service> MakeCmService(ClientCalls& calls, CmHost& host);
std::unique_ptr<grpc::Service> MakeRelayService(ClientCalls& calls);
std::unique_ptr<grpc::Service> MakeObserveService(Inventory& inventory, ClientRegistry& clients);
std::unique_ptr<grpc::Service> MakeAdminService(const Served& served);
std::unique_ptr<grpc::Service> MakeHealthService();

// Ends a call with the status's sentence and errno.
grpc::Status Finish(grpc::ServerContext& call, const absl::Status& status);

// A sentence may quote what the caller sent, and gRPC's trailers are limited in size.
std::string SentenceOf(const absl::Status& status);

// The client whose token the call carries, or null.
std::shared_ptr<Client> CallerOf(const ClientCalls& calls, const grpc::ServerContext& call);
// Ends a call that has no such client, or whose client has ended.
grpc::Status RefuseStranger(grpc::ServerContext& call);

// Serves a method of `calls` that comes as a gRPC call of its own.
grpc::Status ServeClient(ClientCalls& calls, grpc::ServerContext& call, std::string_view path,
                         const google::protobuf::Message& request,
                         google::protobuf::Message& response);

}  // namespace vrnic::daemon
