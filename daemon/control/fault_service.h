// Faults in the API: the Faults service, and the calls of other services that faults refuse.
#pragma once

#include <grpcpp/impl/service_type.h>

#include "daemon/control/fault_host.h"
#include "vrnic/v1/faults.pb.h"

namespace vrnic::daemon {

std::unique_ptr<grpc::Service> MakeFaultsService(FaultHost& host);

void DescribeFaults(const InjectedFaults& faults, v1::ListFaultsResponse& response);

// The error with which a fault refuses a client's call, if one does. `method` is as in kVerbWords.
absl::Status InjectedRefusal(FaultHost& host, Client& client, std::string_view method,
                             const google::protobuf::Message& request);

}  // namespace vrnic::daemon
