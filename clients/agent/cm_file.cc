#include "clients/agent/cm_file.h"

#include <infiniband/verbs.h>

#include "clients/agent/cm_layouts.h"
#include "proto/rpc/enums.h"

namespace vrnic::agent {
namespace {

static_assert(kCmAbiVersion == RDMA_USER_CM_ABI_VERSION);

constexpr uint8_t kRejectedByConsumer = 28;
constexpr uint8_t kRejectedForVendorOption = 35;

struct CmCommand {
  uint32_t channel() const { return exchange.call().file.handle; }

  v1::CmIdRef Id(uint32_t id) const {
    v1::CmIdRef reference;
    reference.set_channel(channel());
    reference.set_id(id);
    return reference;
  }
  template <typename Message>
  Message About(uint32_t id) const {
    Message message;
    *message.mutable_id() = Id(id);
    return message;
  }

  // A response is cut to the program's buffer.
  template <typename T>
  absl::Status Respond(uint64_t address, const T& response) const {
    return exchange.Write(address, BytesOf(response).first(std::min(sizeof response, room)));
  }

  Exchange& exchange;
  Bytes body;
  size_t room;
};

absl::Status CreateCmId(const CmCommand& command, const rdma_ucm_create_id& given) {
  v1::CreateCmIdRequest request;
  request.set_channel(command.channel());
  request.set_port_space(static_cast<v1::PortSpace>(given.ps));
  request.set_cookie(given.uid);
  // librdmacm gives 0 when it asks for RDMA_PS_IB without a type, which is to say any.
  const uint8_t type = given.qp_type == 0 ? uint8_t{IBV_QPT_RC} : given.qp_type;
  if (type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD || type == IBV_QPT_XRC_SEND ||
      type == IBV_QPT_XRC_RECV) {
    request.set_qp_type(v1::ToProto(static_cast<QpType>(type)));
  }
  VRNIC_ASSIGN_OR_RETURN(const auto id, command.exchange.Change(Cm::kCreateId, request));
  return command.Respond(given.response, rdma_ucm_create_id_resp{id.handle()});
}

absl::Status DestroyCmId(const CmCommand& command, const rdma_ucm_destroy_id& given) {
  VRNIC_ASSIGN_OR_RETURN(const auto taken,
                         command.exchange.Change(Cm::kDestroyId, command.Id(given.id)));
  return command.Respond(given.response, rdma_ucm_destroy_id_resp{taken.count()});
}

absl::Status MigrateCmId(const CmCommand& command, const rdma_ucm_migrate_id& given) {
  const abi::AgentCall& call = command.exchange.call();
  if (call.prepared == 0) {
    command.exchange.answer().prepare = 1;
    command.exchange.answer().named_fd = static_cast<int32_t>(given.fd);
    return absl::OkStatus();
  }
  if (call.named_file.kind != abi::FileKind::kCm) {
    return Error(EINVAL, "descriptor %u is no event channel of this process", given.fd);
  }
  auto request = command.About<v1::MigrateCmIdRequest>(given.id);
  request.mutable_id()->set_channel(call.named_file.handle);
  request.set_to_channel(command.channel());
  VRNIC_ASSIGN_OR_RETURN(const auto taken, command.exchange.Change(Cm::kMigrateId, request));
  return command.Respond(given.response, rdma_ucm_migrate_resp{taken.count()});
}

struct CmOption {
  uint32_t name;
  uint32_t bytes;
  void (*set)(v1::SetCmOptionRequest& request, uint32_t value);
};

constexpr CmOption kCmOptions[] = {
    {RDMA_OPTION_ID_TOS, 1,
     [](v1::SetCmOptionRequest& to, uint32_t value) { to.set_traffic_class(value); }},
    {RDMA_OPTION_ID_REUSEADDR, sizeof(int),
     [](v1::SetCmOptionRequest& to, uint32_t value) { to.set_reuse_address(value != 0); }},
    {RDMA_OPTION_ID_AFONLY, sizeof(int),
     [](v1::SetCmOptionRequest& to, uint32_t value) { to.set_own_family_only(value != 0); }},
    {RDMA_OPTION_ID_ACK_TIMEOUT, 1,
     [](v1::SetCmOptionRequest& to, uint32_t value) { to.set_ack_timeout(value); }},
};

absl::Status SetCmOption(const CmCommand& command, const rdma_ucm_set_option& given) {
  if (given.level == RDMA_OPTION_IB && given.optname == RDMA_OPTION_IB_PATH) {
    return Error(EOPNOTSUPP, "vrnic takes no path records: use rdma_resolve_route");
  }
  const auto* option = std::ranges::find(kCmOptions, given.optname, &CmOption::name);
  if (given.level != RDMA_OPTION_ID || option == std::end(kCmOptions)) {
    return Error(ENOSYS, "there is no option %u at level %u", given.optname, given.level);
  }
  if (given.optlen != option->bytes) {
    return Error(EINVAL, "option %u has %u bytes, not %u", option->name, option->bytes,
                 given.optlen);
  }
  if (command.exchange.call().prepared == 0) {
    abi::AgentAnswer& answer = command.exchange.answer();
    answer.prepare = 1;
    answer.wanted_address = given.optval;
    answer.wanted_length = given.optlen;
    return absl::OkStatus();
  }
  VRNIC_ASSIGN_OR_RETURN(const Bytes value, command.exchange.Read(given.optval, given.optlen));
  auto request = command.About<v1::SetCmOptionRequest>(given.id);
  option->set(request, value.size() == 1 ? Decode<uint8_t>(value) : Decode<uint32_t>(value));
  return command.exchange.Change(Cm::kSetOption, request).status();
}

absl::Status TakeCmEvent(const CmCommand& command, const rdma_ucm_get_event& given) {
  v1::CmChannelRef channel;
  channel.set_channel(command.channel());
  const absl::StatusOr<v1::CmEvent> event = command.exchange.Change(Cm::kTakeEvent, channel);
  // Another thread came first. That is no mistake, so there is no sentence to show for it.
  if (ErrnoOf(event.status()) == EAGAIN) return ErrnoError(EAGAIN, "");
  return event.ok() ? command.Respond(given.response, EventResponse(*event)) : event.status();
}

// The newer commands say how long each address is.
absl::Status CheckAddressSize(Bytes address, size_t size) {
  if (size != 0 && size == SocketAddressBytes(address)) return absl::OkStatus();
  return Error(EINVAL, "an address of that family does not have %u bytes", size);
}

absl::Status BindTo(const CmCommand& command, uint32_t id, Bytes address) {
  auto request = command.About<v1::CmBindRequest>(id);
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_address(), ToSocketAddress(address));
  return command.exchange.Change(Cm::kBind, request).status();
}

absl::Status BindIp(const CmCommand& command, const rdma_ucm_bind_ip& given) {
  return BindTo(command, given.id, BytesOf(given.addr));
}

absl::Status BindAny(const CmCommand& command, const rdma_ucm_bind& given) {
  if (given.reserved != 0) return Error(EINVAL, "a reserved field is not zero");
  VRNIC_RETURN_IF_ERROR(CheckAddressSize(BytesOf(given.addr), given.addr_size));
  return BindTo(command, given.id, BytesOf(given.addr));
}

absl::Status ResolveBetween(const CmCommand& command, uint32_t id, Bytes source,
                            Bytes destination) {
  auto request = command.About<v1::CmResolveAddressRequest>(id);
  if (Decode<sa_family_t>(source) != AF_UNSPEC) {
    VRNIC_ASSIGN_OR_RETURN(*request.mutable_source(), ToSocketAddress(source));
  }
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_destination(), ToSocketAddress(destination));
  return command.exchange.Change(Cm::kResolveAddress, request).status();
}

absl::Status ResolveIp(const CmCommand& command, const rdma_ucm_resolve_ip& given) {
  return ResolveBetween(command, given.id, BytesOf(given.src_addr), BytesOf(given.dst_addr));
}

absl::Status ResolveAny(const CmCommand& command, const rdma_ucm_resolve_addr& given) {
  if (given.reserved != 0) return Error(EINVAL, "a reserved field is not zero");
  if (given.src_size != 0) {
    VRNIC_RETURN_IF_ERROR(CheckAddressSize(BytesOf(given.src_addr), given.src_size));
  }
  VRNIC_RETURN_IF_ERROR(CheckAddressSize(BytesOf(given.dst_addr), given.dst_size));
  return ResolveBetween(command, given.id, BytesOf(given.src_addr), BytesOf(given.dst_addr));
}

absl::Status ResolveCmRoute(const CmCommand& command, const rdma_ucm_resolve_route& given) {
  if (given.timeout_ms == 0) return Error(EINVAL, "resolving a route needs a timeout");
  return command.exchange.Change(Cm::kResolveRoute, command.Id(given.id)).status();
}

absl::Status QueryCmRoute(const CmCommand& command, const rdma_ucm_query& given) {
  VRNIC_ASSIGN_OR_RETURN(const auto id, command.exchange.Ask(Cm::kQueryId, command.Id(given.id)));
  return command.Respond(given.response, RouteResponse(id));
}

absl::Status QueryCmId(const CmCommand& command, const rdma_ucm_query& given) {
  VRNIC_ASSIGN_OR_RETURN(const auto id, command.exchange.Ask(Cm::kQueryId, command.Id(given.id)));
  if (given.option == RDMA_USER_CM_QUERY_PATH || given.option == RDMA_USER_CM_QUERY_GID) {
    return Error(EOPNOTSUPP, "that query is for AF_IB, which vrnic does not support");
  }
  if (given.option != RDMA_USER_CM_QUERY_ADDR) return Error(ENOSYS, "there is no such query");
  if (command.room < offsetof(rdma_ucm_query_addr_resp, ibdev_index)) {
    return Error(ENOSPC, "the response does not fit");
  }
  return command.Respond(given.response, AddressResponse(id));
}

// The preload library answers ENOTSOCK by lending sockets, so there is no sentence to show for it.
absl::Status QuietIfSocketsNeeded(const absl::Status& status) {
  return ErrnoOf(status) == ENOTSOCK ? ErrnoError(ENOTSOCK, "") : status;
}

absl::Status ListenOnCmId(const CmCommand& command, const rdma_ucm_listen& given) {
  auto request = command.About<v1::CmListenRequest>(given.id);
  request.set_backlog(given.backlog);
  return QuietIfSocketsNeeded(command.exchange.Change(Cm::kListen, request).status());
}

absl::Status ConnectCmId(const CmCommand& command, const rdma_ucm_connect& given) {
  if (given.conn_param.valid == 0) return Error(EINVAL, "connecting needs parameters");
  auto request = command.About<v1::CmConnectRequest>(given.id);
  *request.mutable_parameters() = ToCmParameters(given.conn_param, given.ece);
  return QuietIfSocketsNeeded(command.exchange.Change(Cm::kConnect, request).status());
}

absl::Status AcceptCmId(const CmCommand& command, const rdma_ucm_accept& given) {
  auto request = command.About<v1::CmAcceptRequest>(given.id);
  if (given.conn_param.valid != 0) {
    *request.mutable_parameters() = ToCmParameters(given.conn_param, given.ece);
    request.set_cookie(given.uid);
  }
  return command.exchange.Change(Cm::kAccept, request).status();
}

absl::Status RejectCmId(const CmCommand& command, const rdma_ucm_reject& given) {
  if (given.reason != 0 && given.reason != kRejectedByConsumer &&
      given.reason != kRejectedForVendorOption) {
    return Error(EINVAL, "a program cannot reject with reason %u", given.reason);
  }
  auto request = command.About<v1::CmRejectRequest>(given.id);
  request.set_private_data(given.private_data, given.private_data_len);
  request.set_vendor_option_unsupported(given.reason == kRejectedForVendorOption);
  return command.exchange.Change(Cm::kReject, request).status();
}

absl::Status NotifyCmId(const CmCommand& command, const rdma_ucm_notify& given) {
  if (given.event != IBV_EVENT_COMM_EST) {
    return Error(EINVAL, "the only event to pass on is IBV_EVENT_COMM_EST");
  }
  return command.exchange.Change(Cm::kNotifyEstablished, command.Id(given.id)).status();
}

absl::Status DisconnectCmId(const CmCommand& command, const rdma_ucm_disconnect& given) {
  return command.exchange.Change(Cm::kDisconnect, command.Id(given.id)).status();
}

absl::Status QueryCmQp(const CmCommand& command, const rdma_ucm_init_qp_attr& given) {
  if (given.qp_state > IBV_QPS_ERR) return Error(EINVAL, "%u is no QP state", given.qp_state);
  auto request = command.About<v1::CmQpAttributesRequest>(given.id);
  request.set_state(v1::ToProto(static_cast<QpState>(given.qp_state)));
  VRNIC_ASSIGN_OR_RETURN(const auto attributes,
                         command.exchange.Ask(Cm::kQueryQpAttributes, request));
  return command.Respond(given.response, QpAttributesResponse(attributes));
}

template <typename Given>
absl::Status JoinGroup(const CmCommand& command, const Given& given) {
  auto request = command.About<v1::CmJoinRequest>(given.id);
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_group(), ToSocketAddress(BytesOf(given.addr)));
  request.set_cookie(given.uid);
  VRNIC_ASSIGN_OR_RETURN(const auto joined, command.exchange.Change(Cm::kJoinMulticast, request));
  return command.Respond(given.response, rdma_ucm_create_id_resp{joined.handle()});
}

// A send-only member differs only in that librdmacm does not attach its QP.
absl::Status JoinAny(const CmCommand& command, const rdma_ucm_join_mcast& given) {
  VRNIC_RETURN_IF_ERROR(CheckAddressSize(BytesOf(given.addr), given.addr_size));
  if (given.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) return Error(EINVAL, "unknown join flags");
  return JoinGroup(command, given);
}

absl::Status LeaveGroup(const CmCommand& command, const rdma_ucm_destroy_id& given) {
  v1::CmLeaveRequest request;
  request.set_channel(command.channel());
  request.set_membership(given.id);
  VRNIC_ASSIGN_OR_RETURN(const auto taken, command.exchange.Change(Cm::kLeaveMulticast, request));
  return command.Respond(given.response, rdma_ucm_destroy_id_resp{taken.count()});
}

struct CmCommandEntry {
  uint32_t number;
  absl::Status (*run)(const CmCommand&);
  size_t least_request;
  size_t least_response;
};

template <typename Request>
Request RequestOf(absl::Status (*handler)(const CmCommand&, const Request&));

template <auto kHandler, typename Request = decltype(RequestOf(kHandler))>
constexpr CmCommandEntry CmEntry(uint32_t number, size_t least_response = 0,
                                 size_t least_request = sizeof(Request)) {
  return {number,
          [](const CmCommand& command) { return kHandler(command, Decode<Request>(command.body)); },
          least_request, least_response};
}

// clang-format off
constexpr CmCommandEntry kCmCommands[] = {
    CmEntry<CreateCmId>(RDMA_USER_CM_CMD_CREATE_ID, sizeof(rdma_ucm_create_id_resp)),
    CmEntry<DestroyCmId>(RDMA_USER_CM_CMD_DESTROY_ID, sizeof(rdma_ucm_destroy_id_resp)),
    CmEntry<BindIp>(RDMA_USER_CM_CMD_BIND_IP),
    CmEntry<ResolveIp>(RDMA_USER_CM_CMD_RESOLVE_IP),
    CmEntry<ResolveCmRoute>(RDMA_USER_CM_CMD_RESOLVE_ROUTE),
    CmEntry<QueryCmRoute>(RDMA_USER_CM_CMD_QUERY_ROUTE, offsetof(rdma_ucm_query_route_resp, ibdev_index)),
    CmEntry<ConnectCmId>(RDMA_USER_CM_CMD_CONNECT, 0, offsetof(rdma_ucm_connect, ece)),
    CmEntry<ListenOnCmId>(RDMA_USER_CM_CMD_LISTEN),
    CmEntry<AcceptCmId>(RDMA_USER_CM_CMD_ACCEPT, 0, offsetof(rdma_ucm_accept, ece)),
    CmEntry<RejectCmId>(RDMA_USER_CM_CMD_REJECT),
    CmEntry<DisconnectCmId>(RDMA_USER_CM_CMD_DISCONNECT),
    CmEntry<QueryCmQp>(RDMA_USER_CM_CMD_INIT_QP_ATTR, sizeof(ib_uverbs_qp_attr)),
    CmEntry<TakeCmEvent>(RDMA_USER_CM_CMD_GET_EVENT, offsetof(rdma_ucm_event_resp, reserved)),
    CmEntry<SetCmOption>(RDMA_USER_CM_CMD_SET_OPTION),
    CmEntry<NotifyCmId>(RDMA_USER_CM_CMD_NOTIFY),
    CmEntry<JoinGroup<rdma_ucm_join_ip_mcast>>(RDMA_USER_CM_CMD_JOIN_IP_MCAST, sizeof(rdma_ucm_create_id_resp)),
    CmEntry<LeaveGroup>(RDMA_USER_CM_CMD_LEAVE_MCAST, sizeof(rdma_ucm_destroy_id_resp)),
    CmEntry<MigrateCmId>(RDMA_USER_CM_CMD_MIGRATE_ID),
    CmEntry<QueryCmId>(RDMA_USER_CM_CMD_QUERY),
    CmEntry<BindAny>(RDMA_USER_CM_CMD_BIND),
    CmEntry<ResolveAny>(RDMA_USER_CM_CMD_RESOLVE_ADDR),
    CmEntry<JoinAny>(RDMA_USER_CM_CMD_JOIN_MCAST, sizeof(rdma_ucm_create_id_resp)),
};
// clang-format on

}  // namespace

absl::Status OpenCmFile(Exchange& exchange, const std::string& name) {
  if (name != kCmFileName) return Error(ENOENT, "vrnic has no /dev/infiniband/%s", name);
  VRNIC_ASSIGN_OR_RETURN(const auto opened,
                         exchange.Change(Cm::kOpenChannel, v1::OpenCmChannelRequest()));
  exchange.answer().file = {
      .kind = abi::FileKind::kCm, .device_number = kCmDeviceNumber, .handle = opened.channel()};
  exchange.answer().descriptors.Add({.ticket = opened.ticket()});
  return absl::OkStatus();
}

absl::Status WriteCmFile(Exchange& exchange) {
  VRNIC_ASSIGN_OR_RETURN(const Bytes bytes,
                         exchange.Read(exchange.call().address, exchange.call().length));
  const auto header = Decode<rdma_ucm_cmd_hdr>(bytes);
  if (bytes.size() < sizeof header + header.in) {
    return Error(EINVAL, "the command is shorter than its header, or than that says");
  }
  const auto* entry = std::ranges::find(kCmCommands, header.cmd, &CmCommandEntry::number);
  if (entry == std::end(kCmCommands)) {
    // Linux has a number for GET_OPTION, but has never served it.
    return Error(header.cmd == RDMA_USER_CM_CMD_GET_OPTION ? ENOSYS : EINVAL,
                 "rdma_cm has no command %u", header.cmd);
  }
  if (header.out < entry->least_response) return Error(ENOSPC, "the response does not fit");
  if (header.in < entry->least_request) return Error(EINVAL, "command %u is too short", header.cmd);
  return entry->run({exchange, bytes.subspan(sizeof header, header.in), header.out});
}

absl::Status CloseCmFile(Exchange& exchange) {
  v1::CmChannelRef channel;
  channel.set_channel(exchange.call().file.handle);
  return exchange.Change(Cm::kCloseChannel, channel).status();
}

}  // namespace vrnic::agent
