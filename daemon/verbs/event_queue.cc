#include "daemon/verbs/event_queue.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

// The socket itself holds a few hundred.
constexpr size_t kMostUnsent = 1 << 17;
constexpr Duration kFirstResend = std::chrono::microseconds(100);
constexpr Duration kSlowestResend = std::chrono::milliseconds(100);

bool IsOf(uint64_t cookie, const CompletionEvent& event) { return event.cookie == cookie; }

bool IsOf(uint64_t cookie, const AsyncEvent& event) {
  constexpr EventType kOfNoObject[] = {
      EventType::kDeviceFatal, EventType::kPortActive,       EventType::kPortError,
      EventType::kGidChange,   EventType::kDoorbellOverflow, EventType::kEventQueueOverflow};
  return event.element == cookie && std::ranges::count(kOfNoObject, event.type) == 0;
}

}  // namespace

absl::StatusOr<EventSockets> EventSockets::Create(ipc::UniqueFd& for_client) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError("vrnicd cannot make a socket for events");
  }
  EventSockets sockets{ipc::UniqueFd(ends[0]), ipc::UniqueFd(ends[1])};
  shutdown(sockets.reader.get(), SHUT_WR);
  for_client.Reset(fcntl(sockets.reader.get(), F_DUPFD_CLOEXEC, 0));
  if (!for_client.valid()) return SystemError("vrnicd cannot make a socket for events");
  return sockets;
}

template <typename Event>
bool EventQueue<Event>::Post(const Event& event) {
  if (unsent_.size() >= kMostUnsent) return false;
  unsent_.push_back(event);
  if (unsent_.size() == 1) Run();
  return true;
}

template <typename Event>
uint32_t EventQueue<Event>::Withdraw(uint64_t cookie, Aside aside) {
  // Nothing is sent meanwhile, so each event is either read by the client or taken here.
  std::vector<Event> unread;
  withdrawing_ = true;
  aside([&] {
    for (Event event; recv(sockets_.reader.get(), &event, sizeof event, MSG_DONTWAIT) > 0;) {
      unread.push_back(event);
    }
  });
  withdrawing_ = false;
  unsent_.insert(unsent_.begin(), unread.begin(), unread.end());
  const size_t withdrawn =
      std::erase_if(unsent_, [cookie](const Event& event) { return IsOf(cookie, event); });
  Run();
  return static_cast<uint32_t>(withdrawn);
}

template <typename Event>
void EventQueue<Event>::Run() {
  for (; !unsent_.empty() && !withdrawing_; unsent_.pop_front()) {
    if (send(sockets_.writer.get(), &unsent_.front(), sizeof(Event), MSG_DONTWAIT | MSG_NOSIGNAL) <
        0) {
      pause_ = std::clamp(2 * pause_, kFirstResend, kSlowestResend);
      return WakeBy(now() + pause_);
    }
    pause_ = {};
  }
}

template class EventQueue<AsyncEvent>;
template class EventQueue<CompletionEvent>;

}  // namespace vrnic::daemon
