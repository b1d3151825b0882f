// The memory of an MR that is made from a descriptor. It is mapped here and not in the daemon,
// which a truncated file would then kill.
#pragma once

#include "clients/preload/system.h"

namespace vrnic::preload {

// Maps `length` bytes of `fd` from `offset` on, and says where they are. Returns an errno, or 0.
int MapDescriptor(int fd, uint64_t offset, uint64_t length, bool writable, Span& bytes);

}  // namespace vrnic::preload
