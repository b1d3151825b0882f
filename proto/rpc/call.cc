#include "proto/rpc/call.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/client_interceptor.h>

#include <chrono>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attach_client.h"
#include "proto/ipc/host_port.h"
#include "proto/ipc/status.h"
#include "proto/ipc/token.h"
#include "proto/rpc/pem.h"
#include "proto/rpc/remote.h"

namespace vrnic::v1 {
namespace {

using grpc::experimental::ClientInterceptorFactoryInterface;
using grpc::experimental::InterceptionHookPoints;
using grpc::experimental::Interceptor;

grpc::ChannelArguments CommonArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // The pool would hand a new channel the back-off of an earlier one to a daemon that has gone.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return arguments;
}

// gRPC's own call credentials need TLS, which localhost may do without.
class TokenAdder final : public Interceptor, public ClientInterceptorFactoryInterface {
 public:
  explicit TokenAdder(std::string token) : token_(std::move(token)) {}

  Interceptor* CreateClientInterceptor(grpc::experimental::ClientRpcInfo* /*call*/) override {
    return std::make_unique<TokenAdder>(token_).release();
  }

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
      batch->GetSendInitialMetadata()->emplace(kAuthorizationMetadata, kBearerPrefix + token_);
    }
    batch->Proceed();
  }

 private:
  std::string token_;
};

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsCredentials(const Remote& remote) {
  grpc::SslCredentialsOptions tls;
  if (!remote.tls_ca.empty()) {
    VRNIC_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadCertificates(remote.tls_ca));
  }
  if (remote.tls_cert.empty() != remote.tls_key.empty()) {
    return Error(EINVAL, "a certificate and its key go together: give both, or neither");
  }
  if (!remote.tls_cert.empty()) {
    VRNIC_ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadCertificates(remote.tls_cert));
    VRNIC_ASSIGN_OR_RETURN(tls.pem_private_key, ReadKey(remote.tls_key, tls.pem_cert_chain));
  }
  return grpc::SslCredentials(tls);
}

}  // namespace

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& runtime_dir) {
  // The target is a URI, in which two slashes would begin a host's name.
  std::string path = absl::StrReplaceAll(runtime_dir + "/" + abi::kControlSocket,
                                         {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  while (path.starts_with("//")) path.erase(0, 1);
  // Every control verb would pass through these filters, and needs none but the deadline's.
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  return grpc::CreateCustomChannel("unix:" + path, grpc::InsecureChannelCredentials(), arguments);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const Remote& remote) {
  VRNIC_ASSIGN_OR_RETURN(const HostPort address, HostPort::Parse(remote.address));
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // A stream has no deadline, so only pings find that the daemon's machine has gone.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (address.IsLocalhost()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (!address.IsLocalhost() || !(remote.tls_ca + remote.tls_cert + remote.tls_key).empty()) {
    VRNIC_ASSIGN_OR_RETURN(credentials, TlsCredentials(remote));
  }
  std::vector<std::unique_ptr<ClientInterceptorFactoryInterface>> interceptors;
  if (!remote.token.empty()) {
    VRNIC_ASSIGN_OR_RETURN(const std::string token, ParseToken(remote.token, "the credential"));
    interceptors.push_back(std::make_unique<TokenAdder>(token));
  }
  return grpc::experimental::CreateCustomChannelWithInterceptors(
      "dns:///" + address.ToString(), credentials, arguments, std::move(interceptors));
}

void SpareMutexChecks() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

std::chrono::system_clock::time_point DeadlineOfCall() {
  // Shorter than a preloaded program's patience, so that the agent can still tell it why.
  return std::chrono::system_clock::now() + std::chrono::seconds(ipc::kPatienceSeconds - 5);
}

void PrepareCall(grpc::ClientContext& call, const std::string& token) {
  call.set_deadline(DeadlineOfCall());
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
  const grpc::StatusCode code = status.error_code();
  if (code == grpc::UNAUTHENTICATED || code == grpc::PERMISSION_DENIED) {
    return ErrnoError(EACCES, status.error_message());
  }
  if (code == grpc::UNIMPLEMENTED) return Error(ENOSYS, "this vrnicd is too old to know the call");
  if (code == grpc::RESOURCE_EXHAUSTED) {
    return Error(ENOMEM, "vrnicd has no room for the call: %s", status.error_message());
  }
  // gRPC gives no words for a message that it cannot parse.
  if (code == grpc::INTERNAL && status.error_message().empty()) {
    return Error(EINVAL, "the call or its answer cannot be read; all its text must be UTF-8");
  }
  // A status without an errno stands for EIO.
  return absl::UnavailableError(absl::StrFormat(
      "vrnicd does not answer (%s); start vrnicd, or use `vrnic run`", status.error_message()));
}

}  // namespace vrnic::v1
