// What the mlx4 format has for raw Ethernet. Where <infiniband/mlx4dv.h> lacks a field, the layout
// is that of Linux's driver.
#pragma once

#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/mlx4/rings.h"

namespace vrnic::daemon::mlx4 {

// Takes any LSO segment, whose header becomes the first of the request's bytes.
Fault DecodeEthernet(DescriptorReader& reader, const mlx4_wqe_ctrl_seg& control,
                     WorkRequest& request);

// Adds to a receive's CQE.
void EncodeFrame(const FrameReport& report, mlx4_cqe& cqe);

}  // namespace vrnic::daemon::mlx4
