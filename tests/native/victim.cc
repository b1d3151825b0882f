#include "tests/native/victim.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

namespace vrnic::test {
namespace {

template <typename T>
void Tell(int socket, const T& value) {
  if (send(socket, &value, sizeof value, MSG_NOSIGNAL) < 0) Check(SystemError("cannot tell"));
}

template <typename T>
T Hear(int socket) {
  T value{};
  if (read(socket, &value, sizeof value) != sizeof value) Check(Error(EIO, "the other end left"));
  return value;
}

}  // namespace

Victim::Victim(const Daemon& daemon, const QueuePair& peer) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    Check(SystemError("cannot make sockets"));
  }
  socket_.Reset(ends[0]);
  pid_ = StartProgram({"/proc/self/exe", std::string(kVictimFlag), daemon.runtime_dir()},
                      ipc::UniqueFd(ends[1]).get(), STDOUT_FILENO, STDERR_FILENO);
  Tell(socket_.get(), Check(EndpointOf(peer)));
  greeting_ = Hear<Greeting>(socket_.get());
  Check(Connect(peer, greeting_.endpoint, {.timeout = 14, .retry_count = 3}));
}

void Victim::Kill() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

int Victim::Main(const std::string& runtime_dir) {
  Node node(runtime_dir, "mlx5_1");
  const MemoryRegion region = node.Region(1 << 20, kFullAccess, MemoryPath::kPrivate);
  const QueuePair qp = node.Qp();
  Check(Connect(qp, Hear<Endpoint>(STDIN_FILENO)));
  Tell(STDIN_FILENO, Greeting{Check(EndpointOf(qp)), region.At(0), node.client.id()});
  pause();
  return 1;
}

}  // namespace vrnic::test
