#include "daemon/control/services.h"

#include "proto/rpc/call.h"

namespace vrnic::daemon {
namespace {

std::string MetadataOf(const grpc::ServerContext& call, const char* key) {
  const auto found = call.client_metadata().find(key);
  if (found == call.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

// Abseil's code for an errno is that of a system call, which does not always suit a refusal.
grpc::StatusCode CodeOfRefusal(const absl::Status& status) {
  const auto code = static_cast<grpc::StatusCode>(status.code());
  // These tell a caller that no answer came, and that the call may have taken effect.
  const bool unanswered = code == grpc::CANCELLED || code == grpc::DEADLINE_EXCEEDED ||
                          code == grpc::UNAVAILABLE || code == grpc::UNKNOWN;
  return unanswered || ErrnoOf(status) == EADDRNOTAVAIL ? grpc::FAILED_PRECONDITION : code;
}

}  // namespace

grpc::Status Finish(grpc::ServerContext& call, const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  call.AddTrailingMetadata(v1::kErrnoMetadata, std::to_string(ErrnoOf(status)));
  return {CodeOfRefusal(status), SentenceOf(status)};
}

std::string SentenceOf(const absl::Status& status) {
  constexpr size_t kLongestSentence = 1000;
  return std::string(status.message().substr(0, kLongestSentence));
}

std::shared_ptr<Client> CallerOf(const ClientCalls& calls, const grpc::ServerContext& call) {
  return calls.clients().Find(MetadataOf(call, v1::kTokenMetadata));
}

grpc::Status RefuseStranger(grpc::ServerContext& call) {
  call.AddTrailingMetadata(v1::kErrnoMetadata, std::to_string(EACCES));
  return {grpc::StatusCode::UNAUTHENTICATED,
          "the call carries no token of an attached client; get one on the attach socket"};
}

grpc::Status ServeClient(ClientCalls& calls, grpc::ServerContext& call, std::string_view path,
                         const google::protobuf::Message& request,
                         google::protobuf::Message& response) {
  const std::shared_ptr<Client> client = CallerOf(calls, call);
  const auto lock = client != nullptr ? client->BeginCall() : std::nullopt;
  if (!lock) return RefuseStranger(call);
  return Finish(call, calls.Run(*client, *calls.Find(path), MetadataOf(call, v1::kRequestMetadata),
                                request, response));
}

}  // namespace vrnic::daemon
