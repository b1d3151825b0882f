// One request of a program, and the reply that is being made for it.
#pragma once

#include <cstring>
#include <span>
#include <string>

#include "clients/agent/relay.h"
#include "proto/abi/agent.h"
#include "proto/ipc/status.h"
#include "proto/ipc/unique_fd.h"
#include "proto/rpc/methods.h"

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

using Verbs = v1::VerbMethods;
using Cm = v1::CmMethods;

class Exchange {
 public:
  Exchange(Relay& daemon, const abi::AgentRequest& request, abi::AgentReply& reply);

  const abi::AgentCall& call() const { return request_.call; }
  abi::AgentAnswer& answer() { return reply_.answer; }

  // The program's memory, as far as it came with the request. EFAULT otherwise.
  absl::StatusOr<Bytes> Read(uint64_t address, size_t size) const;

  // Has the library store bytes in the program, or put a datagram into its socket.
  absl::Status Write(uint64_t address, Bytes bytes);

  // A descriptor that goes with the reply.
  ipc::UniqueFd& passed() { return passed_; }

  // Calls the daemon as the client, for something that changes nothing.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(v1::Method<Request, Response> method, const Request& request) {
    return Invoke(method, request, std::nullopt);
  }

  // The same for a change, which takes effect once however often the request is repeated. There
  // may be only one in an exchange.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Change(v1::Method<Request, Response> method, const Request& request) {
    return Invoke(method, request, call().number);
  }

  // The devices of the client's network namespace.
  absl::StatusOr<v1::ListVisibleDevicesResponse> ListDevices();

 private:
  template <typename Request, typename Response>
  absl::StatusOr<Response> Invoke(v1::Method<Request, Response> method, const Request& request,
                                  std::optional<uint64_t> number) {
    const std::string_view token(call().token, strnlen(call().token, sizeof call().token));
    Response response;
    VRNIC_RETURN_IF_ERROR(daemon_.Call(token, method.path, number, request, response));
    return response;
  }

  Relay& daemon_;
  const abi::AgentRequest& request_;
  abi::AgentReply& reply_;
  ipc::UniqueFd passed_;
};

}  // namespace vrnic::agent
