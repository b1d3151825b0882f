#include "daemon/control/conversions.h"

#include "proto/ipc/status.h"
#include "proto/rpc/enums.h"

namespace vrnic::daemon {
namespace {

constexpr std::pair<bool Features::*, v1::Feature> kFeatureNames[] = {
    {&Features::uc, v1::FEATURE_UC},
    {&Features::ud, v1::FEATURE_UD},
    {&Features::srq, v1::FEATURE_SRQ},
    {&Features::atomics, v1::FEATURE_ATOMICS},
    {&Features::immediates, v1::FEATURE_IMMEDIATES},
    {&Features::memory_windows, v1::FEATURE_MEMORY_WINDOWS},
    {&Features::multicast, v1::FEATURE_MULTICAST},
    {&Features::timestamps, v1::FEATURE_TIMESTAMPS},
    {&Features::fast_registration, v1::FEATURE_FAST_REGISTRATION},
    {&Features::reregistration, v1::FEATURE_REREGISTRATION},
    {&Features::stag_rules, v1::FEATURE_STAG_RULES},
    {&Features::path_migration, v1::FEATURE_PATH_MIGRATION},
    {&Features::congestion_choice, v1::FEATURE_CONGESTION_CHOICE},
    {&Features::xrc, v1::FEATURE_XRC},
    {&Features::dc, v1::FEATURE_DC},
    {&Features::on_demand_paging, v1::FEATURE_ON_DEMAND_PAGING},
    {&Features::indirect_keys, v1::FEATURE_INDIRECT_KEYS},
    {&Features::block_signatures, v1::FEATURE_BLOCK_SIGNATURES},
    {&Features::dmabuf, v1::FEATURE_DMABUF},
    {&Features::masked_atomics, v1::FEATURE_MASKED_ATOMICS},
    {&Features::calc, v1::FEATURE_CALC},
    {&Features::cross_channel, v1::FEATURE_CROSS_CHANNEL},
    {&Features::wqe_signatures, v1::FEATURE_WQE_SIGNATURES},
    {&Features::scatter_to_cqe, v1::FEATURE_SCATTER_TO_CQE},
    {&Features::cqe_compression, v1::FEATURE_CQE_COMPRESSION},
    {&Features::real_time_timestamps, v1::FEATURE_REAL_TIME_TIMESTAMPS},
    {&Features::raw_packet, v1::FEATURE_RAW_PACKET},
    {&Features::flow_steering, v1::FEATURE_FLOW_STEERING},
    {&Features::rss, v1::FEATURE_RSS},
    {&Features::checksum_offload, v1::FEATURE_CHECKSUM_OFFLOAD},
    {&Features::vlan_offload, v1::FEATURE_VLAN_OFFLOAD},
    {&Features::tso, v1::FEATURE_TSO},
    {&Features::multi_packet_wqes, v1::FEATURE_MULTI_PACKET_WQES},
    {&Features::striding_receives, v1::FEATURE_STRIDING_RECEIVES},
};
static_assert(std::size(kFeatureNames) == sizeof(Features));

v1::Identity IdentityMessage(const Identity& identity) {
  v1::Identity message;
  message.set_card(std::string(identity.card));
  message.set_provider(std::string(identity.provider));
  message.set_vendor_id(identity.vendor_id);
  message.set_pci_vendor(identity.pci_vendor);
  message.set_pci_device(identity.pci_device);
  message.set_hardware_version(identity.hardware_version);
  message.set_firmware_version(identity.firmware_version);
  message.set_board_id("vrnic");
  return message;
}

v1::Limits LimitsMessage(const Limits& limits) {
  v1::Limits message;
  for (const LimitField& field : LimitFields()) {
    v1::Limits::GetReflection()->SetUInt32(
        &message, v1::Limits::descriptor()->FindFieldByName(std::string(field.name)),
        limits.*field.value);
  }
  return message;
}

v1::Protocol ProtocolMessage(Protocol protocol, LinkLayer link) {
  if (protocol == Protocol::kIwarp) return v1::PROTOCOL_IWARP;
  return link == LinkLayer::kEthernet ? v1::PROTOCOL_ROCE_V2 : v1::PROTOCOL_INFINIBAND;
}

// For a Device or a Model.
template <typename Message>
void DescribeCard(const Card& card, Message& message) {
  *message.mutable_identity() = IdentityMessage(card.identity);
  *message.mutable_limits() = LimitsMessage(card.limits);
  for (const auto& [has, feature] : kFeatureNames) {
    if (!(card.features.*has)) continue;
    message.add_features(feature);
    if (card.native_only.*has) message.add_native_only_features(feature);
  }
}

template <typename T, typename Value>
void SetIf(bool present, std::optional<T>& field, Value value) {
  if (present) field = T(value);
}

}  // namespace

v1::Device ToMessage(const Device& device) {
  const DeviceDescription& description = device.description();
  v1::Device message;
  message.set_id(description.id);
  message.set_name(description.name);
  message.set_model(description.model);
  message.set_index(description.index);
  message.set_namespace_id(description.namespace_id);
  message.set_fabric(description.fabric);
  message.set_shard(description.shard);
  message.set_node_guid(device.node_guid());
  message.set_protocol(ProtocolMessage(description.protocol, description.link));
  message.set_congestion(v1::ToProto(description.congestion));
  DescribeCard(description.card, message);
  for (const Port& port : device.ports()) *message.add_ports() = ToMessage(device, port);
  return message;
}

v1::Model ToMessage(const DeviceSpec& spec) {
  const Card& card = spec.card;
  v1::Model message;
  message.set_spec(spec.text);
  message.set_protocol(ProtocolMessage(spec.protocol, spec.link));
  DescribeCard(card, message);
  message.set_max_ports(card.max_ports);
  message.set_max_mtu(card.max_mtu);
  message.set_rate_gbps(card.lanes * card.lane_gbps);
  return message;
}

v1::Port ToMessage(const Device& device, const Port& port) {
  const Card& card = device.description().card;
  v1::Port message;
  message.set_number(port.number());
  message.set_active(port.active());
  message.set_max_mtu(card.max_mtu);
  message.set_active_mtu(port.mtu());
  message.set_mac(ToString(port.mac()));
  message.set_lanes(card.lanes);
  message.set_lane_gbps(card.lane_gbps);
  for (uint32_t index = 0; index < port.gid_limit(); ++index) {
    if (const GidEntry* entry = port.FindGid(index)) *message.add_gids() = ToMessage(index, *entry);
  }
  if (!message.gids().empty()) message.set_interface(message.gids(0).interface());
  if (device.description().protocol != Protocol::kIwarp) {
    for (const uint16_t pkey : port.pkeys()) message.add_pkeys(pkey);
  }
  message.set_pkey_violations(port.pkey_violations());
  message.set_qkey_violations(port.qkey_violations());
  message.set_link_layer(port.link() == LinkLayer::kEthernet ? v1::LINK_LAYER_ETHERNET
                                                             : v1::LINK_LAYER_INFINIBAND);
  message.set_lid(port.lid());
  if (port.link() == LinkLayer::kEthernet) {
    for (const InterfaceAddress& each : port.addresses())
      message.add_addresses(each.gid.ToString());
  }
  return message;
}

v1::Gid ToMessage(uint32_t index, const GidEntry& entry) {
  v1::Gid message;
  message.set_index(index);
  message.set_gid(std::string(entry.address.gid.AsBytes()));
  message.set_address(entry.address.gid.ToString());
  message.set_type(entry.type == GidType::kRoceV1   ? v1::GID_TYPE_ROCE_V1
                   : entry.type == GidType::kRoceV2 ? v1::GID_TYPE_ROCE_V2
                   : entry.type == GidType::kIwarp  ? v1::GID_TYPE_IWARP
                                                    : v1::GID_TYPE_INFINIBAND);
  message.set_interface(entry.address.interface);
  message.set_interface_index(entry.address.interface_index);
  return message;
}

v1::AddressVector ToMessage(const AddressVector& address) {
  v1::AddressVector message;
  message.set_port(address.port);
  message.set_lid(address.lid);
  message.set_service_level(address.service_level);
  message.set_source_path_bits(address.source_path_bits);
  message.set_static_rate(address.static_rate);
  if (address.global) {
    v1::GlobalRoute& route = *message.mutable_global();
    route.set_destination_gid(std::string(address.destination.AsBytes()));
    route.set_source_gid_index(address.source_gid_index);
    route.set_flow_label(address.flow_label);
    route.set_hop_limit(address.hop_limit);
    route.set_traffic_class(address.traffic_class);
  }
  return message;
}

v1::QpCapacity ToMessage(const QpCapacity& capacity) {
  v1::QpCapacity message;
  message.set_max_send_wr(capacity.max_send_wr);
  message.set_max_recv_wr(capacity.max_recv_wr);
  message.set_max_send_sge(capacity.max_send_sge);
  message.set_max_recv_sge(capacity.max_recv_sge);
  message.set_max_inline_data(capacity.max_inline_data);
  return message;
}

QpCapacity FromMessage(const v1::QpCapacity& capacity) {
  return {capacity.max_send_wr(), capacity.max_recv_wr(), capacity.max_send_sge(),
          capacity.max_recv_sge(), capacity.max_inline_data()};
}

absl::StatusOr<AddressVector> FromMessage(const v1::AddressVector& address) {
  const v1::GlobalRoute& route = address.global();
  if ((address.port() | address.service_level() | address.source_path_bits() |
       address.static_rate() | route.source_gid_index() | route.hop_limit() |
       route.traffic_class()) > UINT8_MAX ||
      address.lid() > UINT16_MAX) {
    return Error(EINVAL, "a field of the address is wider than ibv_ah_attr has room for");
  }
  AddressVector vector{.flow_label = route.flow_label() & 0xf'ffff,
                       .lid = static_cast<uint16_t>(address.lid()),
                       .port = static_cast<uint8_t>(address.port()),
                       .global = address.has_global(),
                       .source_gid_index = static_cast<uint8_t>(route.source_gid_index()),
                       .hop_limit = static_cast<uint8_t>(route.hop_limit()),
                       .traffic_class = static_cast<uint8_t>(route.traffic_class()),
                       .service_level = static_cast<uint8_t>(address.service_level()),
                       .source_path_bits = static_cast<uint8_t>(address.source_path_bits()),
                       .static_rate = static_cast<uint8_t>(address.static_rate())};
  if (vector.global) {
    VRNIC_ASSIGN_OR_RETURN(vector.destination, ParseGid(route.destination_gid()));
  }
  return vector;
}

absl::StatusOr<QpChange> FromMessage(const v1::QpAttributes& attributes) {
  const v1::QpAttributes& in = attributes;
  QpChange change{.state = v1::FromProto(in.state()),
                  .current_state = v1::FromProto(in.current_state())};
  if (in.has_state() != change.state.has_value() ||
      in.has_current_state() != change.current_state.has_value()) {
    return Error(EINVAL, "that is not a QP state");
  }
  if (in.has_address()) {
    VRNIC_ASSIGN_OR_RETURN(change.address, FromMessage(in.address()));
  }
  if (in.has_alternate_path()) {
    change.alternate_path = {.pkey_index = in.alternate_path().pkey_index(),
                             .timeout = in.alternate_path().timeout()};
    VRNIC_ASSIGN_OR_RETURN(change.alternate_path->address,
                           FromMessage(in.alternate_path().address()));
  }
  if (in.has_migration_state()) {
    if (in.migration_state() < v1::MIGRATION_STATE_MIGRATED ||
        in.migration_state() > v1::MIGRATION_STATE_ARMED) {
      return Error(EINVAL, "that is not a migration state");
    }
    change.migration_state =
        static_cast<MigrationState>(in.migration_state() - v1::MIGRATION_STATE_MIGRATED);
  }
  SetIf(in.has_notify_when_drained(), change.notify_when_drained, in.notify_when_drained());
  SetIf(in.has_access(), change.access, v1::FromProto(in.access()));
  SetIf(in.has_pkey_index(), change.pkey_index, in.pkey_index());
  SetIf(in.has_port(), change.port, in.port());
  SetIf(in.has_qkey(), change.qkey, in.qkey());
  SetIf(in.has_path_mtu(), change.path_mtu, in.path_mtu());
  SetIf(in.has_timeout(), change.timeout, in.timeout());
  SetIf(in.has_retry_count(), change.retry_count, in.retry_count());
  SetIf(in.has_rnr_retry(), change.rnr_retry, in.rnr_retry());
  SetIf(in.has_receive_psn(), change.receive_psn, in.receive_psn());
  SetIf(in.has_initiator_depth(), change.initiator_depth, in.initiator_depth());
  SetIf(in.has_min_rnr_timer(), change.min_rnr_timer, in.min_rnr_timer());
  SetIf(in.has_send_psn(), change.send_psn, in.send_psn());
  SetIf(in.has_responder_resources(), change.responder_resources, in.responder_resources());
  SetIf(in.has_capacity(), change.capacity, FromMessage(in.capacity()));
  SetIf(in.has_destination_qp(), change.destination_qp, in.destination_qp() & kMask24);
  SetIf(in.has_strip_vlan(), change.strip_vlan, in.strip_vlan());
  return change;
}

absl::StatusOr<SharedBytes> FromMessage(const v1::SharedRange& range, const ClientMemory& memory) {
  return memory.Find(range.segment(), range.offset(), range.length());
}

absl::StatusOr<RingMemory> FromMessage(const v1::Ring& ring, const ClientMemory& memory) {
  VRNIC_ASSIGN_OR_RETURN(SharedBytes entries, FromMessage(ring.entries(), memory));
  VRNIC_ASSIGN_OR_RETURN(RingView view, RingView::Create(std::move(entries), ring.stride()));
  RingMemory found{std::move(view)};
  if (ring.has_record()) {
    VRNIC_ASSIGN_OR_RETURN(found.record, FromMessage(ring.record(), memory));
  }
  if (ring.has_extra()) {
    VRNIC_ASSIGN_OR_RETURN(found.extra, FromMessage(ring.extra(), memory));
  }
  return found;
}

absl::StatusOr<Gid> ParseGid(const std::string& bytes) {
  if (const std::optional<Gid> gid = Gid::FromBytes(bytes)) return *gid;
  return Error(EINVAL, "a GID has 16 bytes, not %d", bytes.size());
}

}  // namespace vrnic::daemon
