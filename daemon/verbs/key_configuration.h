// What a work request asks of an indirect key. It is decoded only when it runs, since it would make
// every WorkRequest large.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/memory/signature.h"
#include "daemon/verbs/numbers.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

struct KeyEntry {
  uint64_t address;
  uint32_t length;
  Key key;
  uint32_t stride = 0;  // How far `address` moves with each repeat.
};

// Its bytes are those of each entry in turn, and in a pattern that again and again.
struct KeyLayout {
  std::vector<KeyEntry> entries;
  std::optional<uint32_t> repeats;  // Absent in a list.
};

// What is absent stays as it is.
struct KeyConfiguration {
  Key key;  // Whatever its tag.
  std::optional<uint8_t> tag;
  std::optional<bool> valid;
  bool must_be_invalid = false;
  Access changed_access{};
  Access access{};
  std::optional<uint64_t> iova;
  std::optional<uint64_t> length;  // In memory.
  std::optional<KeyLayout> layout;
  std::optional<bool> signs;
  std::optional<BlockSignatures> signatures;
};

}  // namespace vrnic::daemon
