#include "daemon/memory/store.h"

#include <atomic>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace vrnic::daemon {
namespace {

#ifdef __x86_64__
// Where both ends together outgrow the first cache and fit the second, Intel's cores run a loop of
// vectors about a tenth faster than the `rep movsb` of memmove. Elsewhere it gains nothing.
bool SuitsVectors(const std::byte* to, const std::byte* from, size_t length) {
  constexpr size_t kShortest = 30 << 10;
  constexpr size_t kLongest = 256 << 10;
  if (length < kShortest || length > kLongest) return false;
  const uintptr_t distance = reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
  const bool apart = distance >= length && -distance >= length;
  return apart && __builtin_cpu_is("intel") && __builtin_cpu_supports("avx2");
}

[[gnu::target("avx2")]] void CopyByVectors(std::byte* to, const std::byte* from, size_t length) {
  constexpr size_t kLine = 64;
  size_t done = -reinterpret_cast<uintptr_t>(to) % kLine;
  memcpy(to, from, done);
#pragma GCC unroll 4
  for (; done + sizeof(__m256i) <= length; done += sizeof(__m256i)) {
    _mm256_store_si256(reinterpret_cast<__m256i*>(to + done),
                       _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from + done)));
  }
  memcpy(to + done, from + done, length - done);
}
#endif

void Move(std::byte* to, const std::byte* from, size_t length) {
#ifdef __x86_64__
  if (SuitsVectors(to, from, length)) return CopyByVectors(to, from, length);
#endif
  memmove(to, from, length);
}

template <typename Word>
bool StoreTail(std::byte* to, std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Word) ||
      reinterpret_cast<uintptr_t>(to + bytes.size()) % sizeof(Word) != 0) {
    return false;
  }
  const size_t body = bytes.size() - sizeof(Word);
  Word tail;
  memcpy(&tail, &bytes[body], sizeof tail);
  if (body != 0) Move(to, bytes.data(), body);
  std::atomic_ref(*reinterpret_cast<Word*>(to + body)).store(tail, std::memory_order_release);
  return true;
}

}  // namespace

void StoreInOrder(std::byte* to, std::span<const std::byte> bytes) {
  if (StoreTail<uint64_t>(to, bytes) || StoreTail<uint32_t>(to, bytes) ||
      StoreTail<uint16_t>(to, bytes)) {
    return;
  }
  StoreTail<uint8_t>(to, bytes);
}

}  // namespace vrnic::daemon
