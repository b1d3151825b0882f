#include "daemon/engine/worker.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <array>

#include "daemon/engine/shard.h"

namespace vrnic::daemon {
namespace {

// Work that comes closer together than this is dense, and worth spinning for.
constexpr Duration kSpinFor = std::chrono::microseconds(50);
// How often a worker that has not slept looks at its eventfds.
constexpr Duration kReviewEvery = std::chrono::microseconds(50);

using Events = std::array<epoll_event, 64>;

// From Linux 6.12 a thread with a short time slice takes the core as soon as it is woken. Earlier
// kernels ignore the request, and tend to do so anyway.
void AskForShortSlice() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};  // The kernel's sched_attr, whose header clashes with <sched.h>.
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void PinTo(uint32_t cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Worker>> Worker::Create(Shard& shard, std::optional<uint32_t> cpu) {
  auto worker = std::make_unique<Worker>(shard, cpu);
  worker->epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  worker->alarm_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  VRNIC_RETURN_IF_ERROR(worker->Listen(worker->alarm_.get(), kNobody));
  return worker;
}

bool Worker::Start() {
  return shard_.threads_.Start([this] { Run(); });
}

void Worker::Wake() { eventfd_write(alarm_.get(), 1); }

absl::Status Worker::Listen(int fd, uint64_t name, bool for_room_too) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = name}};
  if (for_room_too) event.events |= EPOLLOUT;
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return absl::OkStatus();
  return SystemError("vrnicd cannot listen for a doorbell or a socket");
}

void Worker::Ignore(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Worker::Run() {
  pthread_setname_np(pthread_self(), cpu_ ? "vrnicd-pinned" : "vrnicd-roaming");
  if (cpu_) PinTo(*cpu_);
  AskForShortSlice();
  Events events;
  while (!shard_.stopping_) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    shard_.lock_.Acquire();
    for (int i = 0; i < count; ++i) shard_.OnRung(events[i].data.u64);
    if (shard_.driver_ != nullptr || Drive()) {
      shard_.lock_.Release();
      continue;
    }
    // It stays on only if it is the last, as when no thread could be had to replace it.
    const bool replaced = threads_ > 1;
    threads_ -= replaced ? 1 : 0;
    shard_.Release();
    if (replaced) return;
  }
}

bool Worker::Drive() {
  shard_.driver_ = this;
  shard_.switchboard_.Resume();
  Instant now = Clock::now();
  Instant next_review = now + kReviewEvery;
  const bool dense = now - shard_.last_worked_ < kSpinFor;
  bool spinning = !cpu_ && std::exchange(shard_.handed_over_, false);
  if (spinning) shard_.last_worked_ = now;
  bool worked = false;
  while (!shard_.stopping_) {
    const Shard::Progress progress =
        shard_.Turn(now, spinning ? abi::Attention::kPolling : abi::Attention::kWoken);
    if (progress == Shard::Progress::kSeized) return false;
    now = Clock::now();
    if (progress == Shard::Progress::kWorked) {
      shard_.last_worked_ = now;
      if (!worked && !cpu_ && !spinning) spinning = shard_.gauge_.Spare(now);
      worked = true;
    }
    if (!spinning || now - shard_.last_worked_ > kSpinFor) {
      if (worked && dense && HandOver(now)) break;
      if (shard_.Rest(now)) break;
    }
    // Unlike a doorbell, a socket shows nothing in memory.
    if (spinning && progress == Shard::Progress::kIdle && !shard_.sockets_.empty()) CollectRings();
    if (now >= next_review) {
      next_review = now + kReviewEvery;
      CollectRings();
      if (HandOver(now)) break;
      if (!cpu_) spinning = spinning ? !shard_.gauge_.Crowded(now) : shard_.gauge_.Spare(now);
    }
    if (shard_.lock_.contended()) {
      shard_.lock_.GiveWay();
      now = Clock::now();
    }
  }
  shard_.driver_ = nullptr;
  return true;
}

void Worker::CollectRings() {
  Events events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) shard_.OnRung(events[i].data.u64);
}

// A pinned worker shares its core with the client, so it leaves dense traffic to a spare one.
bool Worker::HandOver(Instant now) {
  if (!cpu_ || !shard_.gauge_.Spare(now)) return false;
  shard_.handed_over_ = true;
  shard_.workers_.front()->Wake();
  return true;
}

}  // namespace vrnic::daemon
