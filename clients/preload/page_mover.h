// Moves pages of the program into a segment and back, leaving their addresses and contents as they
// were. While other threads run, a userfaultfd holds back any that touches the pages.
#pragma once

#include "clients/preload/segments.h"

namespace vrnic::preload {

// What to do when there are other threads and nothing can hold them back.
enum class Unguarded { kRefuse, kProceed };

// A region's pages are the program's, which may advise or remap them. Rings are the provider's, and
// so many that they must cost few mappings.
enum class Use { kRing, kRegion };

// `pages` are part of `vma`, and `run` is free. On failure nothing has changed.
bool MoveIn(const Vma& vma, Span pages, const Run& run, Use use, Unguarded unguarded);

// Frees a run that has lost its last holder, and whose pages came from one range. Whatever of it
// the program still has mapped becomes private again.
void MoveOut(const Run& run, Use use);

}  // namespace vrnic::preload
