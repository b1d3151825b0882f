// Keys, bounds, domains and permissions: each is checked on every kind of access, and a refusal
// moves no byte. What happens to the two QPs follows the fault classes of IBA 9.9.
#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

enum class Flaw {
  kWrongKeyByte,
  kUnknownKey,
  kFreedKey,
  kOtherDomain,
  kBeforeStart,
  kPastEnd,
  kAddressWraps,
  kNoPermission,
};

struct NamedFlaw {
  Flaw flaw;
  const char* name;
};

constexpr NamedFlaw kFlaws[] = {
    {Flaw::kWrongKeyByte, "a key with the wrong low byte"},
    {Flaw::kUnknownKey, "a key that was never issued"},
    {Flaw::kFreedKey, "a freed key"},
    {Flaw::kOtherDomain, "a key of another domain"},
    {Flaw::kBeforeStart, "a range that starts too early"},
    {Flaw::kPastEnd, "a range that ends too late"},
    {Flaw::kAddressWraps, "a range that wraps around"},
    {Flaw::kNoPermission, "a region without the permission"},
};

// Several packets, of which only the last oversteps the end.
constexpr uint32_t kAccessLength = 3000;

// A region, and a flawed way to name `length` bytes of it.
class FlawedAccess {
 public:
  FlawedAccess(const Device& device, Flaw flaw, unsigned permission, uint32_t length)
      : other_domain_(flaw == Flaw::kOtherDomain ? device.NewPd() : nullptr),
        region_(device.RegisterNoise(
            2 * kPage, {.access = flaw == Flaw::kNoPermission ? Without(permission) : kFullAccess,
                        .pd = other_domain_.get()})),
        original_(region_.bytes()),
        local_(region_.Piece(0, length)),
        remote_(region_.At(0)) {
    // An atomic has to stay aligned, or that would be its first fault.
    const uint32_t step = length == 8 ? 8 : 1;
    if (flaw == Flaw::kWrongKeyByte) ChangeKeys(0x01);
    if (flaw == Flaw::kUnknownKey) ChangeKeys(0x7f00'0000);
    if (flaw == Flaw::kFreedKey) region_.Deregister();
    if (flaw == Flaw::kBeforeStart) MoveTo(region_.address() - step);
    if (flaw == Flaw::kPastEnd) MoveTo(region_.address() + region_.size() - length + step);
    if (flaw == Flaw::kAddressWraps) MoveTo(~uint64_t{7});
  }

  ibv_sge local() const { return local_; }
  Remote remote() const { return remote_; }
  void ExpectUnchanged() const { EXPECT_THAT(region_, Holds(original_)); }

 private:
  static unsigned Without(unsigned permission) {
    // Remote writes and atomics cannot be granted without local writes.
    if (permission == IBV_ACCESS_LOCAL_WRITE) return IBV_ACCESS_REMOTE_READ;
    return kFullAccess & ~permission;
  }
  void ChangeKeys(uint32_t bits) {
    local_.lkey ^= bits;
    remote_.key ^= bits;
  }
  void MoveTo(uint64_t address) { local_.addr = remote_.address = address; }

  Owned<ibv_pd> other_domain_;
  Region region_;
  Bytes original_;
  ibv_sge local_;
  Remote remote_;
};

// Tries each flaw in the far region. The responder has no receive to complete, so it raises an
// event.
void ExpectRemoteAccessErrors(const Device& far, const Pair& pair, unsigned permission,
                              uint32_t length, const std::function<Work(Remote)>& operation) {
  for (const auto& [flaw, name] : kFlaws) {
    SCOPED_TRACE(name);
    Reconnect(pair.near, pair.far);
    const FlawedAccess access(far, flaw, permission, length);
    ASSERT_TRUE(pair.near.IsRefused(operation(access.remote()), IBV_WC_REM_ACCESS_ERR));
    EXPECT_EQ(far.NextEvent(), (Event{TheCard().Raises(IBV_EVENT_QP_ACCESS_ERR), pair.far.qp()}));
    EXPECT_TRUE(pair.far.Reaches(IBV_QPS_ERR));
    access.ExpectUnchanged();
  }
}

// Tries each flaw in the near region. Only on iWARP does the responder learn of it.
void ExpectLocalProtectionErrors(const Device& near, const Pair& pair, unsigned permission,
                                 uint32_t length, const std::function<Work(ibv_sge)>& operation) {
  for (const auto& [flaw, name] : kFlaws) {
    if (flaw == Flaw::kNoPermission && permission == 0) continue;  // Local reads need none.
    SCOPED_TRACE(name);
    Reconnect(pair.near, pair.far);
    const FlawedAccess access(near, flaw, permission, length);
    ASSERT_THAT(pair.near.Run(operation(access.local())), HasStatus(IBV_WC_LOC_PROT_ERR));
    EXPECT_EQ(pair.near.state(), IBV_QPS_ERR);
    EXPECT_TRUE(pair.far.Reaches(TheCard().StateAfterPeerFails()));
    access.ExpectUnchanged();
  }
}

TEST_P(EveryPath, TargetOfAWriteIsChecked) {
  const Region source = near().RegisterNoise(kAccessLength);
  ExpectRemoteAccessErrors(far(), UnconnectedPair(), IBV_ACCESS_REMOTE_WRITE, kAccessLength,
                           [&](Remote target) { return Write({source.All()}, target); });
}

TEST_P(EveryLink, SourceOfAReadIsChecked) {
  const Region target = near().Register(kAccessLength);
  ExpectRemoteAccessErrors(far(), UnconnectedPair(), IBV_ACCESS_REMOTE_READ, kAccessLength,
                           [&](Remote source) { return Read({target.All()}, source); });
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, WordOfAnAtomicIsChecked) {
  SKIP_UNLESS(Feature::kAtomics);
  const Region result = near().Register(8);
  ExpectRemoteAccessErrors(far(), UnconnectedPair(), IBV_ACCESS_REMOTE_ATOMIC, 8,
                           [&](Remote word) { return FetchAdd(result.All(), word, 1); });
  EXPECT_THAT(result, IsUntouched());
}

TEST_P(EveryLink, SourceOfAWriteIsChecked) {
  const Region target = far().Register(2 * kPage);
  const Region sound = near().RegisterNoise(2000);
  ExpectLocalProtectionErrors(near(), UnconnectedPair(), 0, kAccessLength, [&](ibv_sge source) {
    return Write({sound.All(), source}, target.At(0));
  });
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryPath, TargetOfAReadIsChecked) {
  const Region source = far().RegisterNoise(kAccessLength);
  ExpectLocalProtectionErrors(near(), UnconnectedPair(), IBV_ACCESS_LOCAL_WRITE, kAccessLength,
                              [&](ibv_sge target) { return Read({target}, source.At(0)); });
}

TEST_P(EveryLink, ResultOfAnAtomicIsChecked) {
  SKIP_UNLESS(Feature::kAtomics);
  const Region word = far().RegisterNoise(8);
  ExpectLocalProtectionErrors(near(), UnconnectedPair(), IBV_ACCESS_LOCAL_WRITE, 8,
                              [&](ibv_sge result) { return FetchAdd(result, word.At(0), 0); });
}

TEST_P(EveryPath, BufferOfAReceiveIsChecked) {
  auto [sender, receiver] = UnconnectedPair();
  const Region source = near().RegisterNoise(kAccessLength);
  for (const auto& [flaw, name] : kFlaws) {
    SCOPED_TRACE(name);
    Reconnect(sender, receiver);
    const FlawedAccess access(far(), flaw, IBV_ACCESS_LOCAL_WRITE, kAccessLength);
    receiver.PostReceive({access.local()}, 1);
    receiver.PostReceive({}, 2);

    ASSERT_TRUE(sender.IsRefused(Send({source.All()}), IBV_WC_REM_OP_ERR));
    EXPECT_THAT(receiver.NextReceive(), Ends(1, IBV_WC_LOC_PROT_ERR));
    EXPECT_THAT(receiver.NextReceive(), Flushes(2));
    EXPECT_EQ(sender.state(), IBV_QPS_ERR);
    EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
    access.ExpectUnchanged();
  }
}

TEST_P(EveryLink, UcDropsAFlawedWriteAndCarriesOn) {
  SKIP_UNLESS(Feature::kUc);
  auto [sender, receiver] = ConnectedPair({.type = IBV_QPT_UC});
  const Region source = near().RegisterNoise(kAccessLength);
  for (const auto& [flaw, name] : kFlaws) {
    SCOPED_TRACE(name);
    const FlawedAccess access(far(), flaw, IBV_ACCESS_REMOTE_WRITE, kAccessLength);
    ASSERT_THAT(sender.Run(Write({source.All()}, access.remote())), Succeeded());
    ASSERT_TRUE(Carries(sender, receiver));
    access.ExpectUnchanged();
  }
}

TEST_P(EveryPath, RegionIsUsableFromItsFirstByteToItsLast) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(3 * kPage, {.access = 0, .page_offset = kPage - 1});
  const Region target = far().Register(3 * kPage, {.page_offset = 1});
  EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0))), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

// An operation that the QP does not enable is an invalid request, whatever the region allows.
TEST_P(EveryLink, QpMustEnableEachRemoteOperation) {
  SKIP_UNLESS(Feature::kQpAccessFlags);
  auto [sender, receiver] = UnconnectedPair();
  const Region local = near().RegisterNoise(8);
  const Bytes original = local.bytes();
  const Region remote = far().Register(8);
  const std::pair<unsigned, Work> operations[] = {
      {IBV_ACCESS_REMOTE_WRITE, Write({local.All()}, remote.At(0))},
      {IBV_ACCESS_REMOTE_READ, Read({local.All()}, remote.At(0))},
      {IBV_ACCESS_REMOTE_ATOMIC, CompareSwap(local.All(), remote.At(0), 0, 1)},
  };
  for (const auto& [permission, work] : operations) {
    if (permission == IBV_ACCESS_REMOTE_ATOMIC && !TheCard().Has(Feature::kAtomics)) continue;
    SCOPED_TRACE(permission);
    Reconnect(sender, receiver, {.access = kRemoteAccess & ~permission});
    // A Terminate calls it a violation of access rights.
    ASSERT_TRUE(
        sender.IsRefused(work, TheCard().iwarp() ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR));
    EXPECT_EQ(far().NextEvent(), (Event{TheCard().Raises(IBV_EVENT_QP_REQ_ERR), receiver.qp()}));
    EXPECT_THAT(local, Holds(original));
    EXPECT_THAT(remote, IsUntouched());
  }
}

TEST_P(EveryLink, KeyOfAnotherContextIsOfNoUse) {
  auto [sender, receiver] = ConnectedPair();
  const Region secret = far().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  EXPECT_THAT(sender.Run(Write({secret.All()}, target.At(0))), HasStatus(IBV_WC_LOC_PROT_ERR));
  EXPECT_THAT(target, IsUntouched());
}

TEST_F(OneDevice, FreedKeyStaysDeadWhenItsSlotIsReused) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(64);
  Region target = far().Register(64);
  const Remote stale = target.At(0);
  target.Deregister();

  // More registrations than the eight bits of a key's variable part can tell apart.
  Owned<ibv_mr> successor;
  for (int i = 0; i < 300; ++i) {
    successor.reset();
    successor = Own(ibv_reg_mr(far().pd(), target.data(), 64, kFullAccess), "ibv_reg_mr");
    ASSERT_NE(successor->rkey, stale.key) << "after " << i << " registrations";
  }
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, stale), IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryPath, NoByteLandsOnceDeregistrationHasReturned) {
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(256 * kPage);
  Region target = far().Register(source.size());
  constexpr int kWrites = 60;
  sender.PostAll(std::vector<Work>(kWrites, Write({source.All()}, target.At(0))));

  target.Deregister();
  target.Store(Bytes(target.size()));
  for (int i = 0; i < kWrites; ++i) sender.NextSend();
  EXPECT_THAT(target, IsUntouched());
}

}  // namespace
}  // namespace vrnic::test
