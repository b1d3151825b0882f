// A library that registers fork handlers as it is loaded. They call these, if set.
#pragma once

namespace vrnic::hosts {

extern void (*before_fork)();
extern void (*after_fork_in_child)();

}  // namespace vrnic::hosts
