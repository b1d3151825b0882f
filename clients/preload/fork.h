// The child of a fork gets private copies of the pages that were moved into segments, as it would
// have of any other memory, and starts as no client.
#pragma once

namespace vrnic::preload {

void WatchForks();

}  // namespace vrnic::preload
