// What libmlx5 and the mlx5_ib driver tell each other about raw Ethernet.
#pragma once

#include <rdma/mlx5-abi.h>

#include "clients/agent/provider.h"

namespace vrnic::agent {

inline constexpr uint32_t kMlx5LoopbackFlags =
    MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC | MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC;

void ReadMlx5Loopback(uint32_t qp_flags, v1::EthernetOptions& options);
absl::Status ReadMlx5Rss(const mlx5_ib_create_qp_rss& request, v1::EthernetOptions& options);
// All but its ring.
absl::Status ReadMlx5WorkQueue(const mlx5_ib_create_wq& request, v1::CreateQpRequest& wq);

void DescribeMlx5Ethernet(const v1::Device& device, ib_uverbs_ex_query_device_resp& core,
                          mlx5_ib_query_device_resp& own);

}  // namespace vrnic::agent
