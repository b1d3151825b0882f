// A small message can come inside its completion, from where the library copies it to the buffers.
#pragma once

#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

// The library takes each SGE's address for a pointer, whatever its key makes of it. Where that is
// wrong a card would have the program write astray; here the bytes go the usual way instead.
// `slices` are what the start of `sges` has been translated to.
inline bool LibraryCanPlace(const QueuePair& qp, const SgeList& sges, const SliceList& slices) {
  const std::span<const Sge> entries = sges.entries();
  for (size_t index = 0; index < slices.size(); ++index) {
    const Sge& sge = entries[std::min(index, entries.size() - 1)];
    const Slice& slice = slices[index];
    if (index < entries.size() && sge.address != 0 && slice.region != nullptr &&
        slice.region->PieceAt(slice.offset, slice.length).address == ClientAddress{sge.address}) {
      continue;
    }
    qp.device().observer().OnScatterAstray(qp, sge);
    return false;
  }
  return true;
}

}  // namespace vrnic::daemon
