// Between the structures of <rdma/rdma_user_cm.h> and the ConnectionManager's messages.
#pragma once

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include "clients/agent/exchange.h"

namespace vrnic::agent {

// The length of a socket address of a family that rdma_cm knows, and otherwise 0.
size_t SocketAddressBytes(Bytes address);
// EAFNOSUPPORT for AF_IB, which keeps librdmacm to IP addresses. EINVAL for an unknown family.
absl::StatusOr<v1::SocketAddress> ToSocketAddress(Bytes address);
// It may hold a sockaddr_in. All zeros for an empty address.
sockaddr_in6 FromSocketAddress(const v1::SocketAddress& address);

v1::CmParameters ToCmParameters(const rdma_ucm_conn_param& given, const rdma_ucm_ece& ece);

rdma_ucm_event_resp EventResponse(const v1::CmEvent& event);
rdma_ucm_query_route_resp RouteResponse(const v1::CmIdStatus& id);
rdma_ucm_query_addr_resp AddressResponse(const v1::CmIdStatus& id);
ib_uverbs_qp_attr QpAttributesResponse(const v1::QpAttributes& attributes);

}  // namespace vrnic::agent
