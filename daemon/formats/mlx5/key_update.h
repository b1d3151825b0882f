// UMR requests, which rewrite the context of the key in their control segment, and the CQE that
// reports a signature error.
#pragma once

#include <infiniband/mlx5dv.h>

#include "daemon/formats/descriptor_reader.h"
#include "daemon/verbs/fault.h"
#include "daemon/verbs/key_configuration.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon::mlx5 {

// Tells a bind or an invalidation, which it decodes, from any other change of a key.
Fault DecodeKeyUpdate(DescriptorReader& reader, WorkRequest& request);

// All but its owner bit.
mlx5_cqe64 SignatureErrorCqe(const SignatureError& error, Qpn qp);

}  // namespace vrnic::daemon::mlx5
