#include "daemon/fabric/tcp_socket.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "daemon/fabric/socket_address.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

constexpr int kTcpBacklog = 1024;

// While it exists, a system call of this thread that waits fails with EINTR after a millisecond.
class Impatience {
 public:
  explicit Impatience(bool needed) {
    if (!needed) return;
    static const int signal = [] {
      struct sigaction action {};
      action.sa_handler = [](int /*signal*/) {};
      sigaction(SIGRTMIN, &action, nullptr);
      return SIGRTMIN;
    }();
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = signal;
    event._sigev_un._tid = gettid();
    running_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    constexpr timespec kInterval{.tv_nsec = 1'000'000};
    constexpr itimerspec kSetting{kInterval, kInterval};
    if (running_) timer_settime(timer_, 0, &kSetting, nullptr);
  }
  Impatience(const Impatience&) = delete;
  ~Impatience() {
    const int error = errno;
    if (running_) timer_delete(timer_);
    errno = error;
  }

 private:
  timer_t timer_{};
  bool running_ = false;
};

IpSocketAddress TcpNameOf(const SocketAddress& address) {
  return IpSocketAddress::Of(address.address, address.port, address.scope);
}

// A socket for both IP versions gives a mapped address for IPv4.
SocketAddress FromTcpName(const IpSocketAddress& name) {
  const bool ipv6 = !name.gid().IsIpv4();
  return {ipv6, name.gid(), name.port(), ipv6 ? name.ipv6.sin6_scope_id : 0};
}

bool BindTcp(int fd, const SocketAddress& address) {
  const IpSocketAddress name = TcpNameOf(address);
  return bind(fd, &name.any, name.size()) == 0;
}

int TcpOption(int fd, int level, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(fd, level, name, &value, &size);
  return value;
}

}  // namespace

absl::StatusOr<TcpSocket> TcpSocket::Open(bool ipv6) {
  ipc::UniqueFd fd(socket(ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP));
  if (!fd.valid()) return SystemError("vrnicd cannot open a TCP socket");
  return TcpSocket(std::move(fd), /*lent=*/false);
}

absl::StatusOr<bool> TcpSocket::CheckLent(int fd) {
  const int family = TcpOption(fd, SOL_SOCKET, SO_DOMAIN);
  if ((family != AF_INET && family != AF_INET6) ||
      TcpOption(fd, SOL_SOCKET, SO_TYPE) != SOCK_STREAM ||
      TcpOption(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP) {
    return Error(EINVAL, "the descriptor is not a TCP socket");
  }
  return family == AF_INET6;
}

TcpSocket& TcpSocket::operator=(TcpSocket&& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(lent_, other.lent_);
  return *this;
}

TcpSocket::~TcpSocket() {
  if (!valid()) return;
  // Unread bytes would make the close a reset.
  recv(get(), nullptr, INT32_MAX, MSG_DONTWAIT | MSG_TRUNC);
  // Another copy may keep it open.
  if (lent_) shutdown(get(), SHUT_RDWR);
  const Impatience impatience(lent_);
  fd_.Reset();
}

absl::Status TcpSocket::Listen(const SocketAddress& address, bool own_family_only,
                               uint8_t traffic_class) {
  Prepare(address, traffic_class);
  if (NeedsIpv6(address)) SetOption(IPPROTO_IPV6, IPV6_V6ONLY, own_family_only ? 1 : 0);
  // A device can have an address that no interface has.
  SetOption(IPPROTO_IP, IP_FREEBIND, 1);
  if (BindTcp(get(), address) && listen(get(), kTcpBacklog) == 0) return absl::OkStatus();
  const int error = errno;
  return Error(error, "iWARP cannot listen on TCP port %d (%s): %s", address.port,
               address.ToString(), strerror(error));
}

TcpSocket TcpSocket::Accept(SocketAddress& local, SocketAddress& remote) const {
  IpSocketAddress name{};
  socklen_t size = sizeof name;
  const Impatience impatience(lent_);
  TcpSocket accepted(ipc::UniqueFd(accept4(get(), &name.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK)),
                     /*lent=*/false);
  if (!accepted.valid()) return accepted;
  remote = FromTcpName(name);
  size = sizeof name;
  getsockname(accepted.get(), &name.any, &size);
  local = FromTcpName(name);
  // It has the listener's options, which a client may have set.
  const linger never{};
  setsockopt(accepted.get(), SOL_SOCKET, SO_LINGER, &never, sizeof never);
  return accepted;
}

absl::Status TcpSocket::Connect(const SocketAddress& local, const SocketAddress& remote,
                                uint8_t traffic_class) {
  Prepare(local, traffic_class);
  // rdma_cm chooses a port without asking TCP, and no peer cares which it is.
  SocketAddress any_port = local;
  any_port.port = 0;
  if (!BindTcp(get(), local) && (errno != EADDRINUSE || !BindTcp(get(), any_port))) {
    const int error = errno;
    return Error(error, "iWARP cannot bind to %s: %s", local.ToString(), strerror(error));
  }
  const IpSocketAddress name = TcpNameOf(remote);
  const Impatience impatience(lent_);
  if (connect(get(), &name.any, name.size()) == 0 || errno == EINPROGRESS || errno == EINTR) {
    return absl::OkStatus();
  }
  const int error = errno;
  return Error(error, "iWARP cannot connect to %s: %s", remote.ToString(), strerror(error));
}

bool TcpSocket::SetCongestion(Congestion congestion) {
  if (congestion != Congestion::kCubic && congestion != Congestion::kReno) return true;
  const std::string_view name = congestion == Congestion::kCubic ? "cubic" : "reno";
  return setsockopt(get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size()) == 0;
}

// A request is complete once it is written, so its bytes must still arrive.
void TcpSocket::Abort() {
  int unacknowledged = 0;
  if (ioctl(get(), SIOCOUTQ, &unacknowledged) != 0 || unacknowledged != 0) return;
  const sockaddr nobody{.sa_family = AF_UNSPEC};
  std::ignore = connect(get(), &nobody, sizeof nobody);
}

uint32_t TcpSocket::segment_size() const {
  return static_cast<uint32_t>(std::max(TcpOption(get(), IPPROTO_TCP, TCP_MAXSEG), 0));
}

void TcpSocket::SetOption(int level, int name, int value) const {
  setsockopt(get(), level, name, &value, sizeof value);
}

void TcpSocket::Prepare(const SocketAddress& local, uint8_t traffic_class) const {
  fcntl(get(), F_SETFL, O_NONBLOCK);
  SetOption(SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(IPPROTO_IP, IP_TOS, traffic_class);
  if (NeedsIpv6(local)) SetOption(IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
}

}  // namespace vrnic::daemon
