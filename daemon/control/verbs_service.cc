#include "daemon/control/services.h"
#include "daemon/control/verbs.h"
#include "vrnic/v1/verbs.grpc.pb.h"

namespace vrnic::daemon {
namespace {

class VerbsService final : public v1::Verbs::Service {
 public:
  explicit VerbsService(ClientRegistry& clients) : clients_(clients) {}

#define VRNIC_SERVE_VERB(Method, Request, Response)                               \
  grpc::Status Method(grpc::ServerContext* call, const v1::Request* request,      \
                      v1::Response* response) override {                          \
    return ServeClient(clients_, *call, #Method, *response, [&](Client& client) { \
      return verbs::Method(client, *request, *response);                          \
    });                                                                           \
  }
  VRNIC_FOR_EACH_VERB(VRNIC_SERVE_VERB)
#undef VRNIC_SERVE_VERB

 private:
  ClientRegistry& clients_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeVerbsService(ClientRegistry& clients) {
  return std::make_unique<VerbsService>(clients);
}

}  // namespace vrnic::daemon
