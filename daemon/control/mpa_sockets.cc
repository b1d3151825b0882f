#include "daemon/control/mpa_sockets.h"

#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>

namespace vrnic::daemon {

MpaSockets::MpaSockets(User& user) : user_(user), epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

// A listener is named by its handle, and an iWARP connection's id is above any of those.
void MpaSockets::Poll() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) {
    if (const uint64_t name = events[i].data.u64; name <= UINT32_MAX) {
      AcceptCalls(static_cast<uint32_t>(name));
    } else {
      Advance(ConnectionId{name}, events[i].events);
    }
  }
}

absl::Status MpaSockets::AddListener(uint32_t handle, uint64_t namespace_id, TcpSocket socket) {
  VRNIC_RETURN_IF_ERROR(Watch(EPOLL_CTL_ADD, socket, handle));
  listeners_[handle] = {namespace_id, std::move(socket)};
  return absl::OkStatus();
}

void MpaSockets::RemoveListener(uint32_t handle) {
  if (const auto listener = listeners_.extract(handle)) {
    Watch(EPOLL_CTL_DEL, listener.mapped().socket, handle).IgnoreError();
  }
}

absl::Status MpaSockets::AddDialled(ConnectionId id, TcpSocket socket, const MpaFrame& request) {
  VRNIC_RETURN_IF_ERROR(Watch(EPOLL_CTL_ADD, socket, static_cast<uint64_t>(id)));
  handshakes_[id] = {.socket = std::move(socket), .dialled = true, .unsent = request.Encode()};
  return absl::OkStatus();
}

void MpaSockets::Send(ConnectionId id, const MpaFrame& frame) {
  const auto found = handshakes_.find(id);
  if (found == handshakes_.end()) return;
  const std::string bytes = frame.Encode();
  send(found->second.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

TcpSocket MpaSockets::Take(ConnectionId id) {
  const auto handshake = handshakes_.extract(id);
  if (!handshake) return {};
  Watch(EPOLL_CTL_DEL, handshake.mapped().socket, 0).IgnoreError();
  return std::move(handshake.mapped().socket);
}

absl::Status MpaSockets::Watch(int operation, const TcpSocket& socket, uint64_t name) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.u64 = name}};
  if (epoll_ctl(epoll_.get(), operation, socket.get(), &event) == 0) return absl::OkStatus();
  return SystemError("vrnicd cannot watch a TCP socket");
}

void MpaSockets::AcceptCalls(uint32_t handle) {
  constexpr int kCallsAtOnce = 32;
  const auto found = listeners_.find(handle);
  if (found == listeners_.end()) return;
  const Listener& listener = found->second;
  for (int left = kCallsAtOnce; left != 0; --left) {
    SocketAddress local;
    SocketAddress remote;
    TcpSocket socket = listener.socket.Accept(local, remote);
    if (!socket.valid() && errno != ECONNABORTED) return;
    const std::optional<ConnectionId> id =
        socket.valid() ? user_.OnCall(listener.namespace_id, local, remote) : std::nullopt;
    if (!id) continue;
    const absl::Status watched = Watch(EPOLL_CTL_ADD, socket, static_cast<uint64_t>(*id));
    handshakes_[*id] = {.socket = std::move(socket)};
    if (watched.ok()) {
      Advance(*id, 0);
    } else {
      user_.OnEnd(*id, ErrnoOf(watched));
    }
  }
  // If more wait, this makes a new edge.
  Watch(EPOLL_CTL_MOD, listener.socket, handle).IgnoreError();
}

void MpaSockets::Advance(ConnectionId id, uint32_t events) {
  const auto found = handshakes_.find(id);
  if (found == handshakes_.end()) return;
  Handshake& handshake = found->second;
  if (!handshake.framed) {
    const int error = Exchange(handshake);
    if (error == EAGAIN) return;
    if (error != 0) return user_.OnEnd(id, error);
    handshake.framed = true;
    user_.OnFrame(id, MpaFrame::Decode(handshake.received));
  }
  if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0 && handshakes_.contains(id)) {
    user_.OnEnd(id, ECONNRESET);
  }
}

int MpaSockets::Exchange(Handshake& handshake) {
  const int fd = handshake.socket.get();
  for (std::string& unsent = handshake.unsent; !unsent.empty();) {
    const ssize_t sent = send(fd, unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return errno == EPIPE ? ECONNRESET : errno;
    unsent.erase(0, sent);
  }
  while (true) {
    const absl::StatusOr<size_t> missing = MpaFrame::Missing(handshake.received, handshake.dialled);
    if (!missing.ok()) {
      spdlog::debug("an iWARP connection is refused: {}", std::string(missing.status().message()));
      return EPROTO;
    }
    if (*missing == 0) return 0;
    std::string more(*missing, '\0');
    const ssize_t count = recv(fd, more.data(), more.size(), MSG_DONTWAIT);
    if (count <= 0) return count == 0 ? ECONNRESET : errno;
    handshake.received.append(more, 0, count);
  }
}

}  // namespace vrnic::daemon
