// Waiting for events: blocking, polling, signals and threads.
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include <csignal>
#include <future>
#include <thread>

#include "tests/cm/fixture.h"

namespace vrnic::test {
namespace {

#ifdef SYS_poll
constexpr int kPoll = SYS_poll;
#else
constexpr int kPoll = SYS_ppoll;
#endif

// A thread in rdma_get_cm_event.
class Waiter {
 public:
  explicit Waiter(const Channel& channel)
      : thread_([this, &channel] {
          thread_id_ = gettid();
          rdma_cm_event* event = nullptr;
          const int error = ErrnoOf(rdma_get_cm_event(channel.get(), &event));
          if (error == 0) rdma_ack_cm_event(event);
          promise_.set_value(error);
        }) {}

  bool EndsWithin(int ms) const {
    return result_.wait_for(std::chrono::milliseconds(ms)) == std::future_status::ready;
  }
  int Errno() { return result_.get(); }
  void Signal() { pthread_kill(thread_.native_handle(), SIGUSR1); }
  const std::atomic<pid_t>& thread() const { return thread_id_; }

 private:
  std::atomic<pid_t> thread_id_ = 0;
  std::promise<int> promise_;
  std::future<int> result_ = promise_.get_future();
  std::jthread thread_;
};

void CatchSignal(int flags) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  action.sa_flags = flags;
  sigaction(SIGUSR1, &action, nullptr);
}

TEST(Channels, TheDescriptorIsReadableExactlyWhileThereIsAnEvent) {
  const Channel channel;
  const Id first(channel), second(channel);
  ASSERT_EQ(fcntl(channel.fd(), F_SETFL, O_NONBLOCK), 0);
  rdma_cm_event* event = nullptr;
  EXPECT_EQ(ErrnoOf(rdma_get_cm_event(channel.get(), &event)), EAGAIN);
  ASSERT_EQ(first.Resolve(kFirstDevice, 7174), 0);
  ASSERT_EQ(second.Resolve(kFirstDevice, 7174), 0);
  EXPECT_EQ(channel.Next().id, first.get());
  EXPECT_EQ(channel.Next().id, second.get());
  EXPECT_FALSE(channel.Readable());
  EXPECT_EQ(ErrnoOf(rdma_get_cm_event(channel.get(), &event)), EAGAIN);
  ASSERT_EQ(Id(channel).Resolve(kFirstDevice, 7174), 0);
  EXPECT_FALSE(channel.Readable());
}

TEST(Channels, EachEventIsAnEdgeForEpoll) {
  const Channel channel;
  const Id first(channel), second(channel);
  const int poller = epoll_create1(EPOLL_CLOEXEC);
  epoll_event interest{.events = EPOLLIN | EPOLLET};
  ASSERT_EQ(epoll_ctl(poller, EPOLL_CTL_ADD, channel.fd(), &interest), 0);
  for (const Id* id : {&first, &second}) {
    EXPECT_EQ(epoll_wait(poller, &interest, 1, 0), 0);
    ASSERT_EQ(id->Resolve(kFirstDevice, 7174), 0);
    EXPECT_EQ(epoll_wait(poller, &interest, 1, kPatienceMs), 1);
  }
  close(poller);
}

TEST(Channels, WaitersHoldUpNobodyAndEachGetsAnEvent) {
  const Channel channel;
  const Id first(channel), second(channel);
  Waiter one(channel), two(channel);
  EXPECT_FALSE(one.EndsWithin(20));
  EXPECT_EQ(first.Resolve(kFirstDevice, 7174), 0);
  EXPECT_EQ(second.Resolve(kFirstDevice, 7174), 0);
  EXPECT_EQ(one.Errno(), 0);
  EXPECT_EQ(two.Errno(), 0);
}

TEST(Channels, ASignalInterruptsAWait) {
  CatchSignal(0);
  const Channel channel;
  Waiter waiter(channel);
  while (!waiter.EndsWithin(5)) waiter.Signal();
  EXPECT_EQ(waiter.Errno(), EINTR);
}

TEST(Channels, ASignalWithRestartDoesNot) {
  CatchSignal(SA_RESTART);
  const Channel channel;
  const Id id(channel);
  Waiter waiter(channel);
  for (int i = 0; i < 5 && !waiter.EndsWithin(5); ++i) waiter.Signal();
  EXPECT_EQ(id.Resolve(kFirstDevice, 7174), 0);
  EXPECT_EQ(waiter.Errno(), 0);
}

TEST(Channels, AnIdTakesItsUnreadEventsWithItWhenItMigrates) {
  const Channel from, to;
  const Id moved(from), staying(from);
  ASSERT_EQ(moved.Resolve(kFirstDevice, 7174), 0);
  ASSERT_EQ(staying.Resolve(kFirstDevice, 7174), 0);
  ASSERT_EQ(rdma_migrate_id(moved.get(), to.get()), 0);
  EXPECT_EQ(from.Next().id, staying.get());
  EXPECT_EQ(to.Next().id, moved.get());
  ASSERT_EQ(rdma_resolve_route(moved.get(), 1000), 0);
  EXPECT_THAT(to.Next(), IsEvent(RDMA_CM_EVENT_ROUTE_RESOLVED));
  EXPECT_FALSE(from.Readable());
}

TEST(Channels, AListenerTakesItsUnreadRequestsWithItToo) {
  Pair pair;
  pair.client.Prepare(pair.client_channel, kFirstDevice, pair.listener.port());
  ASSERT_EQ(rdma_connect(pair.client.get(), nullptr), 0);
  ASSERT_TRUE(pair.server_channel.Readable(kPatienceMs));
  ASSERT_EQ(rdma_migrate_id(pair.listener.get(), pair.client_channel.get()), 0);
  const Id server(pair.client_channel.Next());
  EXPECT_EQ(rdma_reject(server.get(), nullptr, 0), 0);
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_REJECTED, 28));
}

// As the event thread of rping does, which hangs if the event is gone.
TEST(Channels, AReaderIsNotOvertakenByTheNextVerbOfABusyThread) {
  const Channel channel;
  auto idle = std::make_unique<Id>(channel);
  auto resolved = std::make_unique<Id>(channel);
  ASSERT_EQ(resolved->Resolve(kFirstDevice, 1), 0);
  ASSERT_TRUE(channel.Readable(kPatienceMs));
  ASSERT_EQ(fcntl(channel.fd(), F_SETFL, O_NONBLOCK), 0);
  ucred daemon{};
  socklen_t size = sizeof daemon;
  ASSERT_EQ(getsockopt(channel.fd(), SOL_SOCKET, SO_PEERCRED, &daemon, &size), 0);
  ASSERT_GT(daemon.pid, 0);
  ASSERT_NE(daemon.pid, getpid());

  const bool stopped = StopProcess(daemon.pid);
  std::atomic<pid_t> busy_thread = 0;
  const std::jthread busy([&] {
    busy_thread = gettid();
    idle.reset();
    resolved.reset();
  });
  const bool in_verb = SoonWaitsIn(busy_thread, kPoll);
  Waiter reader(channel);
  const bool queued = SoonWaitsIn(reader.thread(), SYS_futex);
  kill(daemon.pid, SIGCONT);
  EXPECT_TRUE(stopped && in_verb && queued);
  EXPECT_EQ(reader.Errno(), 0);
}

}  // namespace
}  // namespace vrnic::test
