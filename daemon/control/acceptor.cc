#include "daemon/control/acceptor.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "proto/ipc/status.h"

namespace vrnic::daemon {

Acceptor::Acceptor(ipc::UniqueFd listener, int flags, Handler handler)
    : listener_(std::move(listener)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_(&Acceptor::Run, this, flags, std::move(handler)) {}

Acceptor::~Acceptor() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Acceptor::Run(int flags, const Handler& handler) {
  pollfd watched[] = {{listener_.get(), POLLIN}, {stop_.get(), POLLIN}};
  while (TEMP_FAILURE_RETRY(poll(watched, std::size(watched), -1)) > 0 && watched[1].revents == 0) {
    ipc::UniqueFd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | flags));
    ucred peer{};
    socklen_t size = sizeof peer;
    if (!connection.valid() ||
        getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
      spdlog::error("{}", std::string(SystemError("cannot accept a client").message()));
      poll(&watched[1], 1, 200);
      continue;
    }
    handler(std::move(connection), peer.uid);
  }
}

}  // namespace vrnic::daemon
