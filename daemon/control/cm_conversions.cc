#include "daemon/control/cm_conversions.h"

#include "daemon/control/conversions.h"
#include "daemon/wire/terminate.h"
#include "proto/rpc/enums.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kIpv4Bytes = 4;

v1::SocketAddress ToAddressMessage(const SocketAddress& address) {
  const std::string_view bytes = address.address.AsBytes();
  v1::SocketAddress out;
  out.set_address(std::string(address.ipv6 ? bytes : bytes.substr(bytes.size() - kIpv4Bytes)));
  out.set_port(address.port);
  out.set_scope(address.scope);
  return out;
}

}  // namespace

v1::IwarpConnection ToMessage(const IwarpStatus& status) {
  const auto text = [](const Gid& address, uint16_t port) {
    return SocketAddress{!address.IsIpv4(), address, port}.ToString();
  };
  const StreamTerms& terms = status.terms;
  v1::IwarpConnection out;
  out.set_local_address(text(terms.local_address, terms.local_port));
  out.set_remote_address(text(terms.remote_address, terms.remote_port));
  out.set_initiator(terms.initiator);
  out.set_mpa_revision(terms.revision);
  out.set_crc(terms.crc);
  out.set_markers_sent(terms.markers_sent);
  out.set_markers_received(terms.markers_received);
  out.set_peer_to_peer(terms.ready_to_receive != ReadyToReceive::kNone);
  out.set_ord(terms.outbound_reads);
  out.set_ird(terms.inbound_reads);
  out.set_awaits_first_message(status.awaits_first_message);
  if (status.terminate.empty()) return out;
  const TerminateCause cause = TerminateHeader::Decode(status.terminate).cause;
  v1::Terminate& terminate = *out.mutable_terminate();
  terminate.set_sent(status.terminate_sent);
  terminate.set_header(status.terminate);
  terminate.set_cause(static_cast<uint32_t>(cause));
  terminate.set_explanation(std::string(Explain(cause)));
  return out;
}

v1::CmIdStatus ToMessage(const CmId& id) {
  v1::CmIdStatus out;
  if (id.state == CmId::State::kIdle) return out;
  *out.mutable_source() = ToAddressMessage(id.source);
  *out.mutable_destination() = ToAddressMessage(id.destination);
  if (id.device) {
    v1::CmDevice& device = *out.mutable_device();
    device.set_node_guid(id.device->guid);
    device.set_index(id.device->device_index);
    device.set_port(id.device->port);
    device.set_source_gid(std::string(id.device->gid.AsBytes()));
  }
  if (id.state >= CmId::State::kRouteResolved && !id.OnIwarp()) {
    v1::CmRoute& route = *out.mutable_route();
    *route.mutable_address() = ToMessage(id.route.ToAddressVector());
    route.set_mtu(id.route.mtu);
    route.set_packet_lifetime(id.route.packet_lifetime);
  }
  return out;
}

v1::CmEvent ToMessage(const QueuedCmEvent& queued) {
  const CmEvent& event = queued.event;
  v1::CmEvent out;
  out.set_type(static_cast<v1::CmEventType>(static_cast<int>(event.type) + 1));
  out.set_handle(queued.handle);
  out.set_cookie(queued.cookie);
  out.set_status(event.status);
  out.set_qp_type(v1::ToProto(queued.qp_type));
  if (event.address) *out.mutable_address() = ToMessage(*event.address);
  out.set_qkey(event.qkey);
  v1::CmParameters& parameters = *out.mutable_parameters();
  parameters.set_qp_number(static_cast<uint32_t>(event.parameters.qp));
  parameters.set_private_data(event.parameters.private_data);
  parameters.set_responder_resources(event.parameters.responder_resources);
  parameters.set_initiator_depth(event.parameters.initiator_depth);
  parameters.set_flow_control(event.parameters.flow_control);
  parameters.set_retry_count(event.parameters.retry_count);
  parameters.set_rnr_retry(event.parameters.rnr_retry);
  parameters.set_srq(event.parameters.srq);
  parameters.set_vendor_id(event.parameters.vendor_id);
  parameters.set_vendor_options(event.parameters.vendor_options);
  return out;
}

v1::QpAttributes ToMessage(const QpChange& change) {
  v1::QpAttributes out;
  if (change.state) out.set_state(v1::ToProto(*change.state));
  if (change.access) *out.mutable_access() = v1::ToProto(*change.access);
  if (change.pkey_index) out.set_pkey_index(*change.pkey_index);
  if (change.port) out.set_port(*change.port);
  if (change.qkey) out.set_qkey(*change.qkey);
  if (change.address) *out.mutable_address() = ToMessage(*change.address);
  if (change.path_mtu) out.set_path_mtu(*change.path_mtu);
  if (change.timeout) out.set_timeout(*change.timeout);
  if (change.retry_count) out.set_retry_count(*change.retry_count);
  if (change.rnr_retry) out.set_rnr_retry(*change.rnr_retry);
  if (change.receive_psn) out.set_receive_psn(change.receive_psn->raw());
  if (change.initiator_depth) out.set_initiator_depth(*change.initiator_depth);
  if (change.min_rnr_timer) out.set_min_rnr_timer(*change.min_rnr_timer);
  if (change.send_psn) out.set_send_psn(change.send_psn->raw());
  if (change.responder_resources) out.set_responder_resources(*change.responder_resources);
  if (change.destination_qp) out.set_destination_qp(static_cast<uint32_t>(*change.destination_qp));
  return out;
}

absl::StatusOr<SocketAddress> FromMessage(const v1::SocketAddress& address) {
  if (address.port() > UINT16_MAX) return Error(EINVAL, "%d is no port", address.port());
  const auto port = static_cast<uint16_t>(address.port());
  const std::string& bytes = address.address();
  if (const std::optional<Gid> gid = Gid::FromBytes(bytes)) {
    return SocketAddress{true, *gid, port, address.scope()};
  }
  if (bytes.size() != kIpv4Bytes) {
    return Error(EAFNOSUPPORT, "an IP address has 4 bytes or 16, not %d", bytes.size());
  }
  std::array<uint8_t, kIpv4Bytes> ipv4{};
  std::ranges::copy(bytes, ipv4.begin());
  return SocketAddress{false, Gid::FromIpv4(ipv4), port};
}

absl::StatusOr<CmParameters> FromMessage(const v1::CmParameters& parameters) {
  const v1::CmParameters& in = parameters;
  CmParameters out{.qp = Qpn{in.qp_number() & kMask24},
                   .private_data = in.private_data(),
                   .flow_control = in.flow_control(),
                   .srq = in.srq(),
                   .vendor_id = in.vendor_id(),
                   .vendor_options = in.vendor_options()};
  VRNIC_ASSIGN_OR_RETURN(out.responder_resources, ToByte(in.responder_resources(), "a read depth"));
  VRNIC_ASSIGN_OR_RETURN(out.initiator_depth, ToByte(in.initiator_depth(), "a read depth"));
  VRNIC_ASSIGN_OR_RETURN(out.retry_count, ToByte(in.retry_count(), "a retry count"));
  VRNIC_ASSIGN_OR_RETURN(out.rnr_retry, ToByte(in.rnr_retry(), "a retry count"));
  return out;
}

absl::StatusOr<uint8_t> ToByte(uint32_t value, const char* what) {
  if (value > UINT8_MAX) return Error(EINVAL, "%s has 8 bits, and cannot be %d", what, value);
  return static_cast<uint8_t>(value);
}

}  // namespace vrnic::daemon
