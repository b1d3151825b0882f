#include "daemon/control/attach_server.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "daemon/control/log.h"
#include "daemon/control/observed_calls.h"
#include "proto/abi/attach.h"
#include "proto/ipc/unix_socket.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostConnections = 4096;
constexpr int kHelloPatienceMs = 10'000;

using PassedFds = std::array<ipc::UniqueFd, ipc::kMaxPassedFds>;

// The name ends up in logs, tables and protobuf strings.
std::string PrintableName(const abi::AttachRequest& hello) {
  std::string name(hello.name, strnlen(hello.name, sizeof hello.name));
  std::ranges::replace_if(name, std::not_fn(absl::ascii_isprint), '?');
  return name;
}

// Signal 0 is never sent. Only a descriptor of another kind gives EBADF.
bool IsPidfd(int fd) {
  return syscall(SYS_pidfd_send_signal, fd, 0, nullptr, 0) == 0 || errno != EBADF;
}

class AttachConnection {
 public:
  AttachConnection(ipc::UniqueFd socket, uid_t user, Inventory& inventory, ClientRegistry& clients)
      : socket_(std::move(socket)), user_(user), inventory_(inventory), clients_(clients) {}

  void Serve(int stop) {
    while (AwaitRequest(stop) && Answer()) {
    }
    if (entry_.client == nullptr) return;
    LogEvent(LogLevel::kDebug, "client_gone", "a client has gone",
             {{"client", entry_.client->identity().id}});
    clients_.Remove(entry_);
  }

 private:
  // A forked child can keep the socket open, so the process's own end is watched too.
  bool AwaitRequest(int stop) const {
    pollfd watched[] = {{socket_.get(), POLLIN}, {process_.get(), POLLIN}, {stop, POLLIN}};
    const int patience = entry_.client == nullptr ? kHelloPatienceMs : -1;
    return TEMP_FAILURE_RETRY(poll(watched, std::size(watched), patience)) > 0 &&
           watched[1].revents == 0 && watched[2].revents == 0;
  }

  bool Answer() {
    abi::AttachMessage message;
    const abi::AttachRequest& request = message.request;
    PassedFds passed;
    const ssize_t length = ipc::ReceiveMessage(socket_.get(), &message, sizeof message, passed);
    if (length <= 0) return false;
    const size_t body_bytes = length - sizeof request;
    abi::AttachReply reply;
    ipc::UniqueFd claimed;
    const absl::Status status =
        body_bytes > (abi::HasBody(request.verb) ? sizeof message.body : 0) ||
                request.version != abi::kAttachVersion
            ? Error(EPROTO, "vrnicd speaks version %d of the attach protocol, in %d-byte messages",
                    abi::kAttachVersion, sizeof request)
            : Handle(request, {message.body, body_bytes}, passed, reply, claimed);
    reply.error = ErrnoOf(status);
    status.message().copy(reply.message, sizeof reply.message - 1);
    const int fd = claimed.get();
    return ipc::SendMessage(socket_.get(), &reply, sizeof reply, {&fd, claimed.valid() ? 1U : 0U});
  }

  absl::Status Handle(const abi::AttachRequest& request, std::span<const std::byte> body,
                      PassedFds& passed, abi::AttachReply& reply, ipc::UniqueFd& claimed) {
    if ((request.verb == abi::AttachVerb::kHello) != (entry_.client == nullptr)) {
      return Error(EPROTO, "a connection says hello first, and only once");
    }
    switch (request.verb) {
      case abi::AttachVerb::kHello:
        return Welcome(request, passed, reply);
      case abi::AttachVerb::kShareSegment: {
        VRNIC_ASSIGN_OR_RETURN(reply.result, entry_.client->memory()->AddSegment(passed[0].get()));
        return absl::OkStatus();
      }
      case abi::AttachVerb::kWithdrawSegment:
        return entry_.client->memory()->RemoveSegment(request.argument);
      case abi::AttachVerb::kClaim: {
        VRNIC_ASSIGN_OR_RETURN(claimed, entry_.client->Claim(request.argument));
        return absl::OkStatus();
      }
      case abi::AttachVerb::kLendFile: {
        VRNIC_ASSIGN_OR_RETURN(reply.result, entry_.client->lent_files().Add(std::move(passed[0])));
        return absl::OkStatus();
      }
      case abi::AttachVerb::kNotes:
        return HearNotes(*entry_.client, request.argument, body);
      case abi::AttachVerb::kRefusal:
        return HearRefusal(*entry_.client, request.argument, body);
      case abi::AttachVerb::kLendSockets:
        for (ipc::UniqueFd& socket : passed) {
          if (!socket.valid()) break;
          VRNIC_RETURN_IF_ERROR(entry_.client->cm_channels().LendSocket(std::move(socket)));
        }
        return absl::OkStatus();
    }
    return Error(EPROTO, "unknown attach request %d", static_cast<uint32_t>(request.verb));
  }

  absl::Status Welcome(const abi::AttachRequest& hello, PassedFds& passed,
                       abi::AttachReply& reply) {
    if (std::ranges::count(passed, true, &ipc::UniqueFd::valid) != std::popcount(hello.argument)) {
      return Error(EPROTO, "the hello names %d descriptors, but another number reached vrnicd",
                   std::popcount(hello.argument));
    }
    const auto take = [&](abi::HelloDescriptor role) {
      if ((hello.argument & role) == 0) return ipc::UniqueFd();
      return std::move(passed[std::popcount(hello.argument & (role - 1))]);
    };
    ipc::UniqueFd process = take(abi::kHelloProcess);
    if (process.valid() && !IsPidfd(process.get())) {
      return Error(EINVAL, "the process descriptor is not a pidfd");
    }
    ClientIdentity identity{
        .name = PrintableName(hello), .pid = hello.pid, .uid = user_, .runs = hello.runs};
    VRNIC_ASSIGN_OR_RETURN(
        auto memory, ClientMemory::Create(take(abi::kHelloMemory), take(abi::kHelloMappings)));
    VRNIC_ASSIGN_OR_RETURN(identity.namespace_id,
                           inventory_.Join({take(abi::kHelloNamespace), take(abi::kHelloRoutes),
                                            take(abi::kHelloUdpIpv4), take(abi::kHelloUdpIpv6)}));
    process_ = std::move(process);
    entry_ = clients_.Add(identity, std::move(memory), socket_.get());
    reply.result = entry_.client->identity().id;
    reply.checked = entry_.client->auditor() != nullptr ? 1 : 0;
    reply.namespace_id = identity.namespace_id;
    entry_.token.copy(reply.token, sizeof reply.token - 1);
    LogEvent(
        LogLevel::kDebug, "client_attached", "a client has attached",
        {{"client", reply.result}, {"name", identity.name}, {"pid", identity.pid}, {"uid", user_}});
    return absl::OkStatus();
  }

  ipc::UniqueFd socket_;
  uid_t user_;
  ipc::UniqueFd process_;
  Inventory& inventory_;
  ClientRegistry& clients_;
  ClientRegistry::Entry entry_;
};

}  // namespace

AttachServer::AttachServer(ipc::UniqueFd listener, Inventory& inventory, ClientRegistry& clients)
    : stop_(eventfd(0, EFD_CLOEXEC)), inventory_(inventory), clients_(clients) {
  acceptor_.emplace(std::move(listener), /*flags=*/0, std::bind_front(&AttachServer::Admit, this));
}

bool AttachServer::Stop() {
  acceptor_.reset();
  eventfd_write(stop_.get(), 1);
  return connections_.Await(std::chrono::seconds(5));
}

void AttachServer::Admit(ipc::UniqueFd socket, uid_t user) {
  // A client that never reads its replies is dropped.
  const timeval patience{.tv_sec = 2};
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  auto serve = [connection = AttachConnection(std::move(socket), user, inventory_, clients_),
                stop = stop_.get()]() mutable { connection.Serve(stop); };
  if (connections_.size() >= kMostConnections || !connections_.Start(std::move(serve))) {
    spdlog::error("turned a client away: {} are connected", connections_.size());
  }
}

}  // namespace vrnic::daemon
