// What the kernel knows of a mapping besides its bytes: pins, locks, advice, and how many there
// are.
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "proto/ipc/unique_fd.h"
#include "tests/hosts/support.h"

namespace vrnic::hosts {
namespace {

using testing::HasSubstr;
using testing::Not;

// The VmFlags line of the mapping that has the first of these bytes.
std::string FlagsOf(Bytes bytes) {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  std::ifstream smaps("/proc/self/smaps");
  bool reached = false;
  for (std::string line; std::getline(smaps, line);) {
    if (reached && line.starts_with("VmFlags:")) return line;
    char* rest;
    strtoull(line.c_str(), &rest, 16);
    if (*rest == '-') reached = strtoull(rest + 1, nullptr, 16) > address;
  }
  return "";
}

// Invalid where io_uring is not allowed.
ipc::UniqueFd PinWithIoUring(Bytes bytes) {
  io_uring_params parameters{};
  ipc::UniqueFd ring(static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters)));
  const iovec buffer{bytes.data(), bytes.size()};
  if (syscall(SYS_io_uring_register, ring.get(), IORING_REGISTER_BUFFERS, &buffer, 1) != 0) {
    return {};
  }
  return ring;
}

void UseUpMappings(size_t total) {
  const size_t count = total - CountMappings();
  auto* area = static_cast<uint8_t*>(
      mmap(nullptr, count * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (size_t page = 0; page < count; page += 2) {
    Check(mprotect(area + page * kPage, kPage, PROT_READ) == 0, "mprotect");
  }
}

// The kernel drops an io_uring's pins some time after it is closed, so these run in a child.
TEST(Mappings, PagesThatIoUringHasPinnedStayWhereTheyAre) {
  if (!Succeeds(StartChild([] { _exit(PinWithIoUring(Pages(1).all()).valid() ? 0 : 1); }))) {
    GTEST_SKIP() << "io_uring is not allowed here";
  }
  EXPECT_TRUE(Succeeds(StartChild([] {
    const Loopback loopback;
    const Pages pages(4);
    const ipc::UniqueFd ring = PinWithIoUring(pages.all());
    const Region region = loopback.Register(pages.all());
    EXPECT_EQ(MovedBytes(pages.all()), 0);
    loopback.Exercise(region);
  })));
  EXPECT_TRUE(Succeeds(StartChild([] {
    const Loopback loopback;
    const Pages pages(4);
    Region region = loopback.Register(pages.all());
    ipc::UniqueFd ring = PinWithIoUring(pages.all());
    region.reset();
    EXPECT_EQ(MovedBytes(pages.all()), 4 * kPage);

    ASSERT_EQ(syscall(SYS_io_uring_register, ring.get(), IORING_UNREGISTER_BUFFERS, nullptr, 0), 0);
    ring = {};
    for (int tries = 0; tries < 1000 && MovedBytes(pages.all()) != 0; ++tries, usleep(1000)) {
      loopback.Register(Pages(1).all());
    }
    EXPECT_EQ(MovedBytes(pages.all()), 0);
  })));
}

TEST(Mappings, PagesOfAnOnDemandRegionMoveNeitherWay) {
  const Loopback loopback;
  const Pages moved(4);
  const Pages fresh(4);
  Region earlier = loopback.Register(moved.all());
  ASSERT_EQ(MovedBytes(moved.all()), 4 * kPage);
  Region everything(ibv_reg_mr(loopback.pd(), nullptr, SIZE_MAX, IBV_ACCESS_ON_DEMAND));
  ASSERT_NE(everything, nullptr);

  loopback.Exercise(loopback.Register(fresh.all()));
  const Region later = loopback.Register(fresh.all());
  EXPECT_EQ(MovedBytes(fresh.all()), 0);
  earlier.reset();
  EXPECT_EQ(MovedBytes(moved.all()), 4 * kPage);
  everything.reset();
  EXPECT_EQ(MovedBytes(moved.all()), 0);
}

TEST(Mappings, GrowingOneNeverShowsAnotherRegion) {
  const Loopback loopback;
  for (const size_t count : {2, 3, 16}) {
    const Pages pages(2 * count);
    Fill(pages.all(), 1);
    const size_t size = count * kPage;
    Region region = loopback.Register(pages.part(0, count));
    const Region neighbour = loopback.Register(pages.part(count, count));
    EXPECT_EQ(mremap(pages.data(), size, 2 * size, MREMAP_MAYMOVE), MAP_FAILED);

    const Background thread([] { usleep(100); });
    region.reset();
    void* grown = mremap(pages.data(), size, 2 * size, MREMAP_MAYMOVE);
    ASSERT_EQ(grown != MAP_FAILED, HasUserfault());
    if (grown == MAP_FAILED) continue;
    EXPECT_THAT(Bytes(static_cast<uint8_t*>(grown) + size, size), testing::Each(0));
    munmap(grown, 2 * size);
  }
}

TEST(Mappings, LocksAreKept) {
  const Loopback loopback;
  const Pages before(2);
  const Pages during(2);
  ASSERT_EQ(mlock(before.data(), 2 * kPage), 0);
  {
    const Region first = loopback.Register(before.all());
    const Region second = loopback.Register(during.all());
    ASSERT_EQ(mlock(during.data(), 2 * kPage), 0);
    EXPECT_THAT(FlagsOf(before.all()), HasSubstr(" lo "));
    loopback.Exercise(first);
  }
  EXPECT_THAT(FlagsOf(before.all()), HasSubstr(" lo "));
  EXPECT_THAT(FlagsOf(during.all()), HasSubstr(" lo "));
}

TEST(Mappings, AdviceComesBackWithThePages) {
  const Loopback loopback;
  const Pages pages(4);
  ASSERT_EQ(madvise(pages.data(), 4 * kPage, MADV_DONTDUMP), 0);
  ASSERT_EQ(madvise(pages.data(), 4 * kPage, MADV_WIPEONFORK), 0);
  const std::string flags = FlagsOf(pages.all());
  Region region = loopback.Register(pages.all());
  EXPECT_THAT(FlagsOf(pages.all()), Not(flags));
  region.reset();
  EXPECT_EQ(FlagsOf(pages.all()), flags);
  EXPECT_EQ(FlagsOf(pages.part(3, 1)), flags);
}

TEST(Mappings, RegionsLeaveNoneBehind) {
  const Loopback loopback;
  const Pages pages(256);
  loopback.Register(Pages(1).all());
  const size_t mappings = CountMappings();
  for (size_t round = 0; round < 100; ++round) {
    const Bytes bytes = pages.part(round * 37 % 240, 1 + round % 9);
    const Region region = loopback.Register(bytes);
    Fill(bytes, 1);
  }
  EXPECT_LE(CountMappings(), mappings);
}

TEST(Mappings, RegionFromADescriptorLeavesNoneBehind) {
  const Loopback loopback;
  const ipc::UniqueFd file(memfd_create("region", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(file.get(), kPage), 0);
  const auto from_file = [&](int access) {
    return Region(ibv_reg_dmabuf_mr(loopback.pd(), 0, kPage, 0, file.get(), access));
  };
  ASSERT_NE(from_file(0), nullptr);
  const size_t mappings = CountMappings();
  EXPECT_NE(from_file(IBV_ACCESS_LOCAL_WRITE), nullptr);
  EXPECT_EQ(from_file(IBV_ACCESS_REMOTE_WRITE), nullptr);
  EXPECT_EQ(CountMappings(), mappings);
}

// Makes rings until one is refused, in a program that has all but 1/`left` of its mappings.
void ExpectRingsToStopShort(size_t left) {
  size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  if (limit == 0 || limit > 1 << 20) GTEST_SKIP() << "vm.max_map_count is out of reach";
  EXPECT_TRUE(Succeeds(StartChild([&] {
    const Loopback loopback;
    UseUpMappings(limit - limit / left);
    setenv("VRNIC_EXPLAIN", "1", 1);
    testing::internal::CaptureStderr();
    size_t made = 0;
    while (made < limit && ibv_create_cq(loopback.context(), 4, nullptr, nullptr, 0) != nullptr) {
      ++made;
    }
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("vm.max_map_count"));
    EXPECT_LT(CountMappings(), limit - limit / 32);
    const Pages pages(2);
    loopback.Exercise(loopback.Register(pages.all()));
  })));
}

TEST(Mappings, RingsLeaveTheLastOnesToTheProgram) { ExpectRingsToStopShort(20); }

// Too slow for the sandbox, where each ring reads all of /proc/self/maps.
TEST(ManyRings, AreCountedInTimeAsTheLimitNears) { ExpectRingsToStopShort(10); }

}  // namespace
}  // namespace vrnic::hosts
