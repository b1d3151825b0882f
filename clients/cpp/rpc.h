// One call of the API, as a function of its request. Internal to libvrnic.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "proto/ipc/status.h"
#include "proto/rpc/call.h"

namespace vrnic::internal {

template <typename Stub, typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Stub& stub, Method<Stub, Request, Response> method,
                              const Request& request, const std::string& token = "") {
  grpc::ClientContext call;
  v1::PrepareCall(call, token);
  Response response;
  VRNIC_RETURN_IF_ERROR(v1::OutcomeOf(call, (stub.*method)(&call, request, &response)));
  return response;
}

}  // namespace vrnic::internal
