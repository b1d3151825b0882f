// The ring formats. Each has a folder of its own.
#pragma once

#include "daemon/verbs/rings.h"

namespace vrnic::daemon {

// What libmlx5 writes: the layouts of <infiniband/mlx5dv.h>.
const RingFormat& Mlx5Format();

// What libmlx4 writes: the layouts of <infiniband/mlx4dv.h>.
const RingFormat& Mlx4Format();

// What libhns and liberdma write. siw/format.h has libsiw's.
const RingFormat& HnsFormat();
const RingFormat& ErdmaFormat();

// What libvrnic writes: proto/abi/native_ring.h.
const RingFormat& NativeFormat();

}  // namespace vrnic::daemon
