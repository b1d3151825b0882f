#include "daemon/control/services.h"
#include "vrnic/v1/relay.grpc.pb.h"

namespace vrnic::daemon {
namespace {

class RelayService final : public v1::Relay::Service {
 public:
  explicit RelayService(ClientCalls& calls) : calls_(calls) {}

  grpc::Status Run(grpc::ServerContext* call,
                   grpc::ServerReaderWriter<v1::RelayedAnswer, v1::RelayedCall>* stream) override {
    // A caller that does not read its socket keeps this thread, but must not keep the client.
    const std::weak_ptr<Client> caller = CallerOf(calls_, *call);
    std::optional<std::stop_token> stop;
    if (const auto client = caller.lock()) stop = client->BeginRelay();
    if (!stop) return RefuseStranger(*call);
    const std::stop_callback cancel(*stop, [call] { call->TryCancel(); });
    for (v1::RelayedCall relayed; stream->Read(&relayed);) {
      v1::RelayedAnswer answer;
      {
        const auto client = caller.lock();
        const auto lock = client != nullptr ? client->BeginCall() : std::nullopt;
        // A newer stream may have repeated this call already, and gone on to others.
        if (!lock || stop->stop_requested()) return grpc::Status::CANCELLED;
        const absl::Status status = Answer(*client, relayed, answer);
        answer.set_error(ErrnoOf(status));
        answer.set_sentence(SentenceOf(status));
      }
      if (!stream->Write(answer)) break;
    }
    return grpc::Status::OK;
  }

 private:
  absl::Status Answer(Client& client, const v1::RelayedCall& relayed, v1::RelayedAnswer& answer) {
    const ClientCalls::Method* method = calls_.Find(relayed.method());
    if (method == nullptr) {
      return Error(ENOSYS, "this vrnicd relays no method '%s'", relayed.method());
    }
    const std::unique_ptr<ClientCalls::Message> request(method->blank_request->New());
    const std::unique_ptr<ClientCalls::Message> response(method->blank_response->New());
    if (!request->ParseFromString(relayed.request())) {
      return Error(EINVAL, "the request cannot be read as a %s; all its text must be UTF-8",
                   request->GetTypeName());
    }
    const std::string number = relayed.has_number() ? std::to_string(relayed.number()) : "";
    VRNIC_RETURN_IF_ERROR(calls_.Run(client, *method, number, *request, *response));
    answer.set_response(response->SerializeAsString());
    return absl::OkStatus();
  }

  ClientCalls& calls_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRelayService(ClientCalls& calls) {
  return std::make_unique<RelayService>(calls);
}

}  // namespace vrnic::daemon
