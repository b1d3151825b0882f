#include "proto/vrnic/v1/call.h"

#include <grpcpp/create_channel.h>

#include <chrono>

#include "absl/strings/numbers.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attach_client.h"
#include "proto/ipc/status.h"

namespace vrnic::v1 {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& runtime_dir) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // The pool would hand a new channel the back-off of an earlier one to a daemon that has gone.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel("unix:" + runtime_dir + "/" + abi::kControlSocket,
                                   grpc::InsecureChannelCredentials(), arguments);
}

void PrepareCall(grpc::ClientContext& call, const std::string& token) {
  // Shorter than a preloaded program's patience, so that the agent can still tell it why.
  call.set_deadline(std::chrono::system_clock::now() +
                    std::chrono::seconds(ipc::kPatienceSeconds - 5));
  if (!token.empty()) call.AddMetadata(kTokenMetadata, token);
}

absl::Status OutcomeOf(const grpc::ClientContext& call, const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const auto& trailers = call.GetServerTrailingMetadata();
  const auto found = trailers.find(kErrnoMetadata);
  int error = 0;
  if (found != trailers.end() &&
      absl::SimpleAtoi({found->second.data(), found->second.size()}, &error)) {
    return ErrnoError(error, status.error_message());
  }
  return Error(EIO, "vrnicd does not answer (%s); start vrnicd, or use `vrnic run`",
               status.error_message());
}

}  // namespace vrnic::v1
