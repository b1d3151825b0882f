// Commands about queue pairs, address handles and multicast groups.
#include <infiniband/verbs.h>

#include "clients/agent/commands.h"
#include "clients/agent/device_attributes.h"
#include "clients/agent/provider.h"
#include "proto/rpc/enums.h"

namespace vrnic::agent {
namespace {

constexpr uint32_t kStandardQpAttributes = (IBV_QP_DEST_QPN << 1) - 1;
constexpr uint32_t kDctAttributes = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT |
                                    IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU |
                                    IBV_QP_PKEY_INDEX;

// Linux takes these creation flags, though rdma-core neither names them nor passes them on. Any QP
// can do what the first allows.
constexpr uint32_t kCreateCrossChannel = 1 << 2;
constexpr uint32_t kCreateManagedSend = 1 << 3;
constexpr uint32_t kCreateManagedReceive = 1 << 4;
constexpr uint32_t kCrossChannelFlags =
    kCreateCrossChannel | kCreateManagedSend | kCreateManagedReceive;

std::string GidBytes(const uint8_t (&gid)[16]) { return {std::begin(gid), std::end(gid)}; }
std::string GidBytes(const ibv_gid& gid) { return GidBytes(gid.raw); }

// There are three layouts for an address, with the same names in them.
template <typename Path, typename Route>
v1::AddressVector ToAddressVector(const Path& path, const Route& route) {
  v1::AddressVector address;
  address.set_port(path.port_num);
  address.set_lid(path.dlid);
  address.set_service_level(path.sl);
  address.set_source_path_bits(path.src_path_bits);
  address.set_static_rate(path.static_rate);
  if (path.is_global != 0) {
    v1::GlobalRoute& global = *address.mutable_global();
    global.set_destination_gid(GidBytes(route.dgid));
    global.set_source_gid_index(route.sgid_index);
    global.set_flow_label(route.flow_label);
    global.set_hop_limit(route.hop_limit);
    global.set_traffic_class(route.traffic_class);
  }
  return address;
}

ib_uverbs_qp_dest ToQpDestination(const v1::AddressVector& address) {
  const v1::GlobalRoute& global = address.global();
  ib_uverbs_qp_dest path{};
  global.destination_gid().copy(reinterpret_cast<char*>(path.dgid), sizeof path.dgid);
  path.flow_label = global.flow_label();
  path.dlid = address.lid();
  path.sgid_index = global.source_gid_index();
  path.hop_limit = global.hop_limit();
  path.traffic_class = global.traffic_class();
  path.sl = address.service_level();
  path.src_path_bits = address.source_path_bits();
  path.static_rate = address.static_rate();
  path.is_global = address.has_global();
  path.port_num = address.port();
  return path;
}

absl::StatusOr<v1::QpState> ToQpState(uint8_t state) {
  if (state > IBV_QPS_ERR) return Error(EINVAL, "%u is no QP state", state);
  return v1::ToProto(static_cast<QpState>(state));
}

absl::StatusOr<v1::QpAttributes> ToQpAttributes(const ib_uverbs_modify_qp& given) {
  if ((given.attr_mask & ~kStandardQpAttributes) != 0) {
    return Error(EOPNOTSUPP, "vrnic does not support the QP attributes %#x",
                 given.attr_mask & ~kStandardQpAttributes);
  }
  const auto has = [&](uint32_t attribute) { return (given.attr_mask & attribute) != 0; };
  v1::QpAttributes to;
  if (has(IBV_QP_STATE)) {
    VRNIC_ASSIGN_OR_RETURN(const v1::QpState state, ToQpState(given.qp_state));
    to.set_state(state);
  }
  if (has(IBV_QP_CUR_STATE)) {
    VRNIC_ASSIGN_OR_RETURN(const v1::QpState state, ToQpState(given.cur_qp_state));
    to.set_current_state(state);
  }
  if (has(IBV_QP_EN_SQD_ASYNC_NOTIFY)) to.set_notify_when_drained(given.en_sqd_async_notify != 0);
  if (has(IBV_QP_ACCESS_FLAGS)) {
    *to.mutable_access() = v1::ToProto(static_cast<Access>(given.qp_access_flags));
  }
  if (has(IBV_QP_PKEY_INDEX)) to.set_pkey_index(given.pkey_index);
  if (has(IBV_QP_PORT)) to.set_port(given.port_num);
  if (has(IBV_QP_QKEY)) to.set_qkey(given.qkey);
  if (has(IBV_QP_AV)) *to.mutable_address() = ToAddressVector(given.dest, given.dest);
  if (has(IBV_QP_PATH_MTU)) to.set_path_mtu(MtuBytes(given.path_mtu));
  if (has(IBV_QP_TIMEOUT)) to.set_timeout(given.timeout);
  if (has(IBV_QP_RETRY_CNT)) to.set_retry_count(given.retry_cnt);
  if (has(IBV_QP_RNR_RETRY)) to.set_rnr_retry(given.rnr_retry);
  if (has(IBV_QP_RQ_PSN)) to.set_receive_psn(given.rq_psn);
  if (has(IBV_QP_MAX_QP_RD_ATOMIC)) to.set_initiator_depth(given.max_rd_atomic);
  if (has(IBV_QP_ALT_PATH)) {
    if (given.alt_port_num != given.alt_dest.port_num) {
      return Error(EINVAL, "the alternate path names two ports");
    }
    v1::AlternatePath& path = *to.mutable_alternate_path();
    *path.mutable_address() = ToAddressVector(given.alt_dest, given.alt_dest);
    path.set_pkey_index(given.alt_pkey_index);
    path.set_timeout(given.alt_timeout);
  }
  if (has(IBV_QP_MIN_RNR_TIMER)) to.set_min_rnr_timer(given.min_rnr_timer);
  if (has(IBV_QP_SQ_PSN)) to.set_send_psn(given.sq_psn);
  if (has(IBV_QP_MAX_DEST_RD_ATOMIC)) to.set_responder_resources(given.max_dest_rd_atomic);
  if (has(IBV_QP_PATH_MIG_STATE)) {
    if (given.path_mig_state > IBV_MIG_ARMED) return Error(EINVAL, "that is no migration state");
    to.set_migration_state(
        static_cast<v1::MigrationState>(v1::MIGRATION_STATE_MIGRATED + given.path_mig_state));
  }
  if (has(IBV_QP_CAP)) to.mutable_capacity();
  if (has(IBV_QP_DEST_QPN)) to.set_destination_qp(given.dest_qp_num);
  return to;
}

absl::StatusOr<v1::QpType> ToQpType(const Command& command, uint8_t type) {
  switch (type) {
    case IBV_QPT_RC:
    case IBV_QPT_UC:
    case IBV_QPT_UD:
    case IBV_QPT_RAW_PACKET:
    case IBV_QPT_XRC_SEND:
      return v1::ToProto(static_cast<QpType>(type));
    case IBV_QPT_DRIVER:
      return command.provider().DriverQpType(command);
    default:
      return Error(EINVAL, "%u is no QP type", type);
  }
}

template <typename Given>
absl::Status MakeQp(Command& command, Given given) {
  if (given.qp_type == IBV_QPT_XRC_RECV)
    return CreateXrcQp(command, given.pd_handle, given.user_handle);
  if (given.qp_type == IBV_QPT_XRC_SEND) given.is_srq = given.max_recv_wr = given.max_recv_sge = 0;
  VRNIC_ASSIGN_OR_RETURN(const v1::QpType type, ToQpType(command, given.qp_type));
  const QpShape shape{type,
                      given.is_srq != 0,
                      given.max_send_wr,
                      given.max_recv_wr,
                      given.max_send_sge,
                      given.max_recv_sge};
  VRNIC_ASSIGN_OR_RETURN(const QueueLayout layout, command.provider().QpLayout(command, shape));
  if (!command.prepared() && type != v1::QP_TYPE_DCT) return layout.Share(command);

  auto request = command.About<v1::CreateQpRequest>();
  request.set_pd(given.pd_handle);
  request.set_type(type);
  if constexpr (requires { given.create_flags; }) {
    request.set_block_own_multicast((given.create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) != 0);
    if ((given.create_flags & IBV_QP_CREATE_CVLAN_STRIPPING) != 0) {
      request.mutable_ethernet()->set_strip_vlan(true);
    }
    request.set_managed_sends((given.create_flags & kCreateManagedSend) != 0);
    request.set_managed_receives((given.create_flags & kCreateManagedReceive) != 0);
  }
  request.set_send_cq(given.send_cq_handle);
  request.set_receive_cq(given.recv_cq_handle);
  if (given.is_srq != 0) request.set_srq(given.srq_handle);
  v1::QpCapacity& capacity = *request.mutable_capacity();
  capacity.set_max_send_wr(given.max_send_wr);
  capacity.set_max_recv_wr(given.is_srq != 0 ? 0 : given.max_recv_wr);
  capacity.set_max_send_sge(given.max_send_sge);
  capacity.set_max_recv_sge(given.is_srq != 0 ? 0 : given.max_recv_sge);
  capacity.set_max_inline_data(given.max_inline_data);
  if (layout.ring.entries.length != 0) {
    VRNIC_RETURN_IF_ERROR(layout.ring.Locate(command, *request.mutable_send_ring()));
  }
  if (layout.receive_ring.entries.length != 0 && type != v1::QP_TYPE_XRC_SEND) {
    VRNIC_RETURN_IF_ERROR(layout.receive_ring.Locate(command, *request.mutable_receive_ring()));
  }
  request.set_signal_all(given.sq_sig_all != 0);
  request.set_cookie(given.user_handle);
  request.set_user_index(layout.user_index);
  command.provider().AddQpOffloads(command, request);
  request.set_dc_key(layout.dc_key);

  VRNIC_ASSIGN_OR_RETURN(const auto qp, command.exchange().Change(Verbs::kCreateQp, request));
  command.Concerns(abi::ObjectId::kQp, qp.handle());
  command.answer().queue = {given.user_handle, command.provider().queue_kind()};
  command.answer().used_queues.Add({abi::ObjectId::kCq, given.send_cq_handle});
  command.answer().used_queues.Add({abi::ObjectId::kCq, given.recv_cq_handle});
  ib_uverbs_ex_create_qp_resp response{
      .base = {qp.handle(), qp.number(), capacity.max_send_wr(), capacity.max_recv_wr(),
               capacity.max_send_sge(), capacity.max_recv_sge(), capacity.max_inline_data()},
      .response_length = command.ResponseLength<ib_uverbs_ex_create_qp_resp>()};
  command.provider().AnswerQp(command, layout, response.base);
  return command.Respond(response);
}

template <typename Given>
v1::MulticastRequest ToMulticastRequest(const Command& command) {
  const auto given = command.Request<Given>();
  auto request = command.About<v1::MulticastRequest>(given.qp_handle);
  request.set_gid(GidBytes(given.gid));
  return request;
}

}  // namespace

absl::Status CreateQp(Command& command) {
  return MakeQp(command, command.Request<ib_uverbs_create_qp>());
}

absl::Status CreateQpExtended(Command& command) {
  const auto given = command.Request<ib_uverbs_ex_create_qp>();
  if ((given.comp_mask & ~IB_UVERBS_CREATE_QP_SUP_COMP_MASK) != 0 || given.reserved != 0) {
    return Error(EINVAL, "the command has reserved fields set");
  }
  if (given.comp_mask != 0) return CreateRssQp(command, given);
  if ((given.create_flags & ~(IBV_QP_CREATE_BLOCK_SELF_MCAST_LB | IBV_QP_CREATE_CVLAN_STRIPPING |
                              kCrossChannelFlags)) != 0) {
    return Error(EOPNOTSUPP, "vrnic does not support the QP flags %#x", given.create_flags);
  }
  return MakeQp(command, given);
}

absl::Status ModifyQp(Command& command) {
  const auto given = command.Request<ib_uverbs_modify_qp>();
  auto request = command.About<v1::ModifyQpRequest>(given.qp_handle);
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_attributes(), ToQpAttributes(given));
  command.answer().used_queues.Add({abi::ObjectId::kQp, given.qp_handle});
  return command.exchange().Change(Verbs::kModifyQp, request).status();
}

absl::Status ModifyQpExtended(Command& command) {
  VRNIC_RETURN_IF_ERROR(ModifyQp(command));
  const uint32_t handle = command.Request<ib_uverbs_modify_qp>().qp_handle;
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         command.exchange().Ask(Verbs::kQueryQp, command.About(handle)));
  command.provider().AnswerModifiedQp(command, qp);
  return command.Respond(ib_uverbs_ex_modify_qp_resp{
      .response_length = command.ResponseLength<ib_uverbs_ex_modify_qp_resp>()});
}

absl::Status QueryQp(Command& command) {
  const auto given = command.Request<ib_uverbs_query_qp>();
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         command.exchange().Ask(Verbs::kQueryQp, command.About(given.qp_handle)));
  const v1::QpAttributes& from = qp.attributes();
  if (qp.type() == v1::QP_TYPE_DCT &&
      (from.state() < v1::QP_STATE_RTR || (given.attr_mask & ~kDctAttributes) != 0)) {
    return Error(EINVAL, "a DCT can be queried only in RTR, and only for what it was given");
  }
  ib_uverbs_query_qp_resp to{.dest = ToQpDestination(from.address()),
                             .alt_dest = ToQpDestination(from.alternate_path().address()),
                             .max_send_wr = from.capacity().max_send_wr(),
                             .max_recv_wr = from.capacity().max_recv_wr(),
                             .max_send_sge = from.capacity().max_send_sge(),
                             .max_recv_sge = from.capacity().max_recv_sge(),
                             .max_inline_data = from.capacity().max_inline_data(),
                             .qkey = from.qkey(),
                             .rq_psn = from.receive_psn(),
                             .sq_psn = from.send_psn(),
                             .dest_qp_num = from.destination_qp()};
  to.qp_access_flags = static_cast<uint32_t>(v1::FromProto(from.access()));
  to.pkey_index = from.pkey_index();
  to.alt_pkey_index = from.alternate_path().pkey_index();
  to.qp_state = static_cast<uint8_t>(v1::FromProto(from.state()).value_or(QpState::kError));
  to.cur_qp_state = to.qp_state;
  to.path_mtu = MtuCode(from.path_mtu());
  to.path_mig_state = std::max(from.migration_state() - v1::MIGRATION_STATE_MIGRATED, 0);
  to.sq_draining = qp.draining();
  to.max_rd_atomic = from.initiator_depth();
  to.max_dest_rd_atomic = from.responder_resources();
  to.min_rnr_timer = from.min_rnr_timer();
  to.port_num = from.port();
  to.timeout = from.timeout();
  to.retry_cnt = from.retry_count();
  to.rnr_retry = from.rnr_retry();
  to.alt_port_num = to.alt_dest.port_num;
  to.alt_timeout = from.alternate_path().timeout();
  to.sq_sig_all = qp.signal_all();
  return command.Respond(to);
}

absl::Status DestroyQp(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_destroy_qp>().qp_handle;
  VRNIC_ASSIGN_OR_RETURN(const auto read,
                         command.exchange().Change(Verbs::kDestroyQp, command.About(handle)));
  command.Destroyed(abi::ObjectId::kQp, handle);
  return command.Respond(ib_uverbs_destroy_qp_resp{read.async_events()});
}

absl::Status CreateAh(Command& command) {
  const auto given = command.Request<ib_uverbs_create_ah>();
  auto request = command.About<v1::CreateAhRequest>();
  request.set_pd(given.pd_handle);
  *request.mutable_address() = ToAddressVector(given.attr, given.attr.grh);
  VRNIC_ASSIGN_OR_RETURN(const auto ah, command.exchange().Change(Verbs::kCreateAh, request));
  command.provider().AnswerAh(command, ah.mac());
  return command.Respond(ib_uverbs_create_ah_resp{.ah_handle = ah.handle()});
}

absl::Status ResolveAddress(Exchange& exchange) {
  VRNIC_RETURN_IF_ERROR(RequireContext(exchange));
  VRNIC_ASSIGN_OR_RETURN(const Bytes bytes,
                         exchange.Read(exchange.call().address, sizeof(ibv_ah_attr)));
  const auto given = Decode<ibv_ah_attr>(bytes);
  v1::ResolveAddressRequest request;
  request.set_context(exchange.call().file.context);
  *request.mutable_address() = ToAddressVector(given, given.grh);
  VRNIC_ASSIGN_OR_RETURN(const auto found, exchange.Ask(Verbs::kResolveAddress, request));
  return exchange.Write(0, std::as_bytes(std::span(found.mac())));
}

absl::Status DestroyAh(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_destroy_ah>().ah_handle;
  return command.exchange().Change(Verbs::kDestroyAh, command.About(handle)).status();
}

absl::Status AttachMulticast(Command& command) {
  const auto request = ToMulticastRequest<ib_uverbs_attach_mcast>(command);
  return command.exchange().Change(Verbs::kAttachMulticast, request).status();
}

absl::Status DetachMulticast(Command& command) {
  const auto request = ToMulticastRequest<ib_uverbs_detach_mcast>(command);
  return command.exchange().Change(Verbs::kDetachMulticast, request).status();
}

}  // namespace vrnic::agent
