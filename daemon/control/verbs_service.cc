#include "daemon/control/services.h"
#include "daemon/control/verbs.h"
#include "vrnic/v1/verbs.grpc.pb.h"

namespace vrnic::daemon {
namespace {

class VerbsService final : public v1::Verbs::Service {
 public:
  explicit VerbsService(ClientCalls& calls) : calls_(calls) {
#define VRNIC_ADD_VERB(Name, Request, Response) \
  calls.Add(v1::VerbMethods::k##Name, "Verbs." #Name, verbs::Name);
    VRNIC_FOR_EACH_VERB(VRNIC_ADD_VERB)
#undef VRNIC_ADD_VERB
  }

#define VRNIC_SERVE_VERB(Name, Request, Response)                                                  \
  grpc::Status Name(grpc::ServerContext* call, const v1::Request* request, v1::Response* response) \
      override {                                                                                   \
    return ServeClient(calls_, *call, v1::VerbMethods::k##Name.path, *request, *response);         \
  }
  VRNIC_FOR_EACH_VERB(VRNIC_SERVE_VERB)
#undef VRNIC_SERVE_VERB

 private:
  ClientCalls& calls_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeVerbsService(ClientCalls& calls) {
  return std::make_unique<VerbsService>(calls);
}

}  // namespace vrnic::daemon
