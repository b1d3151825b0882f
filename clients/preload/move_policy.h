// Which registered pages may be moved into a segment. docs/preload.md gives the reasons.
#pragma once

#include "clients/preload/address_space.h"

namespace vrnic::preload {

enum class MovePolicy {
  kNever,     // VRNIC_MEMORY=copy, or the program manages memory in ways that a move would upset.
  kWhenSafe,  // The default.
  kAlways,    // VRNIC_MEMORY=share: whatever the allocator, and whatever other threads do.
};

MovePolicy CurrentMovePolicy();

// Whether `pages` of `vma` are ordinary memory: private, anonymous, writable, unlocked, and not a
// stack.
bool IsOrdinaryMemory(const Vma& vma, Span pages);

// Whether this thread is running on `pages`, so that nothing at all can move them.
bool IsInUseByThisThread(Span pages);

}  // namespace vrnic::preload
