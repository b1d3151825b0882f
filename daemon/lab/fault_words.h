// The words of a fault's SPEC, as tables.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "daemon/verbs/tallies.h"
#include "proto/abi/verbs.h"

namespace vrnic::daemon {

enum class FaultKind : uint8_t {
  kDrop,
  kDuplicate,
  kReorder,
  kCorrupt,
  kDelay,
  kThrottle,
  kEcn,
  kPartition,
  kVerb,
  kCompletion,
  kEvent,
  kFatal,
  kReset,
  kPortDown,
  kPortFlap,
  kGidChange,
  kRemove,
};

// What a fault acts on.
enum class FaultFamily : uint8_t {
  kPacket,
  kVerb,
  kCompletion,
  kContext,  // The objects of some clients.
  kDevice,   // The card itself, and so all who use it.
};

enum class FaultProtocols : uint8_t { kBoth, kRoceOnly, kIwarpOnly };

struct FaultKindRule {
  std::string_view word;
  FaultKind kind;
  FaultFamily family;
  std::string_view keys = {};  // Its own, apart by spaces.
  std::string_view needs = {};
  FaultProtocols protocols = FaultProtocols::kBoth;
};

// clang-format off
inline constexpr FaultKindRule kFaultKinds[] = {
    {"drop", FaultKind::kDrop, FaultFamily::kPacket},
    {"duplicate", FaultKind::kDuplicate, FaultFamily::kPacket, "", "", FaultProtocols::kRoceOnly},
    {"reorder", FaultKind::kReorder, FaultFamily::kPacket, "time", "", FaultProtocols::kRoceOnly},
    {"corrupt", FaultKind::kCorrupt, FaultFamily::kPacket},
    {"delay", FaultKind::kDelay, FaultFamily::kPacket, "time jitter", "time"},
    {"throttle", FaultKind::kThrottle, FaultFamily::kPacket},
    {"ecn", FaultKind::kEcn, FaultFamily::kPacket, "", "", FaultProtocols::kRoceOnly},
    {"partition", FaultKind::kPartition, FaultFamily::kPacket},
    {"reset", FaultKind::kReset, FaultFamily::kContext, "", "", FaultProtocols::kIwarpOnly},
    {"verb", FaultKind::kVerb, FaultFamily::kVerb, "name errno", "name"},
    {"completion", FaultKind::kCompletion, FaultFamily::kCompletion, "status", "status"},
    {"event", FaultKind::kEvent, FaultFamily::kContext, "type", "type"},
    {"port_down", FaultKind::kPortDown, FaultFamily::kDevice},
    {"port_flap", FaultKind::kPortFlap, FaultFamily::kDevice, "down up"},
    {"gid_change", FaultKind::kGidChange, FaultFamily::kDevice, "address to"},
    {"fatal", FaultKind::kFatal, FaultFamily::kContext},
    {"remove", FaultKind::kRemove, FaultFamily::kDevice},
};
// clang-format on

template <typename Meaning>
struct FaultWord {
  std::string_view word;
  Meaning meaning;
};

// A class of packets, of work requests, or of both.
enum class FaultOpcode : uint8_t {
  kSend,
  kWrite,
  kRead,
  kAtomic,
  kReadResponse,
  kAck,
  kCnp,
  kCm,
  kReceive,
  kBind,
  kInvalidate,
  kRegister,
};

inline constexpr FaultWord<FaultOpcode> kPacketOpcodeWords[] = {
    {"send", FaultOpcode::kSend},
    {"write", FaultOpcode::kWrite},
    {"read", FaultOpcode::kRead},
    {"atomic", FaultOpcode::kAtomic},
    {"read_response", FaultOpcode::kReadResponse},
    {"ack", FaultOpcode::kAck},
    {"cnp", FaultOpcode::kCnp},
    {"cm", FaultOpcode::kCm},
};

inline constexpr FaultWord<FaultOpcode> kWorkOpcodeWords[] = {
    {"send", FaultOpcode::kSend},
    {"write", FaultOpcode::kWrite},
    {"read", FaultOpcode::kRead},
    {"atomic", FaultOpcode::kAtomic},
    {"recv", FaultOpcode::kReceive},
    {"bind_mw", FaultOpcode::kBind},
    {"local_inv", FaultOpcode::kInvalidate},
    {"reg_mr", FaultOpcode::kRegister},
};

// The statuses that a completion can be made to fail with.
inline constexpr auto kErrorStatusWords = std::span(kStatusWords).subspan<1>();
static_assert(kStatusWords[0].meaning == Status::kSuccess);

inline constexpr FaultWord<EventType> kEventWords[] = {
    {"CQ_ERR", EventType::kCqError},
    {"QP_FATAL", EventType::kQpFatal},
    {"QP_REQ_ERR", EventType::kQpRequestError},
    {"QP_ACCESS_ERR", EventType::kQpAccessError},
    {"COMM_EST", EventType::kCommunicationEstablished},
    {"SQ_DRAINED", EventType::kSendQueueDrained},
    {"PATH_MIG", EventType::kPathMigrated},
    {"PATH_MIG_ERR", EventType::kPathMigrationError},
    {"DEVICE_FATAL", EventType::kDeviceFatal},
    {"PORT_ACTIVE", EventType::kPortActive},
    {"PORT_ERR", EventType::kPortError},
    {"SRQ_ERR", EventType::kSrqError},
    {"SRQ_LIMIT_REACHED", EventType::kSrqLimitReached},
    {"QP_LAST_WQE_REACHED", EventType::kLastWqeReached},
    {"GID_CHANGE", EventType::kGidChange},
    {"DOORBELL_OVERFLOW", EventType::kDoorbellOverflow},
    {"EVENT_QUEUE_OVERFLOW", EventType::kEventQueueOverflow},
};

// Each verb, and the method of the API that carries it. A verb that only closes a descriptor cannot
// fail, and is left out.
inline constexpr FaultWord<std::string_view> kVerbWords[] = {
    {"open_device", "Verbs.OpenContext"},
    {"query_device", "Verbs.QueryDevice"},
    {"query_port", "Verbs.QueryPort"},
    {"query_gid", "Verbs.QueryGid"},
    {"query_pkey", "Verbs.QueryPkey"},
    {"alloc_pd", "Verbs.AllocatePd"},
    {"dealloc_pd", "Verbs.DeallocatePd"},
    {"reg_mr", "Verbs.RegisterMr"},
    {"alloc_mr", "Verbs.AllocateMr"},
    {"get_dma_mr", "Verbs.RegisterDmaMr"},
    {"rereg_mr", "Verbs.ReregisterMr"},
    {"dereg_mr", "Verbs.DeregisterMr"},
    {"advise_mr", "Verbs.AdviseMr"},
    {"create_mkey", "Verbs.CreateIndirectKey"},
    {"alloc_mw", "Verbs.AllocateMw"},
    {"dealloc_mw", "Verbs.DeallocateMw"},
    {"create_comp_channel", "Verbs.CreateCompletionChannel"},
    {"create_cq", "Verbs.CreateCq"},
    {"resize_cq", "Verbs.ResizeCq"},
    {"modify_cq", "Verbs.ModerateCq"},
    {"destroy_cq", "Verbs.DestroyCq"},
    {"create_srq", "Verbs.CreateSrq"},
    {"modify_srq", "Verbs.ModifySrq"},
    {"query_srq", "Verbs.QuerySrq"},
    {"destroy_srq", "Verbs.DestroySrq"},
    {"create_ah", "Verbs.CreateAh"},
    {"create_ah", "Verbs.ResolveAddress"},  // For providers that keep address handles themselves.
    {"query_ah", "Verbs.QueryAh"},
    {"destroy_ah", "Verbs.DestroyAh"},
    {"create_qp", "Verbs.CreateQp"},
    {"create_qp", "Verbs.CreateXrcQp"},
    {"modify_qp", "Verbs.ModifyQp"},
    {"query_qp", "Verbs.QueryQp"},
    {"destroy_qp", "Verbs.DestroyQp"},
    {"open_xrcd", "Verbs.OpenXrcDomain"},
    {"close_xrcd", "Verbs.CloseXrcDomain"},
    {"open_qp", "Verbs.OpenXrcQp"},
    {"attach_mcast", "Verbs.AttachMulticast"},
    {"detach_mcast", "Verbs.DetachMulticast"},
    {"create_flow", "Verbs.CreateFlow"},
    {"destroy_flow", "Verbs.DestroyFlow"},
    {"create_rwq_ind_table", "Verbs.CreateIndirectionTable"},
    {"destroy_rwq_ind_table", "Verbs.DestroyIndirectionTable"},
    {"rdma_create_event_channel", "Cm.OpenChannel"},
    {"rdma_get_cm_event", "Cm.TakeEvent"},
    {"rdma_create_id", "Cm.CreateId"},
    {"rdma_destroy_id", "Cm.DestroyId"},
    {"rdma_migrate_id", "Cm.MigrateId"},
    {"rdma_set_option", "Cm.SetOption"},
    {"rdma_bind_addr", "Cm.Bind"},
    {"rdma_resolve_addr", "Cm.ResolveAddress"},
    {"rdma_resolve_route", "Cm.ResolveRoute"},
    {"rdma_listen", "Cm.Listen"},
    {"rdma_connect", "Cm.Connect"},
    {"rdma_accept", "Cm.Accept"},
    {"rdma_reject", "Cm.Reject"},
    {"rdma_notify", "Cm.NotifyEstablished"},
    {"rdma_disconnect", "Cm.Disconnect"},
    {"rdma_init_qp_attr", "Cm.QueryQpAttributes"},
    {"rdma_join_multicast", "Cm.JoinMulticast"},
    {"rdma_leave_multicast", "Cm.LeaveMulticast"},
};

// Whether a verb is called on a QP that exists.
constexpr bool VerbTakesQp(std::string_view verb) {
  return (verb.ends_with("_qp") && verb != "create_qp") || verb.ends_with("tach_mcast");
}

}  // namespace vrnic::daemon
