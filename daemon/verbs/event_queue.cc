#include "daemon/verbs/event_queue.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <vector>

#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

constexpr int kLargestPipe = 1 << 20;

size_t UnreadBytes(int pipe) {
  int bytes = 0;
  ioctl(pipe, FIONREAD, &bytes);
  return static_cast<size_t>(bytes);
}

}  // namespace

template <typename Event>
absl::StatusOr<EventQueue<Event>> EventQueue<Event>::Create(ipc::UniqueFd& reader) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("vrnicd cannot make an event pipe");
  reader.Reset(ends[0]);
  const ipc::UniqueFd writer(ends[1]);
  // Opening it anew gives one descriptor for both ends, whose O_NONBLOCK the client cannot clear.
  EventQueue queue;
  const std::string path = "/proc/self/fd/" + std::to_string(writer.get());
  queue.pipe_.Reset(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!queue.pipe_.valid()) return SystemError("vrnicd cannot open an event pipe");
  return queue;
}

template <typename Event>
bool EventQueue<Event>::Post(const void* source, const Event& event) {
  if (!Write(event) && (fcntl(pipe_.get(), F_SETPIPE_SZ, kLargestPipe) < 0 || !Write(event))) {
    return false;
  }
  recent_.push_back({source, event});
  constexpr size_t kTrimEvery = 64;
  if (recent_.size() % kTrimEvery == 0) KeepLast(UnreadBytes(pipe_.get()));
  return true;
}

template <typename Event>
uint32_t EventQueue<Event>::Withdraw(const void* source) {
  const auto from_source = [source](const Entry& entry) { return entry.source == source; };
  if (std::ranges::none_of(recent_, from_source)) return 0;
  // One read empties the pipe, so each event was either read by the client or is taken here.
  std::vector<Event> unread(recent_.size());
  const ssize_t taken = read(pipe_.get(), unread.data(), unread.size() * sizeof(Event));
  KeepLast(std::max<ssize_t>(taken, 0));
  const size_t withdrawn = std::erase_if(recent_, from_source);
  for (const Entry& entry : recent_) Write(entry.event);
  return static_cast<uint32_t>(withdrawn);
}

template <typename Event>
bool EventQueue<Event>::Write(const Event& event) const {
  return write(pipe_.get(), &event, sizeof event) == sizeof event;
}

template <typename Event>
void EventQueue<Event>::KeepLast(size_t bytes) {
  while (recent_.size() > bytes / sizeof(Event)) recent_.pop_front();
}

template class EventQueue<AsyncEvent>;
template class EventQueue<CompletionEvent>;

}  // namespace vrnic::daemon
