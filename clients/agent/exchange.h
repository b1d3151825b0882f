// One request of a program, and the reply that is being made for it.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <tuple>

#include "proto/abi/agent.h"
#include "proto/ipc/status.h"
#include "proto/ipc/unique_fd.h"
#include "proto/rpc/call.h"
#include "vrnic/v1/cm.grpc.pb.h"
#include "vrnic/v1/verbs.grpc.pb.h"

namespace vrnic::agent {

using Bytes = std::span<const std::byte>;

template <typename T>
Bytes BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

// The kernel's rule for structures that have grown: what is missing is zero.
template <typename T>
T Decode(Bytes bytes) {
  T value{};
  if (!bytes.empty()) memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

// The daemon's services. A stub registers all its methods when it is made, so they are kept.
using Verbs = v1::Verbs::Stub;
using Cm = v1::ConnectionManager::Stub;
using Services = std::tuple<Verbs, Cm>;

class Exchange {
 public:
  template <typename Stub, typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  Exchange(Services& daemon, const abi::AgentRequest& request, abi::AgentReply& reply);

  const abi::AgentCall& call() const { return request_.call; }
  abi::AgentAnswer& answer() { return reply_.answer; }

  // The program's memory, as far as it came with the request. EFAULT otherwise.
  absl::StatusOr<Bytes> Read(uint64_t address, size_t size) const;

  // Has the library store bytes in the program, or put a datagram into its socket.
  absl::Status Write(uint64_t address, Bytes bytes);

  // A descriptor that goes with the reply.
  ipc::UniqueFd& passed() { return passed_; }

  // Calls the daemon as the client, for something that changes nothing.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Ask(Method<Stub, Request, Response> method, const Request& request) {
    return Invoke(method, request, /*numbered=*/false);
  }

  // The same for a change, which takes effect once however often the request is repeated. There
  // may be only one in an exchange.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Change(Method<Stub, Request, Response> method, const Request& request) {
    return Invoke(method, request, /*numbered=*/true);
  }

  // The devices of the client's network namespace.
  absl::StatusOr<v1::ListVisibleDevicesResponse> ListDevices();

 private:
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Invoke(Method<Stub, Request, Response> method, const Request& request,
                                  bool numbered) {
    grpc::ClientContext context;
    VRNIC_RETURN_IF_ERROR(Identify(context, numbered));
    Stub& stub = std::get<Stub>(daemon_);
    Response response;
    VRNIC_RETURN_IF_ERROR(v1::OutcomeOf(context, (stub.*method)(&context, request, &response)));
    return response;
  }

  absl::Status Identify(grpc::ClientContext& context, bool numbered) const;

  Services& daemon_;
  const abi::AgentRequest& request_;
  abi::AgentReply& reply_;
  ipc::UniqueFd passed_;
};

}  // namespace vrnic::agent
