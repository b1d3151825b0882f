// The methods that attached clients call, and what is done around each, whether it comes as a gRPC
// call of its own or through the Relay service.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "daemon/control/client_registry.h"
#include "proto/rpc/methods.h"

namespace vrnic::daemon {

class FaultHost;

class ClientCalls {
 public:
  using Message = google::protobuf::Message;

  struct Method {
    std::string_view name;  // Such as "Verbs.CreateQp".
    const Message* blank_request;
    const Message* blank_response;
    std::function<absl::Status(Client&, const Message& request, Message& response)> handler;
  };

  ClientCalls(ClientRegistry& clients, FaultHost& faults) : clients_(clients), faults_(faults) {}

  const ClientRegistry& clients() const { return clients_; }

  // Only before calls are served.
  template <typename Request, typename Response, typename Handler>
  void Add(v1::Method<Request, Response> method, std::string_view name, Handler handler) {
    methods_[method.path] = {name, &Request::default_instance(), &Response::default_instance(),
                             [handler](Client& client, const Message& request, Message& response) {
                               return handler(client, static_cast<const Request&>(request),
                                              static_cast<Response&>(response));
                             }};
  }

  // Null if there is none.
  const Method* Find(std::string_view path) const;

  // Needs the client's call lock. If `number` is that of the client's latest numbered call, this is
  // a repeat, and gets the first answer again.
  absl::Status Run(Client& client, const Method& method, const std::string& number,
                   const Message& request, Message& response);

 private:
  ClientRegistry& clients_;
  FaultHost& faults_;
  absl::flat_hash_map<std::string_view, Method> methods_;
};

}  // namespace vrnic::daemon
