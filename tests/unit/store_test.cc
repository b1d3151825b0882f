#include "daemon/memory/store.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace vrnic::daemon {
namespace {

// Either side of each length at which the way of copying changes.
constexpr size_t kStoreLengths[] = {1,      7,      8,      4096,    30'719, 30'720,
                                    30'728, 65'536, 65'571, 262'144, 262'153};

// Stores within one buffer, and compares all of it.
bool StoresExactly(size_t to, size_t from, size_t length) {
  std::vector<std::byte> memory(std::max(to, from) + length + 64);
  std::minstd_rand random(length);
  std::ranges::generate(memory, [&] { return static_cast<std::byte>(random()); });
  std::vector<std::byte> expected = memory;
  std::copy_n(&memory[from], length, &expected[to]);
  StoreInOrder(&memory[to], std::span(memory).subspan(from, length));
  return memory == expected;
}

TEST(StoreInOrder, WritesItsBytesAndNoOthersAtAnyAlignment) {
  for (const size_t length : kStoreLengths) {
    for (const size_t shift : {0U, 1U, 2U, 4U, 16U, 31U, 32U, 48U, 63U}) {
      EXPECT_TRUE(StoresExactly(64 + shift, length + 256, length)) << length << " to " << shift;
      EXPECT_TRUE(StoresExactly(length + 256, shift, length)) << length << " from " << shift;
    }
  }
}

TEST(StoreInOrder, TakesBytesThatOverlapTheirNewPlace) {
  for (const size_t length : kStoreLengths) {
    for (const size_t distance : {size_t{0}, size_t{1}, length / 2, length - 1, length}) {
      EXPECT_TRUE(StoresExactly(distance, 0, length)) << length << " up by " << distance;
      EXPECT_TRUE(StoresExactly(0, distance, length)) << length << " down by " << distance;
    }
  }
}

}  // namespace
}  // namespace vrnic::daemon
