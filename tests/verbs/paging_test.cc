// Regions whose pages are not pinned: on-demand ones, and those made from a descriptor.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

constexpr unsigned kOnDemand = kFullAccess | IBV_ACCESS_ON_DEMAND;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

void MapAfresh(uint8_t* start, size_t length, int protection) {
  Must(mmap(start, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start
           ? 0
           : -1,
       "mmap");
}

Remote RemoteOf(const void* data, const ibv_mr& mr) {
  return {reinterpret_cast<uintptr_t>(data), mr.rkey};
}

size_t ResidentPages(uint8_t* start, size_t count) {
  Bytes resident(count);
  Must(mincore(start, count * kPage, resident.data()), "mincore");
  return std::ranges::count(resident, 1);
}

int Advise(ibv_pd* pd, ibv_advise_mr_advice advice, Pieces pieces, bool flush = true) {
  return ibv_advise_mr(pd, advice, flush ? IBV_ADVISE_MR_FLAG_FLUSH : 0, pieces.data(),
                       pieces.size());
}

class MemoryFile {
 public:
  explicit MemoryFile(size_t length) { Must(ftruncate(fd_, length), "ftruncate"); }
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(fd_); }

  int fd() const { return fd_; }
  Bytes Load(size_t offset, size_t length) const {
    Bytes bytes(length);
    Must(pread(fd_, bytes.data(), length, offset) == std::ssize(bytes) ? 0 : -1, "pread");
    return bytes;
  }

 private:
  int fd_ = memfd_create("region", MFD_CLOEXEC);
};

TEST_P(EveryLink, OnDemandRegionFollowsWhatIsMappedNow) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(2 * kPage);
  const Pages pages(2 * kPage, Memory::kPrivate);
  MapAfresh(pages.data(), 2 * kPage, PROT_NONE);
  const auto mr = Own(ibv_reg_mr(far().pd(), pages.data(), 2 * kPage, kOnDemand), "ibv_reg_mr");
  for (int round = 0; round < 2; ++round) {
    MapAfresh(pages.data(), 2 * kPage, kReadWrite);
    ASSERT_THAT(sender.Run(Write({source.All()}, RemoteOf(pages.data(), *mr))), Succeeded());
    EXPECT_EQ(Bytes(pages.data(), pages.data() + 2 * kPage), source.bytes());
  }
}

TEST_F(OneDevice, OnDemandRegionKeepsToThePagesProtection) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region local = near().RegisterNoise(2 * kPage);
  const auto everything = Own(ibv_reg_mr(far().pd(), nullptr, SIZE_MAX, kOnDemand), "ibv_reg_mr");
  const Pages pages(2 * kPage, Memory::kPrivate);
  const Remote start = RemoteOf(pages.data(), *everything);
  const Remote second = RemoteOf(pages.data() + kPage, *everything);
  const auto refused = [&](const Work& work) {
    return ConnectedPair().near.IsRefused(work, IBV_WC_REM_ACCESS_ERR);
  };

  MapAfresh(pages.data() + kPage, kPage, PROT_READ);
  EXPECT_TRUE(refused(Write({local.All()}, start)));
  EXPECT_TRUE(refused(FetchAdd(local.Piece(0, 8), second, 1)));
  EXPECT_THAT(pages.with_margins(), testing::Each(0));
  EXPECT_THAT(ConnectedPair().near.Run(Read({local.All()}, start)), Succeeded());
  EXPECT_THAT(local, IsUntouched());

  MapAfresh(pages.data() + kPage, kPage, PROT_NONE);
  EXPECT_TRUE(refused(Read({local.All()}, start)));
  EXPECT_TRUE(refused(Read({local.All()}, {kPage, everything->rkey})));
  EXPECT_TRUE(refused(Read({local.All()}, {UINT64_MAX - kPage, everything->rkey})));
  EXPECT_THAT(ConnectedPair().far.Run(Send({PieceOf(pages.data(), 2 * kPage, everything->lkey)})),
              HasStatus(IBV_WC_LOC_PROT_ERR));
}

TEST_F(OneDevice, OnDemandRegionStaysSoWhenItIsMoved) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region source = near().RegisterNoise(kPage);
  const Region before = far().Register(kPage, {.access = kOnDemand});
  const Pages after(kPage, Memory::kPrivate);
  MapAfresh(after.data(), kPage, PROT_NONE);
  ASSERT_EQ(
      ibv_rereg_mr(before.mr(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, after.data(), kPage, 0),
      0);
  MapAfresh(after.data(), kPage, kReadWrite);
  EXPECT_THAT(ConnectedPair().near.Run(Write({source.All()}, RemoteOf(after.data(), *before.mr()))),
              Succeeded());
  EXPECT_EQ(Bytes(after.data(), after.data() + kPage), source.bytes());
}

TEST_F(OneDevice, AdviceFaultsInJustThePagesThatItNames) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region region = near().Register(8 * kPage, {.access = kOnDemand});
  EXPECT_EQ(Advise(near().pd(), IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, {region.All()}), 0);
  EXPECT_EQ(ResidentPages(region.data(), 8), 0);
  EXPECT_EQ(Advise(near().pd(), IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                   {region.Piece(kPage - 1, 2), region.Piece(5 * kPage, kPage)}),
            0);
  EXPECT_EQ(ResidentPages(region.data(), 8), 3);
}

TEST_F(OneDevice, BadAdviceGetsTheDriversErrno) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr auto kWrite = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  ibv_pd* pd = near().pd();
  const Region pinned = near().Register(kPage);
  const Region read_only = near().Register(kPage, {.access = IBV_ACCESS_ON_DEMAND});
  const Region region = near().Register(kPage, {.access = kOnDemand});
  EXPECT_EQ(Advise(pd, kWrite, {pinned.All()}), ENOENT);
  EXPECT_EQ(Advise(pd, kWrite, {read_only.All()}), EPERM);
  EXPECT_EQ(Advise(near().NewPd().get(), kWrite, {region.All()}), EPERM);
  EXPECT_EQ(Advise(pd, kWrite, {region.Piece(1, kPage)}), EFAULT);
  MapAfresh(region.data(), kPage, PROT_READ);
  EXPECT_EQ(Advise(pd, kWrite, {region.All()}), EFAULT);
  EXPECT_EQ(Advise(pd, kWrite, {region.All()}, /*flush=*/false), 0);
}

TEST_P(EveryLink, DescriptorRegionIsTheFilesBytesAndOutlivesTheDescriptor) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  constexpr uint64_t kIova = 0x7000'0010;
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(2 * kPage);
  const Region copy = near().Register(2 * kPage);
  const MemoryFile file(4 * kPage);
  const int fd = dup(file.fd());
  const auto mr = Own(ibv_reg_dmabuf_mr(far().pd(), kPage + 16, 2 * kPage, kIova, fd, kFullAccess),
                      "ibv_reg_dmabuf_mr");
  close(fd);

  ASSERT_THAT(sender.Run(Write({source.All()}, {kIova, mr->rkey})), Succeeded());
  EXPECT_EQ(file.Load(0, 4 * kPage), Bytes(kPage + 16) + source.bytes() + Bytes(kPage - 16));
  sender.PostReceive({copy.All()});
  ASSERT_THAT(receiver.Run(Send({{kIova, 2 * kPage, mr->lkey}})), Succeeded());
  ASSERT_THAT(sender.NextReceive(), Received(2 * kPage));
  EXPECT_THAT(copy, Holds(source.bytes()));
}

TEST_F(OneDevice, TruncatingADescriptorFailsOnlyWhatUsesIt) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const Region local = near().RegisterNoise(2 * kPage);
  const MemoryFile file(2 * kPage);
  const auto mr = Own(ibv_reg_dmabuf_mr(far().pd(), 0, 2 * kPage, 0, file.fd(), kFullAccess),
                      "ibv_reg_dmabuf_mr");
  ASSERT_EQ(ftruncate(file.fd(), kPage), 0);
  for (const Work& work : {Write({local.All()}, {0, mr->rkey}), Read({local.All()}, {0, mr->rkey}),
                           FetchAdd(local.Piece(0, 8), {kPage, mr->rkey}, 1)}) {
    EXPECT_TRUE(ConnectedPair().near.IsRefused(work, IBV_WC_REM_ACCESS_ERR));
  }
  EXPECT_THAT(ConnectedPair().near.Run(Read({local.Piece(0, kPage)}, {0, mr->rkey})), Succeeded());
}

TEST_F(OneDevice, BadDescriptorIsRefused) {
  SKIP_UNLESS(Feature::kMlx5Rings);
  const MemoryFile file(kPage);
  const auto refusal = [&](int fd, uint64_t offset, size_t length, unsigned access = kFullAccess) {
    return Refusal(ibv_reg_dmabuf_mr(near().pd(), offset, length, 0, fd, access));
  };
  EXPECT_EQ(refusal(-1, 0, kPage), EBADF);
  EXPECT_EQ(refusal(near().context()->async_fd, 0, kPage), EINVAL);
  EXPECT_EQ(refusal(file.fd(), 0, 0), EINVAL);
  EXPECT_EQ(refusal(file.fd(), 0, kPage + 1), EINVAL);
  EXPECT_EQ(refusal(file.fd(), 8, 8), EINVAL);
  EXPECT_EQ(refusal(file.fd(), 0 - uint64_t{kPage}, 2 * kPage), EINVAL);
  EXPECT_EQ(refusal(file.fd(), 0, kPage, kOnDemand), EINVAL);
  EXPECT_EQ(refusal(file.fd(), 0, kPage, IBV_ACCESS_REMOTE_WRITE), EINVAL);

  const int read_only = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  EXPECT_EQ(refusal(read_only, 0, kPage), EACCES);
  EXPECT_EQ(refusal(read_only, 0, kPage, IBV_ACCESS_REMOTE_READ), 0);
  close(read_only);
}

}  // namespace
}  // namespace vrnic::test
