// Threads, fork, exec and signals, around a program's use of a device.
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <csignal>
#include <utility>

#include "tests/hosts/fork_handlers.h"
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

TEST(Threads, PostingAndPollingAreNoCancellationPoints) {
  const Loopback loopback;
  const Pages pages(1);
  const Region region = loopback.Register(pages.all());
  bool finished = false;
  std::jthread([&] {
    usleep(200'000);  // So that the daemon must be woken, and is due to be checked on.
    pthread_cancel(pthread_self());
    ibv_wc completion;
    ibv_poll_cq(loopback.cq(), 1, &completion);
    loopback.Write(region, region);
    finished = true;
  }).join();
  EXPECT_TRUE(finished);
}

TEST(Threads, DeviceWorksAfterTheMainThreadAndItsFirstUserHaveEnded) {
  EXPECT_TRUE(Succeeds(StartChild([] {
    std::thread([] {
      const auto main_has_memory = [] { return std::ifstream("/proc/self/maps").peek() != EOF; };
      while (main_has_memory()) usleep(1000);
      std::jthread([] { EXPECT_NO_THROW(UseDeviceOnce()); }).join();
      while (CountEntries("/proc/self/task") > 2) usleep(1000);
      EXPECT_NO_THROW(UseDeviceOnce());
      fflush(nullptr);
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }).detach();
    syscall(SYS_exit, 0);  // As pthread_exit, whose unwinding the test framework would catch.
  })));
}

TEST(Wrappers, ProgramMayWrapThemInTurn) {
  const Loopback loopback;
  static int calls;
  static decltype(ibv_context_ops::poll_cq) wrapped;
  calls = 0;
  wrapped = std::exchange(loopback.context()->ops.poll_cq, [](ibv_cq* cq, int room, ibv_wc* out) {
    return ++calls > 1 ? -1 : wrapped(cq, room, out);
  });
  const Owned<ibv_cq, ibv_destroy_cq> cq(ibv_create_cq(loopback.context(), 4, nullptr, nullptr, 0));
  ibv_wc completion;
  EXPECT_EQ(ibv_poll_cq(cq.get(), 1, &completion), 0);
  EXPECT_EQ(calls, 1);
}

TEST(Fork, EarlierHandlerMayWaitForAThreadThatCallsAVerb) {
  const Loopback loopback;
  static std::atomic<bool> asked;
  static std::atomic<bool> done;
  asked = done = false;
  const Background worker([&] {
    if (asked && !done) done = ibv_dealloc_pd(ibv_alloc_pd(loopback.context())) == 0;
    usleep(100);
  });
  before_fork = [] {
    asked = true;
    for (int tries = 0; tries < 30'000 && !done; ++tries) usleep(1000);
    EXPECT_TRUE(done);
  };
  EXPECT_TRUE(Succeeds(StartChild([] {})));
  before_fork = nullptr;
}

TEST(Fork, EarlierHandlerWritesToTheChildsPagesAlone) {
  const Loopback loopback;
  const Pages pages(4);
  const Region region = loopback.Register(pages.all());
  static Bytes bytes;
  bytes = pages.all();
  Fill(bytes, 1);
  after_fork_in_child = [] { Fill(bytes, 2); };
  EXPECT_TRUE(Succeeds(StartChild([] { EXPECT_TRUE(Holds(bytes, 2)); })));
  after_fork_in_child = nullptr;
  EXPECT_TRUE(Holds(bytes, 1));
}

TEST(Fork, MayRaceTheFirstUseOfTheLibrary) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // Runs `race` in a new program.
  const auto race = [] {
    std::jthread first([] { usleep(1000), UseDeviceOnce(); });
    std::vector<pid_t> children(16);
    for (pid_t& child : children) {
      child = StartChild([] { EXPECT_EQ(access("/dev/infiniband/uverbs0", R_OK), 0); });
    }
    first.join();
    _exit(std::ranges::all_of(children, Succeeds) ? 0 : 1);
  };
  EXPECT_EXIT(race(), testing::ExitedWithCode(0), "");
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
