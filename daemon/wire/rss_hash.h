#pragma once

#include "daemon/verbs/ethernet_options.h"
#include "daemon/wire/ethernet_frame.h"

namespace vrnic::daemon {

// Hashes those of the chosen fields that the frame has, and says which in `report`. With none, the
// hash is 0.
void HashFrame(const Rss& rss, FrameBytes frame, const FrameLayout& layout, FrameReport& report);

}  // namespace vrnic::daemon
