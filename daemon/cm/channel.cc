#include "daemon/cm/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

namespace vrnic::daemon {

// Unlike poll, a peek at a socket is restarted after a signal, as a wait in Linux's rdma_cm is.
absl::StatusOr<std::unique_ptr<CmChannel>> CmChannel::Create(CmOwner& owner,
                                                             ipc::UniqueFd& descriptor) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError("vrnicd cannot make an event channel");
  }
  auto channel = std::make_unique<CmChannel>(owner);
  channel->writer_.Reset(ends[0]);
  channel->reader_.Reset(ends[1]);
  // So a write() that escapes the preload library fails.
  shutdown(ends[0], SHUT_RD);
  descriptor.Reset(fcntl(ends[1], F_DUPFD_CLOEXEC, 0));
  if (!descriptor.valid()) return SystemError("vrnicd cannot share an event channel");
  return channel;
}

// Each event brings a new byte, to wake another waiter and to make an edge for epoll.
void CmChannel::Post(QueuedCmEvent event) {
  constexpr uint32_t kMostSpareTokens = 64;  // The socket must never be full.
  const char token = 0;
  if ((events_.empty() || spare_tokens_ < kMostSpareTokens) &&
      send(writer_.get(), &token, sizeof token, MSG_DONTWAIT | MSG_NOSIGNAL) > 0 &&
      !events_.empty()) {
    ++spare_tokens_;
  }
  events_.push_back(std::move(event));
  ++owner_.load;
}

std::optional<QueuedCmEvent> CmChannel::Take() {
  if (events_.empty()) return std::nullopt;
  QueuedCmEvent event = std::move(events_.front());
  events_.pop_front();
  --owner_.load;
  if (events_.empty()) ++spare_tokens_;
  return event;
}

std::vector<QueuedCmEvent> CmChannel::Withdraw(
    absl::FunctionRef<bool(const QueuedCmEvent&)> matches) {
  std::vector<QueuedCmEvent> withdrawn;
  std::erase_if(events_, [&](const QueuedCmEvent& event) {
    if (!matches(event)) return false;
    withdrawn.push_back(event);
    return true;
  });
  owner_.load -= withdrawn.size();
  if (events_.empty() && !withdrawn.empty()) ++spare_tokens_;
  return withdrawn;
}

void CmChannel::Settle() {
  char token = 0;
  for (uint32_t left = spare_tokens_.exchange(0); left != 0; --left) {
    recv(reader_.get(), &token, sizeof token, MSG_DONTWAIT);
  }
}

}  // namespace vrnic::daemon
