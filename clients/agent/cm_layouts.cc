#include "clients/agent/cm_layouts.h"

#include <endian.h>
#include <infiniband/verbs.h>

#include "clients/agent/device_attributes.h"
#include "proto/rpc/enums.h"

namespace vrnic::agent {
namespace {

constexpr size_t kSockaddrIbBytes = 48;
constexpr uint16_t kFullPartition = 0xffff;
constexpr uint8_t kSelectExactly = 2;

// Returns how many bytes there were room for.
template <typename T>
size_t CopyInto(T& to, const std::string& bytes) {
  return bytes.copy(reinterpret_cast<char*>(&to), sizeof to);
}

template <typename T>
std::string StringOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string GidOfAddress(const v1::SocketAddress& address) {
  if (address.address().size() != sizeof(in_addr)) return address.address();
  return std::string(10, '\0') + "\xff\xff" + address.address();
}

ib_uverbs_ah_attr ToAhAttributes(const v1::AddressVector& address) {
  const v1::GlobalRoute& global = address.global();
  ib_uverbs_ah_attr to{};
  CopyInto(to.grh.dgid, global.destination_gid());
  to.grh.flow_label = global.flow_label();
  to.grh.sgid_index = global.source_gid_index();
  to.grh.hop_limit = global.hop_limit();
  to.grh.traffic_class = global.traffic_class();
  to.is_global = address.has_global();
  to.port_num = address.port();
  return to;
}

}  // namespace

size_t SocketAddressBytes(Bytes address) {
  switch (Decode<sa_family_t>(address)) {
    case AF_INET:
      return sizeof(sockaddr_in);
    case AF_INET6:
      return sizeof(sockaddr_in6);
    case AF_IB:
      return kSockaddrIbBytes;
    default:
      return 0;
  }
}

absl::StatusOr<v1::SocketAddress> ToSocketAddress(Bytes address) {
  const auto family = Decode<sa_family_t>(address);
  const size_t size = SocketAddressBytes(address);
  if (size == 0 || size > address.size()) {
    return Error(EINVAL, "the command cannot have an address of family %u", family);
  }
  // librdmacm tries AF_IB in every program, so there is no sentence to show for it.
  if (family == AF_IB) return ErrnoError(EAFNOSUPPORT, "");
  v1::SocketAddress to;
  if (family == AF_INET) {
    const auto ipv4 = Decode<sockaddr_in>(address);
    to.set_address(StringOf(ipv4.sin_addr));
    to.set_port(be16toh(ipv4.sin_port));
  } else {
    const auto ipv6 = Decode<sockaddr_in6>(address);
    to.set_address(StringOf(ipv6.sin6_addr));
    to.set_port(be16toh(ipv6.sin6_port));
    to.set_scope(ipv6.sin6_scope_id);
  }
  return to;
}

sockaddr_in6 FromSocketAddress(const v1::SocketAddress& address) {
  if (address.address().empty()) return {};
  const in_port_t port = htobe16(address.port());
  if (address.address().size() == sizeof(in_addr)) {
    sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = port};
    CopyInto(ipv4.sin_addr, address.address());
    return Decode<sockaddr_in6>(BytesOf(ipv4));
  }
  sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = port, .sin6_scope_id = address.scope()};
  CopyInto(ipv6.sin6_addr, address.address());
  return ipv6;
}

v1::CmParameters ToCmParameters(const rdma_ucm_conn_param& given, const rdma_ucm_ece& ece) {
  v1::CmParameters to;
  to.set_qp_number(given.qp_num);
  to.set_private_data(given.private_data, given.private_data_len);
  to.set_responder_resources(given.responder_resources);
  to.set_initiator_depth(given.initiator_depth);
  to.set_flow_control(given.flow_control != 0);
  to.set_retry_count(given.retry_count);
  to.set_rnr_retry(given.rnr_retry_count);
  to.set_srq(given.srq != 0);
  to.set_vendor_id(ece.vendor_id);
  to.set_vendor_options(ece.attr_mod);
  return to;
}

rdma_ucm_event_resp EventResponse(const v1::CmEvent& event) {
  const v1::CmParameters& parameters = event.parameters();
  rdma_ucm_event_resp to;
  memset(&to, 0, sizeof to);
  to.uid = event.cookie();
  to.id = event.handle();
  to.event = event.type() - 1;
  to.status = event.status();
  to.ece = {parameters.vendor_id(), parameters.vendor_options()};
  if (event.qp_type() == v1::QP_TYPE_UD) {
    rdma_ucm_ud_param& ud = to.param.ud;
    ud.qp_num = parameters.qp_number();
    ud.qkey = event.qkey();
    ud.ah_attr = ToAhAttributes(event.address());
    ud.private_data_len = CopyInto(ud.private_data, parameters.private_data());
    return to;
  }
  rdma_ucm_conn_param& connection = to.param.conn;
  connection.qp_num = parameters.qp_number();
  connection.private_data_len = CopyInto(connection.private_data, parameters.private_data());
  connection.srq = parameters.srq();
  connection.responder_resources = parameters.responder_resources();
  connection.initiator_depth = parameters.initiator_depth();
  connection.flow_control = parameters.flow_control();
  connection.retry_count = parameters.retry_count();
  connection.rnr_retry_count = parameters.rnr_retry();
  return to;
}

rdma_ucm_query_route_resp RouteResponse(const v1::CmIdStatus& id) {
  rdma_ucm_query_route_resp to{};
  to.src_addr = FromSocketAddress(id.source());
  to.dst_addr = FromSocketAddress(id.destination());
  if (!id.has_device()) return to;
  to.node_guid = htobe64(id.device().node_guid());
  to.ibdev_index = id.device().index();
  to.port_num = id.device().port();
  ib_user_path_rec& path = to.ib_route[0];
  CopyInto(path.sgid, id.device().source_gid());
  CopyInto(path.dgid, GidOfAddress(id.destination()));
  path.pkey = kFullPartition;
  if (!id.has_route()) return to;
  const v1::GlobalRoute& global = id.route().address().global();
  to.num_paths = 1;
  CopyInto(path.dgid, global.destination_gid());
  path.flow_label = htobe32(global.flow_label());
  path.reversible = 1;
  path.mtu = MtuCode(id.route().mtu());
  path.hop_limit = global.hop_limit();
  path.traffic_class = global.traffic_class();
  path.packet_life_time = id.route().packet_lifetime();
  path.mtu_selector = path.rate_selector = path.packet_life_time_selector = kSelectExactly;
  return to;
}

rdma_ucm_query_addr_resp AddressResponse(const v1::CmIdStatus& id) {
  const rdma_ucm_query_route_resp route = RouteResponse(id);
  rdma_ucm_query_addr_resp to{};
  to.node_guid = route.node_guid;
  to.ibdev_index = route.ibdev_index;
  to.port_num = route.port_num;
  to.pkey = route.ib_route[0].pkey;
  to.src_size = SocketAddressBytes(BytesOf(route.src_addr));
  to.dst_size = SocketAddressBytes(BytesOf(route.dst_addr));
  memcpy(&to.src_addr, &route.src_addr, sizeof route.src_addr);
  memcpy(&to.dst_addr, &route.dst_addr, sizeof route.dst_addr);
  return to;
}

ib_uverbs_qp_attr QpAttributesResponse(const v1::QpAttributes& attributes) {
  const v1::QpAttributes& in = attributes;
  ib_uverbs_qp_attr to{};
  const auto set = [&to](bool present, uint32_t bit, auto& field, const auto& value) {
    if (!present) return;
    to.qp_attr_mask |= bit;
    field = value;
  };
  set(in.has_state(), IBV_QP_STATE, to.qp_state,
      static_cast<uint32_t>(v1::FromProto(in.state()).value_or(QpState::kReset)));
  set(in.has_access(), IBV_QP_ACCESS_FLAGS, to.qp_access_flags,
      static_cast<uint32_t>(v1::FromProto(in.access())));
  set(in.has_pkey_index(), IBV_QP_PKEY_INDEX, to.pkey_index, in.pkey_index());
  set(in.has_port(), IBV_QP_PORT, to.port_num, in.port());
  set(in.has_qkey(), IBV_QP_QKEY, to.qkey, in.qkey());
  set(in.has_address(), IBV_QP_AV, to.ah_attr, ToAhAttributes(in.address()));
  set(in.has_path_mtu(), IBV_QP_PATH_MTU, to.path_mtu, MtuCode(in.path_mtu()));
  set(in.has_timeout(), IBV_QP_TIMEOUT, to.timeout, in.timeout());
  set(in.has_retry_count(), IBV_QP_RETRY_CNT, to.retry_cnt, in.retry_count());
  set(in.has_rnr_retry(), IBV_QP_RNR_RETRY, to.rnr_retry, in.rnr_retry());
  set(in.has_receive_psn(), IBV_QP_RQ_PSN, to.rq_psn, in.receive_psn());
  set(in.has_initiator_depth(), IBV_QP_MAX_QP_RD_ATOMIC, to.max_rd_atomic, in.initiator_depth());
  set(in.has_min_rnr_timer(), IBV_QP_MIN_RNR_TIMER, to.min_rnr_timer, in.min_rnr_timer());
  set(in.has_send_psn(), IBV_QP_SQ_PSN, to.sq_psn, in.send_psn());
  set(in.has_responder_resources(), IBV_QP_MAX_DEST_RD_ATOMIC, to.max_dest_rd_atomic,
      in.responder_resources());
  set(in.has_destination_qp(), IBV_QP_DEST_QPN, to.dest_qp_num, in.destination_qp());
  return to;
}

}  // namespace vrnic::agent
