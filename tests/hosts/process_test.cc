// Threads, fork, exec and signals, around a program's use of a device.
#include <fcntl.h>
#include <spawn.h>
#include <sys/time.h>

#include <csignal>

#include "tests/hosts/support.h"

namespace vrnic::hosts {
namespace {

void UseDeviceOnce() {
  const Loopback loopback;
  const Pages pages(3);
  loopback.Exercise(loopback.Register(pages.all().subspan(5)));
}

// Counts in each page. A move that lost a write, or showed zeros for a moment, breaks the count.
class Counting {
 public:
  explicit Counting(Bytes bytes)
      : thread_([this, bytes] {
          for (size_t at = 0; at < bytes.size(); at += kPage) {
            auto* count = reinterpret_cast<volatile uint64_t*>(&bytes[at]);
            if (*count != rounds_) ++mistakes_;
            *count = rounds_ + 1;
          }
          ++rounds_;
        }) {}

  int mistakes() const { return mistakes_; }

 private:
  std::atomic<uint64_t> rounds_ = 0;
  std::atomic<int> mistakes_ = 0;
  Background thread_;
};

TEST(Threads, ManyOpenAndUseDevicesAtOnce) {
  std::vector<std::jthread> threads(6);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int round = 0; round < 10; ++round) EXPECT_NO_THROW(UseDeviceOnce());
    });
  }
}

TEST(Threads, WritesDuringRegistrationAreNotLost) {
  const Loopback loopback;
  const Pages pages(16);
  const Counting counting(pages.all());
  {
    const Region region = loopback.Register(pages.all());
    EXPECT_EQ(MovedBytes(pages.all()), HasUserfault() ? 16 * kPage : 0);
  }
  const size_t mappings = CountMappings();
  for (size_t round = 0; round < 200; ++round)
    loopback.Register(pages.part(round % 7, 1 + round % 9));
  EXPECT_EQ(counting.mistakes(), 0);
  EXPECT_LE(CountMappings(), mappings + 2);
}

TEST(Threads, OneStartedAfterRegistrationLosesNoWriteAtDeregistration) {
  const Loopback loopback;
  for (int round = 0; round < 30; ++round) {
    const Pages pages(64);
    Region region = loopback.Register(pages.all());
    const Counting counting(pages.all());
    usleep(200);
    region.reset();
    usleep(200);
    EXPECT_EQ(counting.mistakes(), 0);
    EXPECT_EQ(MovedBytes(pages.all()), 0);
  }
}

TEST(Threads, CancellationDoesNotStrikeInsideAVerb) {
  const Loopback loopback;
  pthread_t thread;
  const auto churn = [](void* context) -> void* {
    for (;; pthread_testcancel()) ibv_dealloc_pd(ibv_alloc_pd(static_cast<ibv_context*>(context)));
  };
  ASSERT_EQ(pthread_create(&thread, nullptr, churn, loopback.context()), 0);
  usleep(5000);
  pthread_cancel(thread);
  pthread_join(thread, nullptr);
  UseDeviceOnce();
}

TEST(Fork, ChildAndParentEachUseADeviceOfTheirOwn) {
  const Loopback loopback;
  const Pages pages(4);
  const Region region = loopback.Register(pages.all());
  const pid_t child = StartChild([] {
    UseDeviceOnce();
    EXPECT_TRUE(Succeeds(StartChild(UseDeviceOnce)));
  });
  loopback.Exercise(region);
  EXPECT_TRUE(Succeeds(child));
  loopback.Exercise(region);
}

TEST(Fork, ChildSeesMovedPagesAsTheyWereAtTheFork) {
  const Loopback loopback;
  const Pages pages(64);
  const Region region = loopback.Register(pages.all());
  Fill(pages.all(), 1);
  const pid_t child = StartChild([&] {
    EXPECT_TRUE(Holds(pages.all(), 1));
    EXPECT_EQ(MovedBytes(pages.all()), 0);
    Fill(pages.all(), 2);
  });
  Fill(pages.all(), 3);
  EXPECT_TRUE(Succeeds(child));
  EXPECT_TRUE(Holds(pages.all(), 3));
}

TEST(Fork, ChildCannotHarmItsParentsObjects) {
  auto loopback = std::make_unique<Loopback>();
  const Pages pages(4);
  Region region = loopback->Register(pages.all());
  EXPECT_TRUE(Succeeds(StartChild([&] {
    EXPECT_THROW(loopback->Write(region, region), std::runtime_error);
    EXPECT_EQ(ibv_dereg_mr(region.release()), EIO);
    loopback.reset();
  })));
  loopback->Exercise(region);
}

TEST(Fork, IsSafeWhileAnotherThreadIsInAVerb) {
  const Background busy(UseDeviceOnce);
  for (int round = 0; round < 30; ++round) {
    EXPECT_TRUE(
        Succeeds(StartChild([] { EXPECT_EQ(access("/dev/infiniband/uverbs0", R_OK), 0); })));
  }
}

TEST(Fork, NeedsNoPreparation) { EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED); }

TEST(Exec, NewProgramUsesADeviceAndInheritsNoDescriptor) {
  const Loopback loopback;
  const Pages pages(4);
  const Region region = loopback.Register(pages.all());
  EXPECT_TRUE(Succeeds(StartChild([] {
    const Loopback own;
    execl(PLAIN_GUEST, PLAIN_GUEST, nullptr);
    ADD_FAILURE();
  })));
  EXPECT_EQ(system(PLAIN_GUEST " && ! ls -l /proc/self/fd | grep -e memfd:vrnic -e eventfd"), 0);
  loopback.Exercise(region);
}

// As Python's subprocess does. The child shares the library's memory, but not its descriptors.
TEST(Exec, VforkChildMayCloseEverything) {
  const Loopback loopback;
  const int fd = loopback.context()->cmd_fd;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    dup2(0, fd);
    close_range(3, ~0U, 0);
    _exit(0);
  }
  EXPECT_TRUE(Succeeds(child));
  loopback.Exercise(loopback.Register(Pages(1).all()));
}

std::atomic<int> signals_handled = 0;
ibv_context* context_for_handler = nullptr;

TEST(Signals, HandlerMayUseDescriptorsAndVerbsAtAnyMoment) {
  const Context context = OpenFirstDevice();
  context_for_handler = context.get();
  struct sigaction action {};  // Without SA_RESTART.
  action.sa_handler = [](int) {
    const int saved = errno;
    const int copy = dup(context_for_handler->cmd_fd);
    const int null = open("/dev/null", O_WRONLY);
    ibv_port_attr port;
    if (write(null, "", 1) == 1 && close(null) == 0 && close(copy) == 0 &&
        ibv_query_port(context_for_handler, 1, &port) == 0) {
      ++signals_handled;
    }
    errno = saved;
    const itimerval again{.it_value = {.tv_usec = 200}};
    setitimer(ITIMER_REAL, &again, nullptr);
  };
  ASSERT_EQ(sigaction(SIGALRM, &action, nullptr), 0);
  raise(SIGALRM);
  for (int round = 0; round < 10; ++round) EXPECT_NO_THROW(UseDeviceOnce());
  signal(SIGALRM, SIG_IGN);
  EXPECT_GT(signals_handled, 10);
}

TEST(Signals, WaitForAnEventIsInterrupted) {
  const Context context = OpenFirstDevice();
  struct sigaction action {};
  action.sa_handler = [](int) {};
  ASSERT_EQ(sigaction(SIGUSR1, &action, nullptr), 0);
  const Background signalling(
      [waiter = pthread_self()] { pthread_kill(waiter, SIGUSR1), usleep(1000); });
  ibv_async_event event;
  EXPECT_EQ(ibv_get_async_event(context.get(), &event), -1);
  EXPECT_EQ(errno, EINTR);
}

TEST(Signals, LibraryLeavesTheMaskAloneAndStartsNoThread) {
  EXPECT_TRUE(Succeeds(StartChild([] {
    const Loopback loopback;
    sigset_t mask;
    sigprocmask(SIG_BLOCK, nullptr, &mask);
    EXPECT_TRUE(sigisemptyset(&mask));
    EXPECT_EQ(CountEntries("/proc/self/task"), 1);
  })));
}

}  // namespace
}  // namespace vrnic::hosts
