// The segments of a send descriptor that mlx4 and mlx5 lay out alike.
#pragma once

#include <endian.h>

#include <cstdint>

#include "daemon/formats/descriptor_reader.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon {

template <typename Segment>
void DecodeRemoteAddress(DescriptorReader& reader, WorkRequest& request) {
  const auto segment = reader.Take<Segment>();
  request.remote_address = be64toh(segment.raddr);
  request.remote_key = Key{be32toh(segment.rkey)};
}

template <typename Segment>
void DecodeAtomic(DescriptorReader& reader, WorkRequest& request) {
  const auto segment = reader.Take<Segment>();
  request.swap_or_add = be64toh(segment.swap_add);
  request.compare = be64toh(segment.compare);
}

// The operands are big-endian Words: swap, compare, swap mask and compare mask; or the addend and
// its field boundaries, padded to 16 bytes.
template <typename Word>
void DecodeMaskedAtomic(DescriptorReader& reader, WorkRequest& request) {
  const auto next = [&reader]() -> uint64_t {
    const auto word = reader.Take<Word>();
    return sizeof word == sizeof(uint32_t) ? be32toh(static_cast<uint32_t>(word)) : be64toh(word);
  };
  request.swap_or_add = next();
  if (request.opcode == Opcode::kMaskedFetchAdd) {
    request.swap_or_add_mask = next();
    reader.Skip(16 - 2 * sizeof(Word));
  } else {
    request.compare = next();
    request.swap_or_add_mask = next();
    request.compare_mask = next();
  }
}

}  // namespace vrnic::daemon
