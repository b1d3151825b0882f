#include "clients/agent/mlx5_ethernet.h"

#include "clients/agent/device_attributes.h"
#include "proto/abi/ethernet.h"

namespace vrnic::agent {

void ReadMlx5Loopback(uint32_t qp_flags, v1::EthernetOptions& options) {
  options.set_loopback_unicast((qp_flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC) != 0);
  options.set_loopback_multicast((qp_flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC) != 0);
}

absl::Status ReadMlx5Rss(const mlx5_ib_create_qp_rss& request, v1::EthernetOptions& options) {
  if (request.comp_mask != 0 || (request.flags & ~kMlx5LoopbackFlags) != 0) {
    return Error(EOPNOTSUPP, "vrnic does not support the mlx5 QP flags %#x with RSS",
                 request.flags);
  }
  const std::span key = request.rx_hash_key;
  DescribeRss(request.rx_hash_function, request.rx_hash_fields_mask,
              key.first(std::min<size_t>(request.rx_key_len, key.size())), *options.mutable_rss());
  ReadMlx5Loopback(request.flags, options);
  return absl::OkStatus();
}

absl::Status ReadMlx5WorkQueue(const mlx5_ib_create_wq& request, v1::CreateQpRequest& wq) {
  if ((request.comp_mask & ~MLX5_IB_CREATE_WQ_STRIDING_RQ) != 0) {
    return Error(EOPNOTSUPP, "the work queue has fields that vrnic does not know");
  }
  wq.set_wqe_signatures((request.flags & MLX5_WQ_FLAG_SIGNATURE) != 0);
  if (request.comp_mask == 0) return absl::OkStatus();
  v1::Striding& striding = *wq.mutable_ethernet()->mutable_striding();
  striding.set_log_strides(request.single_wqe_log_num_of_strides);
  striding.set_log_stride_bytes(request.single_stride_log_num_of_bytes);
  striding.set_two_byte_shift(request.two_byte_shift_en != 0);
  return absl::OkStatus();
}

void DescribeMlx5Ethernet(const v1::Device& device, ib_uverbs_ex_query_device_resp& core,
                          mlx5_ib_query_device_resp& own) {
  if (core.rss_caps.supported_qpts != 0) own.rss_caps = {kAllHashFields, kToeplitzFunction};
  if (HasFeature(device, v1::FEATURE_VLAN_OFFLOAD)) {
    core.raw_packet_caps |= IB_UVERBS_RAW_PACKET_CAP_CVLAN_STRIPPING;
  }
  if (const uint32_t types = RawPacketQpsWith(device, v1::FEATURE_TSO); types != 0) {
    own.tso_caps = {device.limits().max_tso_bytes(), types};
  }
  if (HasFeature(device, v1::FEATURE_MULTI_PACKET_WQES)) {
    own.mlx5_ib_support_multi_pkt_send_wqes = MLX5_IB_ALLOW_MPW | MLX5_IB_SUPPORT_EMPW;
  }
  if (const uint32_t types = RawPacketQpsWith(device, v1::FEATURE_STRIDING_RECEIVES); types != 0) {
    own.striding_rq_caps = {kLeastLogStrideBytes, kMostLogStrideBytes, kLeastLogStrides,
                            kMostLogStrides, types};
  }
}

}  // namespace vrnic::agent
