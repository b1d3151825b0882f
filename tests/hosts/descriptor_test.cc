// Programs do as they like with descriptors, and know nothing of the library's own.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "tests/hosts/support.h"

namespace vrnic::hosts {
namespace {

// Past every descriptor that the library keeps.
constexpr int kBeyondAll = 1100;

bool IsDevice(int fd) {
  struct stat info;
  return fstat(fd, &info) == 0 && S_ISCHR(info.st_mode) && major(info.st_rdev) == 231;
}

TEST(Descriptors, ContextLivesUntilItsLastDescriptorIsClosed) {
  const Loopback loopback;
  const Pages pages(2);
  const Region region = loopback.Register(pages.all());
  int& fd = loopback.context()->cmd_fd;
  for (const auto duplicate :
       {+[](int old) { return dup(old); }, +[](int old) { return dup2(old, 200); },
        +[](int old) { return dup3(old, 201, O_CLOEXEC); },
        +[](int old) { return fcntl(old, F_DUPFD, 210); },
        +[](int old) { return fcntl64(old, F_DUPFD_CLOEXEC, 220); }}) {
    ASSERT_EQ(close(std::exchange(fd, duplicate(fd))), 0);
    EXPECT_TRUE(IsDevice(fd));
    EXPECT_EQ(dup2(fd, fd), fd);
    loopback.Exercise(region);
  }
}

TEST(Descriptors, ReplacingTheLastDescriptorClosesTheContext) {
  const Context context = OpenFirstDevice();
  const Pages pages(2);
  ASSERT_NE(ibv_reg_mr(ibv_alloc_pd(context.get()), pages.data(), 2 * kPage, 0), nullptr);
  ASSERT_EQ(dup2(STDERR_FILENO, context->cmd_fd), context->cmd_fd);
  EXPECT_FALSE(IsDevice(context->cmd_fd));
  EXPECT_EQ(MovedBytes(pages.all()), 0);
}

TEST(Descriptors, NumberClosedUnseenBelongsToItsNextOwner) {
  const int fd = open("/dev/infiniband/uverbs0", O_RDWR);
  ASSERT_TRUE(IsDevice(fd));
  syscall(SYS_close, fd);
  ASSERT_EQ(memfd_create("next", 0), fd);
  EXPECT_FALSE(IsDevice(fd));
  EXPECT_EQ(write(fd, "text", 4), 4);
  EXPECT_EQ(close(fd), 0);
}

TEST(Descriptors, DeviceTakesTheLowestNumbersAndTheLibraryNone) {
  EXPECT_TRUE(Succeeds(StartChild([] {
    closefrom(3);
    const Loopback loopback;
    EXPECT_EQ(loopback.context()->cmd_fd, 3);
    EXPECT_LE(loopback.context()->async_fd, 5);
    EXPECT_LE(dup(0), 5);
    EXPECT_EQ(dup(0), 6);
  })));
}

TEST(Descriptors, ClosingOrReplacingAllOthersLeavesADeviceWorking) {
  EXPECT_TRUE(Succeeds(StartChild([] {
    const Loopback loopback;
    const Pages pages(2);
    const Region region = loopback.Register(pages.all());
    const int first = std::max(loopback.context()->cmd_fd, loopback.context()->async_fd) + 1;
    EXPECT_EQ(close_range(first, ~0U, 0), 0);
    loopback.Exercise(region);
    closefrom(first);
    loopback.Exercise(region);
    for (int fd = first; fd < kBeyondAll; ++fd) EXPECT_EQ(close(fd), -1);
    loopback.Exercise(region);
    for (int fd = first; fd < kBeyondAll; ++fd) close(dup2(STDIN_FILENO, fd));
    loopback.Exercise(region);
  })));
}

TEST(Descriptors, CloseRangeClosesDevices) {
  const Pages pages(2);
  const Context context = OpenFirstDevice();
  ASSERT_NE(ibv_reg_mr(ibv_alloc_pd(context.get()), pages.data(), 2 * kPage, 0), nullptr);
  const int fd = std::exchange(context->cmd_fd, -1);
  EXPECT_EQ(close_range(fd, fd, CLOSE_RANGE_CLOEXEC), 0);
  EXPECT_EQ(MovedBytes(pages.all()), 2 * kPage);
  EXPECT_EQ(close_range(fd, fd, 0), 0);
  EXPECT_EQ(MovedBytes(pages.all()), 0);
  EXPECT_EQ(fcntl(fd, F_GETFD), -1);
}

TEST(Descriptors, DuplicateOfAChannelServesForIt) {
  const Context context = OpenFirstDevice();
  const Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel(
      ibv_create_comp_channel(context.get()));
  ASSERT_EQ(close(std::exchange(channel->fd, dup(channel->fd))), 0);
  ibv_cq* cq = ibv_create_cq(context.get(), 1, nullptr, channel.get(), 0);
  ASSERT_NE(cq, nullptr);
  EXPECT_EQ(ibv_destroy_cq(cq), 0);

  ibv_comp_channel impostor{.context = context.get(), .fd = STDIN_FILENO};
  EXPECT_EQ(ibv_create_cq(context.get(), 1, nullptr, &impostor, 0), nullptr);
  EXPECT_EQ(errno, EBADF);
}

}  // namespace
}  // namespace vrnic::hosts
