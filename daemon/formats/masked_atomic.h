#pragma once

#include <endian.h>

#include <cstdint>

#include "daemon/formats/descriptor_reader.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon {

// The operands as both Mellanox formats have them, in big-endian Words: swap, compare, swap mask
// and compare mask; or the addend and its field boundaries, padded to 16 bytes.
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
