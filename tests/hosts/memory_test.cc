// Any kind of memory can be registered, and behaves afterwards as it did before.
#include <sys/shm.h>

#include "proto/ipc/unique_fd.h"
#include "tests/hosts/support.h"

namespace vrnic::hosts {
namespace {

using testing::Each;

class Memory : public testing::Test {
 protected:
  // Returns how much was moved. Registering and deregistering must change no byte.
  size_t Try(Bytes bytes) {
    Fill(bytes, 1);
    Region region = loopback_.Register(bytes);
    EXPECT_TRUE(Holds(bytes, 1));
    const size_t moved = MovedBytes(bytes);
    loopback_.Exercise(region);
    Fill(bytes, 2);
    region.reset();
    EXPECT_TRUE(Holds(bytes, 2));
    EXPECT_EQ(MovedBytes(bytes), 0);
    return moved;
  }

  static ipc::UniqueFd MakeFile(size_t pages) {
    ipc::UniqueFd file(memfd_create("file", MFD_CLOEXEC));
    Check(ftruncate(file.get(), static_cast<off_t>(pages * kPage)) == 0, "ftruncate");
    return file;
  }

  Loopback loopback_;
};

TEST_F(Memory, WholeAnonymousPagesAreMovedAndEdgesAreNot) {
  const Pages pages(8);
  EXPECT_EQ(Try(pages.all()), 8 * kPage);
  EXPECT_EQ(Try(pages.all().subspan(1, 8 * kPage - 2)), 6 * kPage);
  EXPECT_EQ(Try(pages.all().subspan(100, 16)), 0);
}

TEST_F(Memory, HeapAndStaticArraysWork) {
  std::vector<uint8_t> heap(10 * kPage);
  EXPECT_GE(Try(heap), 9 * kPage);
  static uint8_t initialised[20'000] = {1};
  EXPECT_EQ(Try(initialised), 0);
  static uint8_t zeroed[20'000];
  Try(zeroed);
}

TEST_F(Memory, StacksAreNeverMoved) {
  uint8_t on_main_stack[40'000];
  EXPECT_EQ(Try(on_main_stack), 0);

  std::atomic<uint8_t*> on_other_stack = nullptr;
  std::jthread other([&] {
    uint8_t array[40'000];
    EXPECT_EQ(Try(array), 0);
    on_other_stack = array;
    on_other_stack.notify_one();
    on_other_stack.wait(array);
  });
  on_other_stack.wait(nullptr);
  EXPECT_EQ(Try({on_other_stack.load(), 40'000}), 0);
  on_other_stack = nullptr;
  on_other_stack.notify_one();
}

TEST_F(Memory, SharedMappingsStayShared) {
  const ipc::UniqueFd file = MakeFile(4);
  const Pages mine(4, MAP_SHARED, file.get());
  const Pages another(4, MAP_SHARED, file.get());
  const Region region = loopback_.Register(mine.all());
  loopback_.Exercise(region);
  EXPECT_EQ(memcmp(mine.data(), another.data(), 4 * kPage), 0);
  EXPECT_EQ(Try(Pages(4, MAP_SHARED | MAP_ANONYMOUS).all()), 0);

  const int id = shmget(IPC_PRIVATE, 4 * kPage, 0600);
  auto* system_v = static_cast<uint8_t*>(shmat(id, nullptr, 0));
  shmctl(id, IPC_RMID, nullptr);
  EXPECT_EQ(Try({system_v, 4 * kPage}), 0);
  shmdt(system_v);
}

TEST_F(Memory, PrivateFileMappingLeavesItsFileAlone) {
  const ipc::UniqueFd file = MakeFile(4);
  EXPECT_EQ(Try(Pages(4, MAP_PRIVATE, file.get()).all()), 0);
  EXPECT_THAT(Pages(4, MAP_SHARED, file.get()).all(), Each(0));
}

TEST_F(Memory, PagesPastTheEndOfAFileCannotBeRegistered) {
  const Pages pages(4, MAP_SHARED, MakeFile(2).get());
  EXPECT_EQ(ibv_reg_mr(loopback_.pd(), pages.data(), 4 * kPage, 0), nullptr);
  EXPECT_EQ(errno, EFAULT);
}

TEST_F(Memory, OneRegionMaySpanManyKinds) {
  const Pages pages(300);
  for (size_t page = 1; page < 300; page += 2) {
    ASSERT_NE(mmap(pages.part(page, 1).data(), kPage, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              MAP_FAILED);
  }
  EXPECT_EQ(Try(pages.all()), 150 * kPage);
}

TEST_F(Memory, HugeUntouchedRegionStaysUntouched) {
  const Pages pages((size_t{3} << 30) / kPage, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
  const Bytes last = pages.all().last(kPage);
  Fill(last, 3);
  Region region = loopback_.Register(pages.all());
  EXPECT_EQ(MovedBytes(pages.all()), pages.all().size());
  const Pages copy(1);
  loopback_.Write(loopback_.Register(last), loopback_.Register(copy.all()));
  EXPECT_TRUE(Holds(copy.all(), 3));
  region.reset();
  EXPECT_TRUE(Holds(last, 3));

  std::vector<uint8_t> resident(1024);
  ASSERT_EQ(mincore(pages.data() + (size_t{1} << 30), resident.size() * kPage, resident.data()), 0);
  EXPECT_THAT(resident, Each(0));
}

TEST_F(Memory, PagesStayMovedUntilTheirLastRegionGoes) {
  const Pages pages(8);
  Region whole = loopback_.Register(pages.all());
  Region edges = loopback_.Register(pages.all().subspan(3 * kPage - 8, 16));
  whole.reset();
  EXPECT_EQ(MovedBytes(pages.all()), 2 * kPage);
  loopback_.Exercise(edges);
  edges.reset();
  EXPECT_EQ(MovedBytes(pages.all()), 0);
}

TEST_F(Memory, PagesThatARegionReachesSlowlyAreNotMovedUnderIt) {
  const Pages pages(8);
  const Region slow = loopback_.Register(pages.all().subspan(3 * kPage - 8, 16));
  const Region whole = loopback_.Register(pages.all());
  EXPECT_EQ(MovedBytes(pages.all()), 6 * kPage);
  EXPECT_EQ(MovedBytes(pages.part(2, 2)), 0);
  loopback_.Exercise(slow);
  loopback_.Exercise(whole);
}

TEST_F(Memory, AddressReusedWhileRegisteredIsNotOverwritten) {
  const Pages pages(4);
  Fill(pages.all(), 4);
  Region old = loopback_.Register(pages.all());
  ASSERT_EQ(mmap(pages.data(), 4 * kPage, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            pages.data());
  const Region fresh = loopback_.Register(pages.all());
  EXPECT_THAT(pages.all(), Each(0));
  loopback_.Exercise(fresh);
  Fill(pages.all(), 5);
  old.reset();
  EXPECT_TRUE(Holds(pages.all(), 5));
}

TEST_F(Memory, PagesRemappedWhileRegisteredKeepTheirContents) {
  const Pages before(4);
  const Pages after(2);
  Fill(before.part(2, 2), 6);
  Region region = loopback_.Register(before.all());
  ASSERT_EQ(mremap(before.part(2, 2).data(), 2 * kPage, 2 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED,
                   after.data()),
            after.data());
  region.reset();
  EXPECT_TRUE(Holds(after.all(), 6));
  EXPECT_EQ(MovedBytes(after.all()), 0);
}

TEST_F(Memory, ReallocOfAWholeRegisteredChunkKeepsItsContents) {
  constexpr size_t kSize = 40 << 20;  // Too large for the heap, so realloc tries mremap.
  auto* chunk = static_cast<uint8_t*>(malloc(kSize));
  Fill({chunk, kPage}, 7);
  Region region =
      loopback_.Register({chunk - reinterpret_cast<uintptr_t>(chunk) % kPage, kSize + kPage});
  const Owned<uint8_t, free> grown(static_cast<uint8_t*>(realloc(chunk, 2 * kSize)));
  EXPECT_EQ(MovedBytes({grown.get(), 2 * kSize}), 0);
  region.reset();
  EXPECT_TRUE(Holds({grown.get(), kPage}, 7));
}

TEST_F(Memory, ReleasedPagesAreOrdinaryAgain) {
  const Pages pages(8);
  const size_t mappings = CountMappings();
  Try(pages.part(2, 4));
  EXPECT_LE(CountMappings(), mappings + 2);  // The library's own tables.
  ASSERT_EQ(madvise(pages.data(), 8 * kPage, MADV_DONTNEED), 0);
  EXPECT_THAT(pages.all(), Each(0));
}

TEST_F(Memory, ProtectionChangedWhileRegisteredIsKept) {
  const Pages pages(2);
  Fill(pages.all(), 8);
  Region region = loopback_.Register(pages.all());
  ASSERT_EQ(mprotect(pages.data(), 2 * kPage, PROT_READ), 0);
  region.reset();
  EXPECT_TRUE(Holds(pages.all(), 8));
  EXPECT_EQ(ibv_reg_mr(loopback_.pd(), pages.data(), kPage, IBV_ACCESS_LOCAL_WRITE), nullptr);
}

TEST_F(Memory, ClosingTheDeviceReleasesWhatWasLeftRegistered) {
  const Pages pages(4);
  Fill(pages.all(), 9);
  Context context = OpenFirstDevice();
  ASSERT_NE(ibv_reg_mr(ibv_alloc_pd(context.get()), pages.data(), 4 * kPage, 0), nullptr);
  EXPECT_EQ(MovedBytes(pages.all()), 4 * kPage);
  context.reset();
  EXPECT_EQ(MovedBytes(pages.all()), 0);
  EXPECT_TRUE(Holds(pages.all(), 9));
}

TEST_F(Memory, RingInASharedMappingGivesItBack) {
  const ipc::UniqueFd file = MakeFile(16);
  const Pages arena(16, MAP_SHARED, file.get());
  const Pages another(16, MAP_SHARED, file.get());
  ibv_parent_domain_init_attr domain{
      .pd = loopback_.pd(),
      .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
      .alloc = [](ibv_pd*, void* start, size_t size, size_t, uint64_t) -> void* {
        return static_cast<uint8_t*>(start) + (size > 8 ? 0 : 8 * kPage);
      },
      .free = [](ibv_pd*, void*, void*, uint64_t) {},
      .pd_context = arena.data()};
  const Owned<ibv_pd, ibv_dealloc_pd> parent(ibv_alloc_parent_domain(loopback_.context(), &domain));
  ibv_cq_init_attr_ex shape{
      .cqe = 63, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent.get()};
  ibv_cq_ex* cq = ibv_create_cq_ex(loopback_.context(), &shape);
  ASSERT_NE(cq, nullptr);
  EXPECT_EQ(MovedBytes(arena.all()), 2 * kPage);
  ASSERT_EQ(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
  Fill(arena.all(), 10);
  EXPECT_TRUE(Holds(another.all(), 10));
}

}  // namespace
}  // namespace vrnic::hosts
