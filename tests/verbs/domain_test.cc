// Parent and thread domains. A parent domain's allocator decides where rings and records lie.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

// Hands out memory as tightly as the requested alignment allows, with a witness after each piece.
class Arena {
 public:
  explicit Arena(Memory memory) : pages_(kSize, memory) {}

  static void* Allocate(ibv_pd*, void* self, size_t size, size_t alignment, uint64_t /*kind*/) {
    Arena& arena = *static_cast<Arena*>(self);
    const size_t start = (arena.used_ + alignment - 1) / alignment * alignment;
    arena.used_ = start + size + 1;
    if (arena.used_ > kSize) return nullptr;
    arena.witnesses_.push_back(arena.pages_.data() + start + size);
    *arena.witnesses_.back() = kWitness;
    ++arena.live_;
    return arena.pages_.data() + start;
  }
  static void Free(ibv_pd*, void* self, void* /*piece*/, uint64_t /*kind*/) {
    --static_cast<Arena*>(self)->live_;
  }

  int live() const { return live_; }
  bool intact() const {
    return std::ranges::all_of(witnesses_, [](const uint8_t* byte) { return *byte == kWitness; });
  }

 private:
  static constexpr size_t kSize = 1 << 20;
  static constexpr uint8_t kWitness = 0xa5;

  Pages pages_;
  size_t used_ = 0;
  int live_ = 0;
  std::vector<uint8_t*> witnesses_;
};

Owned<ibv_pd> NewParentDomain(const Device& device, ibv_parent_domain_init_attr wanted) {
  wanted.pd = device.pd();
  return Own(ibv_alloc_parent_domain(device.context(), &wanted), "ibv_alloc_parent_domain");
}

QpOptions Within(const Owned<ibv_pd>& parent) {
  return {.pd = parent.get(), .cq = {.calls = Calls::kExtended, .parent_domain = parent.get()}};
}

TEST_F(OneDevice, ParentDomainSharesItsProtectionDomainsRegions) {
  SKIP_UNLESS(Feature::kParentDomains);
  const Owned<ibv_pd> parent = NewParentDomain(near(), {});
  const Endpoint sender(near(), Within(parent));
  const Endpoint receiver(far());
  Connect(sender, receiver);
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);

  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_TRUE(Carries(sender, receiver));
}

TEST_F(OneDevice, QpsOfThreadDomainsCarryTraffic) {
  SKIP_UNLESS(Feature::kParentDomains);
  // Enough of them to need a second page of doorbell registers.
  std::vector<Owned<ibv_td>> threads;
  for (int i = 0; i < 5; ++i) {
    ibv_td_init_attr none = {};
    threads.push_back(Own(ibv_alloc_td(near().context(), &none), "ibv_alloc_td"));
    const Owned<ibv_pd> parent = NewParentDomain(near(), {.td = threads.back().get()});
    const Endpoint sender(near(), Within(parent));
    const Endpoint receiver(far());
    Connect(sender, receiver);
    EXPECT_TRUE(Carries(sender, receiver));
  }
}

TEST_F(OneDevice, RingsFromACustomAllocatorWorkAndLeaveTheirNeighboursAlone) {
  SKIP_UNLESS(Feature::kSrq, Feature::kParentDomains);
  Arena arena(Memory::kPrivate);
  {
    const Owned<ibv_pd> parent =
        NewParentDomain(far(), {.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                             IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
                                .alloc = Arena::Allocate,
                                .free = Arena::Free,
                                .pd_context = &arena});
    const SharedReceiveQueue srq(parent.get());
    QpOptions on_srq = Within(parent);
    on_srq.srq = srq.get();
    const Endpoint sender(far(), Within(parent));
    const Endpoint receiver(far(), on_srq);
    Connect(sender, receiver);
    EXPECT_GT(arena.live(), 0);

    const Region source = far().RegisterNoise(kPage);
    const Region target = far().Register(kPage);
    for (int round = 0; round < 300; ++round) {
      srq.Post({target.All()});
      ASSERT_THAT(sender.Run(Send({source.All()})), Succeeded());
      ASSERT_THAT(receiver.NextReceive(), Received(kPage));
    }
    EXPECT_THAT(target, Holds(source.bytes()));
  }
  EXPECT_EQ(arena.live(), 0);
  EXPECT_TRUE(arena.intact());
}

// The doorbell records then share their pages with whatever else the heap holds.
TEST_F(OneDevice, RingsFromTheHeapWork) {
  SKIP_UNLESS(Feature::kParentDomains);
  const Owned<ibv_pd> parent = NewParentDomain(
      near(), {.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
               .alloc = [](ibv_pd*, void*, size_t size, size_t alignment, uint64_t) -> void* {
                 void* piece = nullptr;
                 if (posix_memalign(&piece, alignment, size) != 0) return nullptr;
                 return std::memset(piece, 0, size);
               },
               .free = [](ibv_pd*, void*, void* piece, uint64_t) { std::free(piece); }});
  for (int round = 0; round < 3; ++round) {
    const Endpoint sender(near(), Within(parent));
    const Endpoint receiver(far());
    Connect(sender, receiver);
    EXPECT_TRUE(Carries(sender, receiver));
  }
}

}  // namespace
}  // namespace vrnic::test
