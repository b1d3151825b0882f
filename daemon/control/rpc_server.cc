#include "daemon/control/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <future>

#include "daemon/control/acceptor.h"
#include "daemon/control/fault_service.h"
#include "daemon/control/hang_up.h"
#include "daemon/control/services.h"
#include "proto/rpc/call.h"

namespace vrnic::daemon {
namespace {

constexpr int kMostRemoteThreads = 512;

// Any pod can choose to run with the daemon's uid. So where the sockets are shared, the owner is
// known by its PID namespace too: from outside the daemon's, a peer's pid reads 0.
bool IsAdmin(int connection, uid_t user, const SocketSettings& access) {
  if (std::ranges::count(access.admin_users, user) != 0) return true;
  if (user != geteuid()) return false;
  if (!access.everyone && !access.group) return true;
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid != 0;
}

// Cancelling a call does not end a write that is under way, and gRPC would wait for ever for a
// caller that does not read its socket.
struct ShutDownAndDelete {
  void operator()(grpc::Server* server) const {
    // Out of threads, `async` leaves the work to `get`.
    std::future<void> ended = std::async([server] {
      std::unique_ptr<grpc::Server>(server)->Shutdown(std::chrono::system_clock::now());
    });
    while (ended.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
      if (!local_end.empty()) HangUpAt(local_end);
    }
    ended.get();
  }

  std::string local_end;
};
using GrpcServer = std::unique_ptr<grpc::Server, ShutDownAndDelete>;

// Nothing is encrypted, but unlike insecure credentials these can have a gate.
std::shared_ptr<grpc::ServerCredentials> PlainCredentials(grpc_local_connect_type type) {
  return grpc::experimental::LocalServerCredentials(type);
}

std::shared_ptr<grpc::ServerCredentials> RemoteCredentials(const RemoteSettings& remote) {
  grpc::SslServerCredentialsOptions tls(remote.client_ca.empty()
                                            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                            : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = remote.client_ca;
  tls.pem_key_cert_pairs = {{remote.key, remote.certificate}};
  auto credentials =
      remote.certificate.empty() ? PlainCredentials(LOCAL_TCP) : grpc::SslServerCredentials(tls);
  // Every user of the machine can reach localhost, so it makes nobody an admin.
  credentials->SetAuthMetadataProcessor(
      MakeGate(remote.credentials.empty() ? Role::kReadOnly : Role::kNobody, remote.credentials));
  return credentials;
}

// Keeps gRPC's headers out of everything that starts a server.
class RunningServer final : public RpcServer {
 public:
  explicit RunningServer(const Served& served) : calls_(served.clients, served.faults) {
    services_.push_back(MakeVerbsService(calls_));
    services_.push_back(MakeCmService(calls_, served.cm));
    services_.push_back(MakeRelayService(calls_));
    services_.push_back(MakeFaultsService(served.faults));
    services_.push_back(MakeObserveService(served.inventory, served.clients));
    services_.push_back(MakeAdminService(served));
  }

  // gRPC does not tell who is at the other end of a Unix socket. So the connections are accepted
  // here, and handed to it through one of two doors.
  absl::Status StartLocal() {
    constexpr auto kFromFd =
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD;
    const auto gated = PlainCredentials(UDS);
    gated->SetAuthMetadataProcessor(MakeGate(Role::kClient, {}));
    grpc::ServerBuilder builder;
    // These would slow every control verb. A caller cancels its own call when that is overdue.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    admins_door_ = builder.experimental().AddExternalConnectionAcceptor(
        kFromFd, grpc::InsecureServerCredentials());
    clients_door_ = builder.experimental().AddExternalConnectionAcceptor(kFromFd, gated);
    local_ = Build(builder, *local_health_);
    return local_ != nullptr ? absl::OkStatus() : Error(EIO, "cannot start gRPC");
  }

  void Accept(ipc::UniqueFd listener, const SocketSettings& access) override {
    local_.get_deleter().local_end = LocalEndOf(listener.get());
    acceptor_.emplace(
        std::move(listener), SOCK_NONBLOCK, [this, access](ipc::UniqueFd connection, uid_t user) {
          const bool is_admin = IsAdmin(connection.get(), user, access);
          grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters handed;
          handed.fd = connection.Release();
          (is_admin ? admins_door_ : clients_door_)->HandleNewConnection(&handed);
        });
  }

  absl::Status Listen(const std::optional<RemoteSettings>& remote) override {
    if (remote == settings_) return absl::OkStatus();
    const HostPort before = address_;
    remote_.reset();
    // A port that the kernel chose stays.
    if (remote && !StartRemote(*remote, settings_ && settings_->address == remote->address
                                            ? before
                                            : remote->address)) {
      if (settings_) StartRemote(*settings_, before);
      return Error(EADDRINUSE,
                   "cannot listen on %s: the port is taken, or the address is not this machine's",
                   remote->address.ToString());
    }
    settings_ = remote;
    return absl::OkStatus();
  }

  std::string listen_address() const override {
    return remote_ != nullptr ? address_.ToString() : "";
  }

 private:
  GrpcServer Build(grpc::ServerBuilder& builder, grpc::Service& health) const {
    builder.RegisterService(&health);
    for (const auto& service : services_) builder.RegisterService(service.get());
    return GrpcServer(builder.BuildAndStart().release());
  }

  bool StartRemote(const RemoteSettings& remote, const HostPort& address) {
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Descriptors are the clients' too, so strangers may not keep them.
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000);
    // By default gRPC hangs up on a caller that keeps a quiet stream alive.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
    // Each call has a thread until its answer has been read, and health needs no credential.
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostRemoteThreads));
    int port = 0;
    builder.AddListeningPort(address.ToString(), RemoteCredentials(remote), &port);
    remote_ = Build(builder, *remote_health_);
    remote_.get_deleter().local_end = std::to_string(port);
    address_ = {address.host, static_cast<uint16_t>(port)};
    return remote_ != nullptr;
  }

  ClientCalls calls_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  // Apart, so that strangers cannot take the places of local watchers.
  const std::unique_ptr<grpc::Service> local_health_ = MakeHealthService();
  const std::unique_ptr<grpc::Service> remote_health_ = MakeHealthService();
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> admins_door_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> clients_door_;
  GrpcServer local_;
  std::optional<Acceptor> acceptor_;

  std::optional<RemoteSettings> settings_;
  HostPort address_;
  GrpcServer remote_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Served& served) {
  v1::SpareMutexChecks();
  // Never undone: after a write that had to wait, gRPC takes up to 10 s to end its own threads.
  grpc_init();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto running = std::make_unique<RunningServer>(served);
  VRNIC_RETURN_IF_ERROR(running->StartLocal());
  return running;
}

}  // namespace vrnic::daemon
