// Commands written straight to /dev/infiniband/rdma_cm. Linux's header for them cannot be included
// beside librdmacm's, so their numbers and layouts stand here.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <atomic>
#include <csignal>
#include <optional>
#include <thread>

#include "tests/cm/fixture.h"

namespace vrnic::test {
namespace {

enum UcmaCommand : uint32_t {
  kCreateId = 0,
  kDestroyId = 1,
  kBindIp = 2,
  kGetEvent = 12,
  kGetOption = 13,
  kSetOption = 14,
  kMigrateId = 18,
};

struct CreateId {
  uint64_t uid;
  void* response;
  uint64_t port_space;
};
struct NamesId {
  void* response;
  uint32_t id;
  uint32_t other;
};
struct BindIp {
  void* response;
  sockaddr_in6 address;
  uint32_t id;
};
struct SetOption {
  void* value;
  uint32_t id, level, name, length;
};

class RawChannel {
 public:
  RawChannel() : fd_(open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC)) { EXPECT_GE(fd_, 0); }
  RawChannel(const RawChannel&) = delete;
  ~RawChannel() { close(fd_); }

  int fd() const { return fd_; }

  // Returns the errno.
  template <typename Body>
  int Write(uint32_t command, const Body& body, uint16_t out = 512,
            uint16_t in = sizeof(Body)) const {
    const struct {
      uint32_t command;
      uint16_t in, out;
      Body body;
    } message{command, in, out, body};
    return ErrnoOf(write(fd_, &message, sizeof message));
  }

  uint32_t NewId() const {
    uint32_t id = 0;
    EXPECT_EQ(Write(kCreateId, CreateId{1, &id, RDMA_PS_TCP}), 0);
    return id;
  }

  int Bind(uint32_t id, uint16_t port) const {
    BindIp bind{.id = id};
    memcpy(&bind.address, Address(kFirstDevice, port).get(), sizeof bind.address);
    return Write(kBindIp, bind);
  }

 private:
  int fd_;
};

TEST(Abi, TheFileIsTheDeviceThatSysfsDescribes) {
  const RawChannel channel;
  struct stat info {};
  ASSERT_EQ(fstat(channel.fd(), &info), 0);
  EXPECT_TRUE(S_ISCHR(info.st_mode));
  const auto word_in = [](const std::string& name) {
    std::string word(16, '\0');
    const int fd = open(("/sys/class/misc/rdma_cm/" + name).c_str(), O_RDONLY);
    word.resize(std::max<ssize_t>(read(fd, word.data(), word.size()), 0));
    close(fd);
    return word;
  };
  EXPECT_EQ(word_in("abi_version"), "4\n");
  EXPECT_EQ(word_in("dev"),
            std::to_string(major(info.st_rdev)) + ":" + std::to_string(minor(info.st_rdev)) + "\n");
}

TEST(Abi, MalformedCommandsGetTheKernelsErrno) {
  const RawChannel channel;
  const uint32_t id = channel.NewId();
  uint32_t response = 0;
  const CreateId create{1, &response, RDMA_PS_TCP};
  EXPECT_EQ(ErrnoOf(write(channel.fd(), "abc", 3)), EINVAL);
  EXPECT_EQ(channel.Write(1000, create), EINVAL);
  EXPECT_EQ(channel.Write(kGetOption, create), ENOSYS);
  EXPECT_EQ(channel.Write(kCreateId, create, 4, sizeof create + 1), EINVAL);
  EXPECT_EQ(channel.Write(kCreateId, create, 3), ENOSPC);
  EXPECT_EQ(channel.Write(kCreateId, CreateId{1, &response, 0x7777}), EINVAL);
  EXPECT_EQ(channel.Write(kCreateId, CreateId{1, &response, 0}), EINVAL);
  EXPECT_EQ(channel.Write(kCreateId, CreateId{1, nullptr, RDMA_PS_TCP}), EFAULT);
  EXPECT_EQ(channel.Write(kGetEvent, &response, 4), ENOSPC);
  EXPECT_EQ(channel.Write(kDestroyId, NamesId{&response, ~0U}), ENOENT);
  EXPECT_EQ(channel.Write(kBindIp, BindIp{.address = {.sin6_family = AF_UNIX}, .id = id}), EINVAL);
  EXPECT_EQ(channel.Write(kSetOption, SetOption{nullptr, id, 0, RDMA_OPTION_ID_TOS, 1}), EFAULT);
  EXPECT_EQ(channel.Write(kSetOption, SetOption{&response, id, 9, 0, 1}), ENOSYS);
  EXPECT_EQ(channel.Write(kMigrateId, NamesId{&response, id, STDERR_FILENO}), EINVAL);
  EXPECT_EQ(RawChannel().Write(kDestroyId, NamesId{&response, id}), EINVAL);
  EXPECT_EQ(channel.Write(kDestroyId, NamesId{&response, id}), 0);
}

TEST(Abi, ClosingAChannelsLastDescriptorFreesItsIdsAndNoOthers) {
  const RawChannel staying;
  auto going = std::make_unique<RawChannel>();
  ASSERT_EQ(staying.Bind(staying.NewId(), 7001), 0);
  ASSERT_EQ(going->Bind(going->NewId(), 7002), 0);
  const int duplicate = dup(going->fd());
  going.reset();
  EXPECT_EQ(staying.Bind(staying.NewId(), 7002), EADDRINUSE);
  close(duplicate);
  EXPECT_EQ(staying.Bind(staying.NewId(), 7002), 0);
  EXPECT_EQ(staying.Bind(staying.NewId(), 7001), EADDRINUSE);
}

// rping and others exit with a thread still waiting on the channel that they have closed.
TEST(Abi, AWaitOutlastsTheClosingOfItsChannel) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGUSR1, &action, nullptr);
  std::optional<RawChannel> channel(std::in_place);
  std::atomic<pid_t> waiter = 0;
  std::atomic<int> error = -1;
  std::jthread thread([&, fd = channel->fd()] {
    char response[512];
    const struct {
      uint32_t command;
      uint16_t in, out;
      void* response;
    } message{kGetEvent, sizeof(void*), sizeof response, response};
    waiter = gettid();
    error = ErrnoOf(write(fd, &message, sizeof message));
  });
  EXPECT_TRUE(SoonWaitsIn(waiter, SYS_recvfrom));
  channel.reset();
  usleep(20'000);
  EXPECT_EQ(error, -1);
  for (; error < 0; usleep(1000)) pthread_kill(thread.native_handle(), SIGUSR1);
  EXPECT_EQ(error, EINTR);
}

}  // namespace
}  // namespace vrnic::test
