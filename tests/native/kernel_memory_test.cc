// Fast registration, the DMA region and the STag rules.
#include "tests/native/every_model.h"
#include "tests/native/raw_client.h"

namespace vrnic::test {
namespace {

constexpr Access kOpen = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead;

class KernelMemory : public EveryModel {
 protected:
  std::span<std::byte> Page(size_t index) const {
    return pages.bytes().subspan(index * kPageBytes, kPageBytes);
  }
  static std::string TextOf(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  SendRequest Registration(FastRegion& region, Access access = kOpen) const {
    return Check(region.NextRegistration(std::vector{Page(0)}, access));
  }
  // These have a connection each, since a failure ends one.
  Status RunOnB(const SendRequest& request, const QpOptions& options = {}) const {
    return b.Run(Connected(a, b, options).b, request).status;
  }
  bool Readable(const RemoteAddress& address) const {
    const SendRequest read{.opcode = Opcode::kRead, .local = {here.Slice(0, 8)}, .remote = address};
    return a.Run(Connected(a, b).a, read).status == Status::kSuccess;
  }
  // How the receive ends.
  Completion InvalidateFromA(uint32_t key) const {
    const Link link = Connected(a, b);
    Check(link.b.PostReceive({}));
    a.Run(link.a, {.opcode = Opcode::kSendWithInvalidate, .key = key});
    return b.Next();
  }

  Buffer pages = Check(b.client.Allocate(8 * kPageBytes));
  MemoryRegion here = a.Region(4 * kPageBytes);
};
ON_EVERY_MODEL(KernelMemory);

TEST_P(KernelMemory, FastRegionJoinsScatteredPagesOfBothKinds) {
  SKIP_WITHOUT(FEATURE_FAST_REGISTRATION);
  alignas(kPageBytes) std::byte unshared[kPageBytes] = {};
  const std::vector<std::span<std::byte>> pieces = {Page(5).last(100), unshared, Page(1), Page(2),
                                                    Page(0).first(7)};
  const Link link = Connected(a, b);
  auto region = Check(FastRegion::Create(b.domain, 5));
  const Completion registered = b.Run(link.b, Check(region.NextRegistration(pieces, kOpen)));
  EXPECT_THAT(registered, Succeeded(0));
  EXPECT_EQ(registered.opcode, Opcode::kRegister);

  std::string text;
  for (int i = 0; text.size() < region.All().length; ++i) text += std::to_string(i);
  text.resize(region.All().length);
  const MemoryRegion source = a.RegionWith(text);
  const Sge back = here.Slice(0, text.size());
  a.Run(link.a, {.opcode = Opcode::kWrite, .local = {source.All()}, .remote = region.At(0)});
  EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kRead, .local = {back}, .remote = region.At(0)}),
              Succeeded(0));
  std::string landed;
  for (const std::span<std::byte> piece : pieces) landed += TextOf(piece);
  EXPECT_EQ(landed, text);
  EXPECT_EQ(Text(here, 0, text.size()), text);
  EXPECT_TRUE(AllZero(Page(5).first(kPageBytes - 100)) && AllZero(Page(0).subspan(7)) &&
              AllZero(Page(3)) && AllZero(Page(6)));
  EXPECT_FALSE(Readable(region.At(text.size() - 7)));
}

TEST_P(KernelMemory, RegisterSendAndInvalidateArePostedTogether) {
  SKIP_WITHOUT(FEATURE_FAST_REGISTRATION);
  const Link link = Connected(a, b);
  auto region = Check(FastRegion::Create(b.domain, 1));
  for (size_t page = 0; page < 3; ++page) {
    std::ranges::fill(Page(page), static_cast<std::byte>('a' + page));
    if (iwarp()) Check(link.a.PostReceive({.local = {here.All()}}));
    const SendRequest registration = Check(region.NextRegistration(std::vector{Page(page)}, {}));
    Check(link.b.PostSends({{registration, {.local = {region.All()}}, region.Invalidation()}}));
    EXPECT_EQ(b.Next().opcode, Opcode::kRegister);
    // On RoCE the SEND is retried until now, and needs its key each time.
    if (!iwarp()) Check(link.a.PostReceive({.local = {here.All()}}));
    EXPECT_THAT(b.Next(), Succeeded(0));
    EXPECT_THAT(b.Next(), Succeeded(0));
    EXPECT_EQ(a.Next().length, kPageBytes);
    EXPECT_EQ(Text(here, 0, kPageBytes), TextOf(Page(page)));
  }
  EXPECT_EQ(RunOnB({.local = {region.All()}}), Status::kLocalProtectionError);
}

TEST_P(KernelMemory, KeyIsValidOnlyFromRegistrationToInvalidation) {
  SKIP_WITHOUT(FEATURE_FAST_REGISTRATION);
  auto region = Check(FastRegion::Create(b.domain, 1));
  const uint64_t invalid = Errors(b, "remote_key_invalid");
  EXPECT_FALSE(Readable(region.At(0)));
  EXPECT_EQ(RunOnB(Registration(region)), Status::kSuccess);
  const RemoteAddress first = region.At(0);
  EXPECT_TRUE(Readable(first));
  EXPECT_EQ(RunOnB(region.Invalidation()), Status::kSuccess);
  EXPECT_FALSE(Readable(first));
  EXPECT_EQ(Errors(b, "remote_key_invalid"), invalid + 2);

  EXPECT_EQ(RunOnB(Registration(region, kOpen | Access::kZeroBased)), Status::kSuccess);
  EXPECT_EQ(region.At(0).address, 0);
  EXPECT_FALSE(Readable({0, first.key}));
  EXPECT_TRUE(Readable(region.At(0)));
  const Completion got = InvalidateFromA(region.key());
  EXPECT_THAT(got, Succeeded(0));
  EXPECT_EQ(got.immediate, region.key());
  EXPECT_FALSE(Readable(region.At(0)));
}

TEST_P(KernelMemory, BadRegistrationsFailWithTheirOwnCauses) {
  SKIP_WITHOUT(FEATURE_FAST_REGISTRATION);
  const auto expect_refused = [&](const SendRequest& request, const std::string& cause) {
    const uint64_t before = Errors(b, cause);
    EXPECT_EQ(RunOnB(request), Status::kBindError) << cause;
    EXPECT_EQ(Errors(b, cause), before + 1) << cause;
  };
  auto region = Check(FastRegion::Create(b.domain, 1));
  EXPECT_THAT(region.NextRegistration(std::vector{Page(0), Page(1)}, kOpen), FailsWith(EINVAL));
  SendRequest request = Registration(region);
  ++request.local[0].length;
  expect_refused(request, "register_page_list");
  expect_refused(Registration(region, Access::kRemoteWrite), "register_not_permitted");

  const MemoryRegion ordinary = b.Region(8);
  request = Registration(region);
  request.key = ordinary.local_key();
  expect_refused(request, "register_unknown_key");

  auto foreign = Check(FastRegion::Create(Check(ProtectionDomain::Create(b.context)), 1));
  expect_refused(Registration(foreign), "register_foreign");
  expect_refused(foreign.Invalidation(), "local_invalidate");

  EXPECT_EQ(RunOnB(Registration(region)), Status::kSuccess);
  expect_refused(Registration(region), "register_state");
}

TEST_P(KernelMemory, LongestPageListWorksAndALongerIsRefused) {
  SKIP_WITHOUT(FEATURE_FAST_REGISTRATION);
  const uint32_t most = limits().max_fast_reg_pages();
  EXPECT_THAT(FastRegion::Create(b.domain, most + 1), FailsWith(EINVAL));
  EXPECT_THAT(FastRegion::Create(b.domain, 0), FailsWith(EINVAL));
  auto region = Check(FastRegion::Create(b.domain, most));
  EXPECT_THAT(region.NextRegistration(std::vector{Page(0).first(9), Page(1)}, kOpen),
              FailsWith(EINVAL));
  std::vector pieces(most, Page(0));
  pieces.back() = Page(1);
  std::ranges::copy(Bytes("the last"), Page(1).last(8).begin());
  EXPECT_EQ(RunOnB(Check(region.NextRegistration(pieces, kOpen))), Status::kSuccess);
  EXPECT_TRUE(Readable(region.At(most * kPageBytes - 8)));
  EXPECT_EQ(Text(here, 0, 8), "the last");
}

TEST_P(KernelMemory, DmaRegionReachesAnyMemoryButOnlyLocally) {
  const auto sender = Check(DmaRegion::Create(a.domain, Access::kNone));
  const auto receiver = Check(DmaRegion::Create(b.domain, Access::kLocalWrite));
  const Link link = Connected(a, b);
  std::byte inbox[8] = {};
  Check(link.b.PostReceive({.local = {receiver.Slice(inbox)}}));
  EXPECT_THAT(a.Run(link.a, {.local = {sender.Slice(Bytes("anywhere"))}}), Succeeded(0));
  EXPECT_THAT(b.Next(), Succeeded(0));
  EXPECT_EQ(TextOf(inbox), "anywhere");

  const Sge exposed = receiver.Slice(inbox);
  EXPECT_FALSE(Readable({exposed.address, exposed.key}));
  EXPECT_THAT(DmaRegion::Create(b.domain, Access::kRemoteRead), FailsWith(EINVAL));
  EXPECT_EQ(RunOnB({.local = {{8, 8, exposed.key}}}), Status::kLocalProtectionError);
}

TEST_P(KernelMemory, RegionOfTooManyPagesIsRefused) {
  const uint64_t most = limits().max_mr_pages();
  if (most == 0) GTEST_SKIP() << "the card has no limit on a region's pages";
  // The memory is not touched, so it need not exist.
  const std::span<std::byte> bytes(reinterpret_cast<std::byte*>(kPageBytes), most * kPageBytes + 1);
  Check(MemoryRegion::Create(b.domain, bytes.first(bytes.size() - 1), {}));
  EXPECT_THAT(MemoryRegion::Create(b.domain, bytes.subspan(1), {}), FailsWith(EINVAL));
}

TEST_P(KernelMemory, StagRulesAreRefusedWhereTheCardLacksThem) {
  const int error = Has(v1::FEATURE_STAG_RULES) ? 0 : EOPNOTSUPP;
  EXPECT_EQ(ErrnoOf(MemoryRegion::Create(b.domain, Page(0), Access::kShielded).status()), error);
  EXPECT_EQ(ErrnoOf(MemoryRegion::CreateFromPages(b.domain, std::vector{Page(0)}, {}).status()),
            error);
  EXPECT_EQ(ErrnoOf(QueuePair::Create(b.domain, {.send_cq = &b.cq, .no_bind = true}).status()),
            error);
  const MemoryRegion ordinary = b.Region(8);
  EXPECT_EQ(RunOnB({.opcode = Opcode::kLocalInvalidate, .key = ordinary.local_key()}),
            error == 0 ? Status::kSuccess : Status::kBindError);
}

TEST_P(KernelMemory, OrdinaryStagIsInvalidatedUnlessShielded) {
  SKIP_WITHOUT(FEATURE_STAG_RULES);
  MemoryRegion region = b.Region(8, kOpen);
  EXPECT_THAT(InvalidateFromA(region.remote_key()), Succeeded(0));
  EXPECT_FALSE(Readable(region.At(0)));

  Check(region.Reregister({.access = kOpen | Access::kShielded}));
  const uint64_t before = Errors(b, "remote_shielded");
  EXPECT_NE(InvalidateFromA(region.remote_key()).status, Status::kSuccess);
  EXPECT_EQ(Errors(b, "remote_shielded"), before + 1);
  EXPECT_TRUE(Readable(region.At(0)));
  EXPECT_EQ(RunOnB({.opcode = Opcode::kLocalInvalidate, .key = region.local_key()}),
            Status::kSuccess);
  EXPECT_FALSE(Readable(region.At(0)));
}

TEST_P(KernelMemory, RegionFromAPageListIsBoundAndReregistered) {
  SKIP_WITHOUT(FEATURE_STAG_RULES);
  std::ranges::copy(Bytes("page"), Page(3).last(4).begin());
  std::ranges::copy(Bytes("list"), Page(1).begin());
  auto region = Check(MemoryRegion::CreateFromPages(
      b.domain, std::vector{Page(3).last(4), Page(1).first(4)}, Access::kBindWindow));
  auto window = Check(MemoryWindow::Create(b.domain, MemoryWindow::Type::kType1));
  EXPECT_EQ(RunOnB(window.NextBind(region.All(), Access::kRemoteRead)), Status::kSuccess);
  EXPECT_TRUE(Readable({region.At(0).address, window.remote_key()}));
  EXPECT_EQ(Text(here, 0, 8), "pagelist");
  EXPECT_EQ(RunOnB({.opcode = Opcode::kLocalInvalidate, .key = region.local_key()}),
            Status::kBindError);

  window = {};
  const std::vector other = {Page(3).last(4), Page(3).first(4)};
  Check(region.Reregister({.pieces = other, .access = kOpen | Access::kZeroBased}));
  EXPECT_TRUE(Readable({0, region.remote_key()}));
  EXPECT_EQ(Text(here, 0, 8), std::string("page\0\0\0\0", 8));
}

TEST_P(KernelMemory, QpRefusesWhatIsSwitchedOff) {
  SKIP_WITHOUT(FEATURE_STAG_RULES);
  const MemoryRegion region = b.Region(8);
  auto window = Check(MemoryWindow::Create(b.domain, MemoryWindow::Type::kType1));
  auto fast = Check(FastRegion::Create(b.domain, 1));
  const SendRequest bind = window.NextBind(region.All(), Access::kRemoteRead);
  EXPECT_EQ(RunOnB(bind, {.no_bind = true}), Status::kBindError);
  EXPECT_EQ(RunOnB(bind, {.no_fast_registration = true}), Status::kSuccess);
  EXPECT_EQ(RunOnB(Registration(fast), {.no_fast_registration = true}), Status::kBindError);
  EXPECT_EQ(RunOnB(Registration(fast), {.no_bind = true}), Status::kSuccess);
}

TEST(PageLists, MustNamePagesThatTheClientHas) {
  const Daemon daemon({});
  RawClient raw(daemon);
  for (const char* flaw : {"address: 0 length: 8 pages { address: 4097 }",
                           "address: 0 length: 8 pages { address: 4096 segment: 77 }",
                           "address: 0 length: 8 pages { address: 4096 segment: 1 index: 256 }",
                           "address: 4096 length: 8 pages { address: 4096 }",
                           "address: 4095 length: 2 pages { address: 4096 }",
                           "address: 0 length: 0xffffffffffffffff pages { address: 4096 }"}) {
    v1::RegisterMrRequest request = raw.MrRequest();
    *request.mutable_memory() = With(v1::MemoryRange(), flaw);
    EXPECT_THAT(raw.Call(&Verbs::RegisterMr, request), FailsWith(EINVAL)) << flaw;
  }
}

}  // namespace
}  // namespace vrnic::test
