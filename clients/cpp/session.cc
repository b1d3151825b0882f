#include "clients/cpp/session.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <climits>
#include <ctime>

#include "absl/time/clock.h"

namespace vrnic::internal {
namespace {

constexpr int64_t kDaemonCheckIntervalMs = 10;

absl::Status DaemonGone() {
  return Error(EIO, "vrnicd has gone, and its devices with it; start it and connect again");
}

int64_t CoarseNowMs() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

Session::Session(std::unique_ptr<ipc::Attachment> attachment, const std::string& runtime_dir)
    : attachment_(std::move(attachment)), channel_(v1::OpenChannel(runtime_dir)) {}

absl::Status Session::CheckDaemon() {
  if (const int64_t now = CoarseNowMs(); now >= next_check_ms_.load(std::memory_order_relaxed)) {
    next_check_ms_.store(now + kDaemonCheckIntervalMs, std::memory_order_relaxed);
    pollfd socket{.fd = attachment_->socket(), .events = POLLRDHUP};
    if (poll(&socket, 1, 0) > 0) gone_ = true;
  }
  return gone_ ? DaemonGone() : absl::OkStatus();
}

absl::StatusOr<ipc::UniqueFd> Session::ClaimEvents(uint32_t ticket) {
  VRNIC_ASSIGN_OR_RETURN(ipc::UniqueFd events, attachment_->Claim(ticket));
  // Another thread may take an event, or the daemon withdraw it, between poll and read.
  if (fcntl(events.get(), F_SETFL, O_NONBLOCK) != 0) return SystemError("cannot set up events");
  return events;
}

absl::Status Session::ReadEvent(int fd, std::span<std::byte> event, absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  for (;;) {
    const ssize_t length = read(fd, event.data(), event.size());
    if (length == std::ssize(event)) return absl::OkStatus();
    if (length >= 0 || errno != EAGAIN) {
      gone_ = true;
      return DaemonGone();
    }
    absl::Status status = AwaitInput(fd, deadline);
    if (ErrnoOf(status) == ETIMEDOUT) {
      return Error(ETIMEDOUT, "no event came in %s", absl::FormatDuration(timeout));
    }
    if (!status.ok()) return status;
  }
}

absl::Status Session::AwaitInput(int fd, absl::Time deadline) {
  pollfd sources[] = {{.fd = fd, .events = POLLIN},
                      {.fd = attachment_->socket(), .events = POLLRDHUP}};
  const absl::Duration left = absl::Ceil(deadline - absl::Now(), absl::Milliseconds(1));
  const int64_t left_ms = std::clamp<int64_t>(absl::ToInt64Milliseconds(left), 0, INT_MAX);
  if (poll(sources, std::size(sources), static_cast<int>(left_ms)) == 0 && left_ms == 0) {
    return Error(ETIMEDOUT, "no event came in time");
  }
  if (sources[0].revents != 0 || sources[1].revents == 0) return absl::OkStatus();
  gone_ = true;
  return DaemonGone();
}

OpenDevice::~OpenDevice() { Call(&Verbs::CloseContext).IgnoreError(); }

Handle::~Handle() {
  if (Destroy().ok()) return;
  const std::lock_guard lock(context->stranded_mutex);
  context->stranded.insert(context->stranded.end(), memory.begin(), memory.end());
}

absl::Status Handle::Destroy() {
  if (!destroy) return absl::OkStatus();
  VRNIC_RETURN_IF_ERROR(destroy(*this));
  destroy = nullptr;
  return absl::OkStatus();
}

std::shared_ptr<Handle> Adopt(const std::shared_ptr<OpenDevice>& context, uint32_t number,
                              std::function<absl::Status(Handle&)> destroy) {
  auto handle = std::make_shared<Handle>();
  handle->context = context;
  handle->number = number;
  handle->destroy = std::move(destroy);
  return handle;
}

absl::StatusOr<uint32_t> NumberIn(const OpenDevice& context, const std::shared_ptr<Handle>& handle,
                                  const char* what) {
  if (handle && handle->context.get() == &context) return handle->number;
  return Error(EINVAL, "the %s is not an object of this context", what);
}

v1::SharedRange RangeOf(const Block& block, uint64_t offset, uint64_t length) {
  v1::SharedRange range;
  range.set_segment(block.segment);
  range.set_offset(block.offset + offset);
  range.set_length(length);
  return range;
}

}  // namespace vrnic::internal
