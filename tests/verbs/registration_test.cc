// Registration: its options, and the kinds of memory that programs bring.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/process.h"

namespace vrnic::test {
namespace {

Owned<ibv_mr> RegisterInPlace(const Device& device, void* start, size_t length,
                              unsigned access = kFullAccess) {
  return Own(ibv_reg_mr(device.pd(), start, length, access), "ibv_reg_mr");
}

Remote StartOf(const Owned<ibv_mr>& mr) {
  return {reinterpret_cast<uintptr_t>(mr->addr), mr->rkey};
}

TEST_F(OneDevice, RemoteWritesAndAtomicsNeedLocalWriteAccess) {
  const Pages pages(kPage, Memory::kPrivate);
  for (const unsigned access : {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC}) {
    EXPECT_EQ(Refusal(ibv_reg_mr(near().pd(), pages.data(), kPage, access)), EINVAL);
  }
}

TEST_F(OneDevice, RangeWithAHoleCannotBeRegistered) {
  SKIP_UNLESS(Feature::kPinning);
  const Pages pages(3 * kPage, Memory::kPrivate);
  ASSERT_EQ(mprotect(pages.data() + kPage, kPage, PROT_NONE), 0);
  for (const unsigned access : {0U, kFullAccess}) {
    EXPECT_EQ(Refusal(ibv_reg_mr(near().pd(), pages.data(), 3 * kPage, access)), EFAULT);
    EXPECT_EQ(Refusal(ibv_reg_mr(near().pd(), nullptr, kPage, access)), EFAULT);
    EXPECT_EQ(Refusal(ibv_reg_mr(near().pd(), pages.data(), SIZE_MAX, access)), EINVAL);
  }
}

TEST_P(EveryPath, ReadOnlyPageCanBeRegisteredOnlyForReading) {
  SKIP_UNLESS(Feature::kPinning);
  auto [sender, receiver] = ConnectedPair();
  const Bytes message = Noise(kPage);
  const Pages page(kPage, GetParam().memory);
  std::memcpy(page.data(), message.data(), kPage);
  ASSERT_EQ(mprotect(page.data(), kPage, PROT_READ), 0);
  const Region target = far().Register(kPage);

  constexpr unsigned kWritable = IBV_ACCESS_LOCAL_WRITE;
  EXPECT_EQ(Refusal(ibv_reg_mr(near().pd(), page.data(), kPage, kWritable)), EFAULT);
  const Owned<ibv_mr> mr = RegisterInPlace(near(), page.data(), kPage, 0);
  EXPECT_THAT(sender.Run(Write({PieceOf(page.data(), kPage, mr->lkey)}, target.At(0))),
              Succeeded());
  EXPECT_THAT(target, Holds(message));
}

TEST_F(OneDevice, SmallFieldsAreRegisteredWithoutHarmToTheirNeighbours) {
  struct Fields {
    uint8_t before[3];
    uint8_t source[16];
    uint8_t between[5];
    uint8_t target[16];
    uint8_t after[7];
  };
  static Fields in_data_segment;
  Fields on_stack;
  const auto on_heap = std::make_unique<Fields>();
  auto [sender, receiver] = ConnectedPair();

  for (Fields* fields : {&in_data_segment, &on_stack, on_heap.get()}) {
    std::memcpy(fields, Noise(sizeof(Fields)).data(), sizeof(Fields));
    Fields expected = *fields;
    std::memcpy(expected.target, expected.source, 16);
    {
      const Owned<ibv_mr> source = RegisterInPlace(near(), fields->source, 16);
      const Owned<ibv_mr> target = RegisterInPlace(far(), fields->target, 16);
      fields->between[0] = expected.between[0] = 0;
      EXPECT_THAT(sender.Run(Write({PieceOf(fields->source, 16, source->lkey)}, StartOf(target))),
                  Succeeded());
    }
    EXPECT_EQ(std::memcmp(fields, &expected, sizeof(Fields)), 0);
  }
}

TEST_P(EveryPath, OverlappingRegionsShowTheSameBytesAndOutliveEachOther) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(32 * kPage);
  const Region copy = near().Register(32 * kPage);
  Region whole = far().Register(64 * kPage);
  const Owned<ibv_mr> part = RegisterInPlace(far(), whole.data() + 5000, 32 * kPage);

  EXPECT_THAT(sender.Run(Write({source.All()}, whole.At(5000))), Succeeded());
  whole.Deregister();
  EXPECT_THAT(sender.Run(Read({copy.All()}, StartOf(part))), Succeeded());
  EXPECT_THAT(copy, Holds(source.bytes()));

  const Region update = near().RegisterNoise(32 * kPage);
  EXPECT_THAT(sender.Run(Write({update.All()}, StartOf(part))), Succeeded());
  EXPECT_THAT(whole, Holds(update.bytes(), 5000));
}

TEST_F(OneDevice, ForkedChildHasItsOwnCopyOfRegisteredMemory) {
  SKIP_UNLESS(Feature::kFork);
  auto [sender, receiver] = ConnectedPair();
  for (const uint32_t registered : {kPage / 2, 64 * kPage + kPage / 2}) {
    const uint32_t length = registered + kPage / 2;
    Region memory = far().RegisterNoise(length);
    memory.Deregister();
    const Bytes original = memory.bytes();
    const Owned<ibv_mr> mr = RegisterInPlace(far(), memory.data(), registered);
    const Region source = near().RegisterNoise(registered);
    const Pages stage(1, Memory::kShared);
    const std::atomic_ref<uint8_t> step(*stage.data());

    Process child([&] {
      if (memory.bytes() != original) return 1;
      std::memset(memory.data(), 0, length);
      step = 1;
      Eventually([&] { return step == 2; });
      return memory.bytes() == Bytes(length) ? 0 : 2;
    });
    ASSERT_TRUE(Eventually([&] { return step == 1; }));
    EXPECT_THAT(memory, Holds(original));
    EXPECT_THAT(sender.Run(Write({source.All()}, StartOf(mr))), Succeeded());
    EXPECT_THAT(memory, Holds(source.bytes() + Slice(original, registered, kPage / 2)));
    step = 2;
    EXPECT_EQ(child.Wait(), 0);
  }
}

TEST_F(OneDevice, LockedMemoryLimitDoesNotApply) {
  auto [sender, receiver] = ConnectedPair();
  rlimit original = {};
  ASSERT_EQ(getrlimit(RLIMIT_MEMLOCK, &original), 0);
  const rlimit low = {std::min<rlim_t>(64 << 10, original.rlim_max), original.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &low), 0);

  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(16 << 20);
  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(target.size() - kPage))), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes(), target.size() - kPage));
  EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &original), 0);
}

TEST_P(EveryPath, IovaReplacesTheAddressForBothKeys) {
  constexpr uint64_t kIova = 0x7654'0000'0000 + 40;
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(3 * kPage, {.page_offset = 40});
  const Region target = far().Register(4 * kPage, {.page_offset = 40});
  const Owned<ibv_mr> local =
      Own(ibv_reg_mr_iova(near().pd(), source.data(), source.size(), 40, 0), "ibv_reg_mr_iova");
  const Owned<ibv_mr> remote =
      Own(ibv_reg_mr_iova(far().pd(), target.data(), target.size(), kIova, kFullAccess),
          "ibv_reg_mr_iova");
  const ibv_sge piece = {40, 3 * kPage, local->lkey};

  EXPECT_THAT(sender.Run(Write({piece}, {kIova + 9, remote->rkey})), Succeeded());
  EXPECT_TRUE(
      sender.IsRefused(Write({piece}, {target.address(), remote->rkey}), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target, Holds(source.bytes(), 9));
}

TEST_F(OneDevice, IovaMustShareTheAddressesPageOffset) {
  SKIP_UNLESS(Feature::kPinning);
  const Pages pages(kPage, Memory::kPrivate);
  EXPECT_EQ(Refusal(ibv_reg_mr_iova(near().pd(), pages.data(), 64, 8, kFullAccess)), EINVAL);
}

TEST_P(EveryPath, ZeroBasedRegionIsAddressedByOffset) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(2 * kPage, {.access = kFullAccess | IBV_ACCESS_ZERO_BASED});

  EXPECT_THAT(sender.Run(Write({source.All()}, {kPage, target.mr()->rkey})), Succeeded());
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, target.At(0)), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target, Holds(source.bytes(), kPage));
}

TEST_F(OneDevice, RelaxedOrderingIsAccepted) {
  auto [sender, receiver] = ConnectedPair();
  const RegionOptions relaxed = {.access = kFullAccess | IBV_ACCESS_RELAXED_ORDERING};
  const Region source = near().RegisterNoise(kPage, relaxed);
  const Region target = far().Register(kPage, relaxed);
  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryPath, ReregistrationMovesARegionToOtherMemory) {
  SKIP_UNLESS(Feature::kReregistration);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(32 * kPage);
  const Region first = far().RegisterNoise(32 * kPage);
  const Bytes original = first.bytes();
  Region second = far().Register(32 * kPage);
  second.Deregister();
  const Remote before = first.At(0);

  ASSERT_EQ(ibv_rereg_mr(first.mr(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, second.data(),
                         second.size(), 0),
            0);
  EXPECT_THAT(sender.Run(Write({source.All()}, {second.address(), first.mr()->rkey})), Succeeded());
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, before), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(second, Holds(source.bytes()));
  EXPECT_THAT(first, Holds(original));
}

TEST_P(EveryPath, ReregistrationGrantsAndWithdrawsAccess) {
  SKIP_UNLESS(Feature::kReregistration);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(2 * kPage, {.access = 0});
  const auto allow = [&](int access) {
    return ibv_rereg_mr(target.mr(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, access);
  };

  ASSERT_EQ(allow(kFullAccess), 0);
  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());
  ASSERT_EQ(allow(IBV_ACCESS_REMOTE_READ), 0);
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, target.At(kPage)), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_EQ(allow(IBV_ACCESS_REMOTE_WRITE), IBV_REREG_MR_ERR_CMD);
  EXPECT_EQ(errno, EINVAL);
}

TEST_F(OneDevice, ReregistrationCannotMakeAReadOnlyPageWritable) {
  SKIP_UNLESS(Feature::kPinning, Feature::kReregistration);
  const Pages page(kPage, Memory::kPrivate);
  ASSERT_EQ(mprotect(page.data(), kPage, PROT_READ), 0);
  const Owned<ibv_mr> mr = RegisterInPlace(near(), page.data(), kPage, 0);
  EXPECT_EQ(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, kFullAccess),
            IBV_REREG_MR_ERR_CMD);
  EXPECT_EQ(errno, EFAULT);
}

TEST_F(OneDevice, ReregistrationMovesARegionToAnotherDomain) {
  SKIP_UNLESS(Feature::kReregistration);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  Owned<ibv_pd> old_domain = far().NewPd();
  const Region target = far().Register(kPage, {.pd = old_domain.get()});

  ASSERT_EQ(ibv_rereg_mr(target.mr(), IBV_REREG_MR_CHANGE_PD, far().pd(), nullptr, 0, 0), 0);
  old_domain.reset();
  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

}  // namespace
}  // namespace vrnic::test
