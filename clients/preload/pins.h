// The kernel goes on using a page that it has pinned, whatever is mapped in its place later.
#pragma once

#include <cstddef>

namespace vrnic::preload {

// Nothing says which pages are pinned, so this is about the whole process. It is also true if
// finding out would cost much more than to move `bytes`.
bool MayHavePinnedPages(size_t bytes);

}  // namespace vrnic::preload
