#pragma once

#include <memory>

#include "daemon/memory/region.h"
#include "daemon/memory/signature.h"

namespace vrnic::daemon {

// Bytes that are spread over other keys' memory, as a Dma sees them.
class Indirection {
 public:
  // Appends the slices of regions that hold `range`, which has just passed its key's checks.
  virtual void Resolve(Signer::Range range, SliceList& slices) const = 0;
  // If this is not null, a slice of the indirection counts the bytes on the wire.
  virtual const std::shared_ptr<Signer>& signer() const = 0;

 protected:
  ~Indirection() = default;
};

}  // namespace vrnic::daemon
