#include "clients/agent/server.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "clients/agent/files.h"
#include "clients/agent/tree_writer.h"
#include "proto/abi/runtime_dir.h"
#include "proto/ipc/unix_socket.h"
#include "proto/ipc/vigil.h"
#include "proto/rpc/call.h"

namespace vrnic::agent {
namespace {

constexpr std::chrono::milliseconds kPauseWhenExhausted(50);
// After this long with no command, the daemon has the thread of a program's relay back.
constexpr int kIdleMilliseconds = 1000;

struct Agent {
  explicit Agent(const std::string& runtime_dir)
      : channel(v1::OpenChannel(runtime_dir)), trees(runtime_dir) {}

  std::shared_ptr<grpc::Channel> channel;
  TreeWriter trees;
};

class Connection {
 public:
  Connection(Agent& agent, ipc::UniqueFd socket) : agent_(agent), socket_(std::move(socket)) {}

  void Serve() {
    for (ssize_t size;
         (size = ipc::ReceiveMessage(socket_.get(), &request_, sizeof request_)) > 0;) {
      Exchange exchange(relay_, request_, reply_);
      const absl::Status status = Answer(exchange, size);
      if (!status.ok()) {
        reply_.answer = {.error = ErrnoOf(status)};
        reply_.output.Clear();
        SetText(status.message());
      }
      const int passed = exchange.passed().get();
      if (!ipc::SendMessage(socket_.get(), &reply_, BytesToSend(reply_),
                            {&passed, passed >= 0 ? 1U : 0U})) {
        return;
      }
      pollfd next{socket_.get(), POLLIN, 0};
      vigil_.Keep({&next, 1});
      if (poll(&next, 1, kIdleMilliseconds) == 0) relay_.Close();
    }
  }

 private:
  absl::Status Answer(Exchange& exchange, size_t size) {
    if (request_.call.version != abi::kAgentVersion || size != BytesToSend(request_)) {
      return Error(EIO, "libvrnic-preload.so and vrnic-agent are of different versions");
    }
    if (request_.call.verb != abi::AgentVerb::kSyncTree) return ServeFile(exchange);
    VRNIC_ASSIGN_OR_RETURN(const auto listing, exchange.ListDevices());
    tree_ = agent_.trees.TreeOf(listing.devices().empty() ? 0 : listing.devices(0).namespace_id());
    SetText(tree_->name());
    return tree_->Update(listing);
  }

  void SetText(absl::string_view text) {
    text.copy(reply_.answer.text, sizeof reply_.answer.text - 1);
  }

  Agent& agent_;
  ipc::UniqueFd socket_;
  Relay relay_{agent_.channel};
  std::shared_ptr<NamespaceTree> tree_;
  ipc::Vigil vigil_{std::chrono::microseconds(100)};
  abi::AgentRequest request_;
  abi::AgentReply reply_;
};

void Accept(Agent& agent) {
  ipc::UniqueFd socket(accept4(abi::kAgentListenerFd, nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket.valid()) return std::this_thread::sleep_for(kPauseWhenExhausted);
  try {
    std::thread(&Connection::Serve, std::make_unique<Connection>(agent, std::move(socket)))
        .detach();
  } catch (const std::system_error&) {
    std::this_thread::sleep_for(kPauseWhenExhausted);
  }
}

}  // namespace

void Run(const std::string& runtime_dir) {
  // Programs of any user that can reach the runtime folder read the trees.
  umask(022);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGTERM);
  sigprocmask(SIG_BLOCK, &endings, nullptr);
  const ipc::UniqueFd ending(signalfd(-1, &endings, SFD_CLOEXEC));

  v1::SpareMutexChecks();
  Agent agent(runtime_dir);
  pollfd waits[] = {{ending.get(), POLLIN, 0}, {abi::kAgentListenerFd, POLLIN, 0}};
  while (TEMP_FAILURE_RETRY(poll(waits, std::size(waits), -1)) > 0 && waits[0].revents == 0) {
    Accept(agent);
  }
  agent.trees.RemoveAll();
  _exit(0);  // The programs' threads are still running.
}

}  // namespace vrnic::agent
