// What several formats have in common.
#pragma once

#include <endian.h>

#include <algorithm>
#include <optional>
#include <span>

#include "daemon/verbs/rings.h"

namespace vrnic::daemon {

// With more, a full ring's 16-bit counter could not be told from an empty one's.
inline constexpr uint32_t kCounterMask16 = 0xffff;
inline constexpr uint32_t kMostEntries16 = 1 << 15;

// The shapes that a ring may have. Unless there is only one stride, it is a power of two.
struct Geometry {
  const char* ring;  // Such as "an mlx5 CQ".
  uint32_t least_stride;
  uint32_t most_stride;
  uint32_t most_entries;
  uint32_t least_entries = 1;

  absl::Status Check(const RingView& entries) const;
};

// A format's code for an opcode or a status.
template <typename Neutral>
struct Coding {
  uint8_t code;
  Neutral neutral;
};

template <typename Neutral, size_t kCount>
std::optional<Neutral> MeaningOf(const Coding<Neutral> (&table)[kCount], uint32_t code) {
  const auto* row = std::ranges::find(table, code, &Coding<Neutral>::code);
  return row != std::end(table) ? std::optional(row->neutral) : std::nullopt;
}

template <typename Neutral, size_t kCount>
uint32_t CodeFor(const Coding<Neutral> (&table)[kCount], Neutral neutral, uint32_t otherwise) {
  const auto* row = std::ranges::find(table, neutral, &Coding<Neutral>::neutral);
  return row != std::end(table) ? row->code : otherwise;
}

// Mellanox and HiSilicon cards number their errors alike.
uint8_t SyndromeOf(Status status);

// And the kinds of receive: an RDMA write's immediate, a send, and one with an immediate or a key.
uint8_t ReceiveCodeOf(Opcode opcode);

// What a receive's completion carries: the immediate or the invalidated key, in host order.
uint32_t TrailerOf(const Completion& completion);

// A run of bits in a descriptor that is an array of little-endian words.
struct BitField {
  constexpr uint32_t mask() const { return UINT32_MAX >> (31 - (high - low)); }

  uint32_t In(std::span<const uint32_t> words) const {
    return le32toh(words[low / 32]) >> low % 32 & mask();
  }
  // The field must still be zero.
  void Set(std::span<uint32_t> words, uint32_t value) const {
    words[low / 32] |= htole32((value & mask()) << low % 32);
  }

  uint32_t high;
  uint32_t low = high;
};

}  // namespace vrnic::daemon
