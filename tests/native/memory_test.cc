// Keys, bounds, domains, permissions and windows.
#include "tests/native/node.h"

namespace vrnic::test {
namespace {

class Keys : public TwoDevices {
 protected:
  // On a connection of its own, since a failure ends one.
  Status Write(const Sge& from, const RemoteAddress& to) {
    const Link link = Connected(a, b);
    return WriteOn(link, from, to);
  }
  Status WriteOn(const Link& link, const Sge& from, const RemoteAddress& to) {
    return a.Run(link.a, {.opcode = Opcode::kWrite, .local = {from}, .remote = to}).status;
  }
  RemoteAddress Through(const MemoryWindow& window, uint64_t offset) const {
    return {target.At(offset).address, window.remote_key()};
  }

  MemoryRegion source = a.RegionWith("12345678");
  MemoryRegion target = b.Region(64);
};

TEST_F(Keys, BadRemoteAccessWritesNoByte) {
  const MemoryRegion read_only = b.Region(64, Access::kLocalWrite | Access::kRemoteRead);
  const auto other_domain = Check(ProtectionDomain::Create(b.context));
  const auto elsewhere = Check(MemoryRegion::Create(other_domain, target.bytes(), kFullAccess));
  auto freed = Check(MemoryRegion::Create(b.domain, target.bytes(), kFullAccess));
  const RemoteAddress stale = freed.At(0);
  Check(freed.Deregister());
  const auto reused = Check(MemoryRegion::Create(b.domain, target.bytes(), kFullAccess));

  const std::pair<const char*, RemoteAddress> cases[] = {
      {"past the end", target.At(60)},
      {"before the start", target.At(-1)},
      {"wrapping around", {UINT64_MAX - 3, target.remote_key()}},
      {"wrong key", {target.At(0).address, target.remote_key() ^ 0x55}},
      {"no permission", read_only.At(0)},
      {"other domain", elsewhere.At(0)},
      {"freed key", stale}};
  for (const auto& [name, address] : cases) {
    EXPECT_EQ(Write(source.All(), address), Status::kRemoteAccessError) << name;
  }
  EXPECT_TRUE(AllZero(target.bytes()));
  EXPECT_TRUE(AllZero(read_only.bytes()));
}

TEST_F(Keys, BadLocalAccessSendsNoByte) {
  Sge wrong_key = source.All();
  wrong_key.key ^= 0x55;
  EXPECT_EQ(Write(wrong_key, target.At(0)), Status::kLocalProtectionError);
  EXPECT_EQ(Write(source.Slice(1, 8), target.At(0)), Status::kLocalProtectionError);
  EXPECT_TRUE(AllZero(target.bytes()));
}

TEST_F(Keys, AnotherClientsKeyIsUseless) {
  Node neighbour(daemon.runtime_dir(), "mlx5_0");
  const MemoryRegion theirs = neighbour.RegionWith("not ours");
  EXPECT_EQ(Write(theirs.All(), target.At(0)), Status::kLocalProtectionError);
  EXPECT_TRUE(AllZero(target.bytes()));
}

TEST_F(Keys, RegionsAreAddressedByTheirIova) {
  const auto moved = Check(MemoryRegion::Create(b.domain, target.bytes(), kFullAccess,
                                                target.At(0).address + (1 << 20)));
  const auto from_zero =
      Check(MemoryRegion::Create(b.domain, target.bytes(), kFullAccess | Access::kZeroBased));
  EXPECT_EQ(from_zero.At(8).address, 8);
  EXPECT_EQ(Write(source.All(), moved.At(0)), Status::kSuccess);
  EXPECT_EQ(Write(source.All(), from_zero.At(8)), Status::kSuccess);
  EXPECT_EQ(Text(target, 0, 16), "1234567812345678");
}

TEST_F(Keys, ReregistrationChangesAccessMemoryAndDomain) {
  Check(target.Reregister({.access = Access::kLocalWrite}));
  EXPECT_EQ(Write(source.All(), target.At(0)), Status::kRemoteAccessError);

  std::vector<std::byte> elsewhere(8);
  Check(target.Reregister({.bytes = elsewhere, .access = kFullAccess}));
  EXPECT_EQ(Write(source.All(), target.At(0)), Status::kSuccess);
  EXPECT_EQ(Text(target, 0, 8), "12345678");

  const auto other_domain = Check(ProtectionDomain::Create(b.context));
  Check(target.Reregister({.domain = &other_domain}));
  EXPECT_EQ(Write(source.All(), target.At(0)), Status::kRemoteAccessError);
}

TEST_F(Keys, WindowOpensItsRangeOnly) {
  const Link link = Connected(a, b);
  auto window = Check(MemoryWindow::Create(b.domain, MemoryWindow::Type::kType1));
  EXPECT_THAT(b.Run(link.b, window.NextBind(target.Slice(16, 8), Access::kRemoteWrite)),
              Succeeded(0));
  EXPECT_EQ(Write(source.All(), Through(window, 17)), Status::kRemoteAccessError);
  EXPECT_TRUE(AllZero(target.bytes()));
  EXPECT_EQ(Write(source.All(), Through(window, 16)), Status::kSuccess);
  EXPECT_EQ(Text(target, 16, 8), "12345678");

  EXPECT_THAT(target.Deregister(), FailsWith(EBUSY));
  window = {};
  Check(target.Deregister());
}

TEST_F(Keys, Type2WindowIsInvalidatedFromEitherEnd) {
  const Link link = Connected(a, b);
  auto window = Check(MemoryWindow::Create(b.domain, MemoryWindow::Type::kType2));
  const auto bind = [&] {
    return b.Run(link.b, window.NextBind(target.All(), Access::kRemoteWrite));
  };
  EXPECT_THAT(bind(), Succeeded(0));
  EXPECT_THAT(b.Run(link.b, {.opcode = Opcode::kLocalInvalidate, .key = window.remote_key()}),
              Succeeded(0));
  EXPECT_THAT(bind(), Succeeded(0));
  EXPECT_EQ(WriteOn(link, source.All(), Through(window, 0)), Status::kSuccess);

  Check(link.b.PostReceive({}));
  EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kSendWithInvalidate, .key = window.remote_key()}),
              Succeeded(0));
  const Completion got = b.Next();
  EXPECT_EQ(got.opcode, Opcode::kSendWithInvalidate);
  EXPECT_EQ(got.immediate, window.remote_key());
  EXPECT_EQ(WriteOn(link, source.All(), Through(window, 8)), Status::kRemoteAccessError);
  EXPECT_EQ(Text(target, 0, 8), "12345678");
  EXPECT_TRUE(AllZero(target.bytes().subspan(8)));
}

}  // namespace
}  // namespace vrnic::test
