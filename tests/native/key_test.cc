// On-demand paging and indirect keys through libvrnic, and on the cards that lack them.
#include <sys/mman.h>

#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

class MellanoxKeys : public EveryModel {};
ON_EVERY_MODEL(MellanoxKeys);

constexpr Access kPaged = Access::kLocalWrite | Access::kRemoteWrite | Access::kOnDemand;

TEST_P(MellanoxKeys, AreRefusedByACardThatLacksThem) {
  const auto expected = [&](v1::Feature feature) { return Has(feature) ? 0 : EOPNOTSUPP; };
  EXPECT_EQ(ErrnoOf(MemoryRegion::CreateImplicit(a.domain, kPaged).status()),
            expected(v1::FEATURE_ON_DEMAND_PAGING));
  EXPECT_EQ(ErrnoOf(IndirectKey::Create(a.domain, 4).status()),
            expected(v1::FEATURE_INDIRECT_KEYS));
}

TEST_P(MellanoxKeys, ImplicitRegionReachesAnyMappingAndPrefetchesIt) {
  SKIP_WITHOUT(FEATURE_ON_DEMAND_PAGING);
  const auto everything = Check(MemoryRegion::CreateImplicit(b.domain, kPaged));
  void* page =
      mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto address = reinterpret_cast<uintptr_t>(page);
  Check(b.domain.Prefetch({everything.Slice(address, 8)}, /*write=*/true));
  unsigned char resident = 0;
  ASSERT_EQ(mincore(page, kPageBytes, &resident), 0);
  EXPECT_EQ(resident, 1);

  const MemoryRegion source = a.RegionWith("paged");
  EXPECT_THAT(
      a.Run(Connected(a, b).a,
            {.opcode = Opcode::kWrite, .local = {source.All()}, .remote = everything.At(address)}),
      Succeeded(0));
  EXPECT_STREQ(static_cast<char*>(page), "paged");
  munmap(page, kPageBytes);
  EXPECT_EQ(ErrnoOf(b.domain.Prefetch({everything.Slice(8, 8)}, /*write=*/false)), EFAULT);
}

TEST_P(MellanoxKeys, IndirectKeyIsAListOrAPattern) {
  SKIP_WITHOUT(FEATURE_INDIRECT_KEYS);
  const Link link = Connected(a, b, {.max_send_sge = 2});
  const MemoryRegion letters = a.RegionWith("abcdefghijkl");
  const MemoryRegion inbox = b.Region(16);
  const auto key = Check(IndirectKey::Create(a.domain, 3));
  const auto written = [&](uint32_t length) {
    EXPECT_THAT(
        a.Run(link.a,
              {.opcode = Opcode::kWrite, .local = {key.Slice(0, length)}, .remote = inbox.At(0)}),
        Succeeded(0));
    return Text(inbox, 0, length);
  };

  ASSERT_THAT(a.Run(link.a, key.List({letters.Slice(9, 3), letters.Slice(0, 2)}, {})),
              Succeeded(0));
  EXPECT_EQ(written(5), "jklab");
  const IndirectKey::Strided pattern[] = {{letters.Slice(0, 1), 1}, {letters.Slice(4, 2), 3}};
  ASSERT_THAT(a.Run(link.a, Check(key.Pattern(pattern, 3, {}))), Succeeded(0));
  EXPECT_EQ(written(9), "aefbhickl");
  const std::vector<v1::Mr> listed = Check(admin.ListMrs(a.name()));
  const auto record = std::ranges::find(listed, key.key(), &v1::Mr::key);
  ASSERT_NE(record, listed.end());
  EXPECT_EQ(record->source(), v1::Mr::SOURCE_OTHER_KEYS);
  EXPECT_EQ(record->length(), 9);

  ASSERT_THAT(a.Run(link.a, key.Invalidation()), Succeeded(0));
  EXPECT_EQ(a.Run(link.a, {.local = {key.Slice(0, 1)}}).status, Status::kLocalProtectionError);
}

}  // namespace
}  // namespace vrnic::test
