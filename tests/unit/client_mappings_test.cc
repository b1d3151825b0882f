#include "daemon/memory/client_mappings.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

namespace vrnic::daemon {
namespace {

// A new kernel never needs the text otherwise.
TEST(ClientMappings, TextTellsTheProtectionOfEachOfMany) {
  constexpr int kProtections[] = {PROT_READ, PROT_NONE, PROT_READ | PROT_WRITE};
  constexpr size_t kCount = 300;
  const size_t page = getpagesize();
  auto* area = static_cast<char*>(
      mmap(nullptr, kCount * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (size_t index = 0; index < kCount; ++index) {
    mprotect(area + index * page, page, kProtections[index % 3]);
  }
  const ClientMappings mappings(ipc::UniqueFd(open("/proc/self/maps", O_RDONLY | O_CLOEXEC)));
  for (size_t index = 1; index < kCount - 1; index += 7) {
    const auto address = reinterpret_cast<uintptr_t>(area + index * page);
    const ClientMappings::Area found = mappings.FindInText(address + 5).value();
    EXPECT_EQ(found.begin, address);
    EXPECT_EQ(found.end, address + page);
    EXPECT_EQ(found.readable, index % 3 != 1);
    EXPECT_EQ(found.writable, index % 3 == 2);
  }
  munmap(area, kCount * page);
  EXPECT_FALSE(mappings.FindInText(reinterpret_cast<uintptr_t>(area + page)));
  EXPECT_FALSE(mappings.FindInText(UINT64_MAX));
}

}  // namespace
}  // namespace vrnic::daemon
