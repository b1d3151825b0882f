#include "daemon/verbs/fault.h"

#include <cstddef>

namespace vrnic::daemon {
namespace {

// The three ways in which a responder fails, after the InfiniBand specification's error classes.
struct Blame {
  Syndrome nak;
  EventType event;
};
constexpr Blame kOurs{Syndrome::kOperationError, EventType::kQpFatal};
constexpr Blame kRequest{Syndrome::kInvalidRequest, EventType::kQpRequestError};
constexpr Blame kViolation{Syndrome::kInvalidRequest, EventType::kQpAccessError};
constexpr Blame kRemoteKey{Syndrome::kAccessError, EventType::kQpAccessError};

constexpr FaultRule Row(Fault fault, std::string_view name, Status status, Blame blame,
                        std::string_view explanation) {
  return {fault, name, status, blame.nak, blame.event, explanation};
}

// clang-format off
constexpr FaultRule kFaultRules[] = {
    Row(Fault::kNone, "none", Status::kSuccess, kOurs, ""),
    Row(Fault::kCorruptRing, "corrupt_ring", Status::kLocalQpOperationError, kOurs,
        "a doorbell record or a link points outside its ring"),
    Row(Fault::kMalformedDescriptor, "malformed_descriptor", Status::kLocalQpOperationError, kOurs,
        "the descriptor's index, size or segments are wrong"),
    Row(Fault::kUnsupportedOpcode, "unsupported_opcode", Status::kLocalQpOperationError, kOurs,
        "this type of QP cannot do that operation on this card"),
    Row(Fault::kTooManySges, "too_many_sges", Status::kLocalQpOperationError, kOurs,
        "the request has more scatter/gather entries than the card takes"),
    Row(Fault::kMessageTooLong, "message_too_long", Status::kLocalLengthError, kOurs,
        "the message is longer than the port's maximum, or on UD than its MTU"),
    Row(Fault::kAtomicLength, "atomic_length", Status::kLocalLengthError, kOurs,
        "an atomic needs exactly 8 bytes for its result, or on mlx5 4 for a masked one of that size"),
    Row(Fault::kBadAddress, "bad_address", Status::kLocalQpOperationError, kOurs,
        "the address has no GID, or names an empty source GID entry"),
    Row(Fault::kCqOverrun, "cq_overrun", Status::kLocalQpOperationError, kOurs,
        "the QP's completion queue was full"),
    Row(Fault::kCqRecord, "cq_record", Status::kLocalQpOperationError, kOurs,
        "the record of the QP's completion queue points outside its ring"),
    Row(Fault::kPathMtu, "path_mtu", Status::kLocalQpOperationError, kOurs,
        "the QP's path MTU is larger than its port's MTU has become"),
    Row(Fault::kBadServiceLevel, "bad_service_level", Status::kLocalQpOperationError, kOurs,
        "the address has a service level above 15"),
    Row(Fault::kWrongPort, "wrong_port", Status::kLocalQpOperationError, kOurs,
        "the address is for another port than the QP's"),
    Row(Fault::kWqeSignature, "wqe_signature", Status::kLocalQpOperationError, kOurs,
        "the descriptor does not match its signature: it was changed after it was posted, or never signed"),
    Row(Fault::kCalcOperands, "calc_operands", Status::kLocalLengthError, kOurs,
        "a calc needs a known operation, and 1 to 512 bytes of whole operands"),
    Row(Fault::kWaitTarget, "wait_target", Status::kLocalQpOperationError, kOurs,
        "the CQ to wait for is not of this context, or has been destroyed or has overrun"),
    Row(Fault::kEnableTarget, "enable_target", Status::kLocalQpOperationError, kOurs,
        "the queue to enable is not a managed queue of this context"),

    Row(Fault::kLocalKeyUnknown, "local_key_unknown", Status::kLocalProtectionError, kOurs,
        "the local key names no memory region"),
    Row(Fault::kLocalKeyInvalid, "local_key_invalid", Status::kLocalProtectionError, kOurs,
        "the local key has been invalidated, or is not yet registered"),
    Row(Fault::kLocalKeyForeign, "local_key_foreign", Status::kLocalProtectionError, kOurs,
        "the local key's region is in another protection domain"),
    Row(Fault::kLocalOutOfBounds, "local_out_of_bounds", Status::kLocalProtectionError, kOurs,
        "the buffer does not lie within its memory region"),
    Row(Fault::kLocalNotPermitted, "local_not_permitted", Status::kLocalProtectionError, kOurs,
        "the buffer's region was registered without local write access"),
    Row(Fault::kLocalMemoryGone, "local_memory_gone", Status::kLocalProtectionError, kOurs,
        "the buffer was unmapped while it was still registered"),
    Row(Fault::kLocalKeyEntry, "local_key_entry", Status::kLocalProtectionError, kOurs,
        "an entry of the indirect local key has a wrong key or range, or cannot be written"),
    Row(Fault::kLocalKeyNesting, "local_key_nesting", Status::kLocalProtectionError, kOurs,
        "the local key's indirect keys form a loop, go too deep, or have signatures below the top"),

    Row(Fault::kBindUnknownKey, "bind_unknown_key", Status::kBindError, kOurs,
        "the bind names a window or a region that does not exist"),
    Row(Fault::kBindForeign, "bind_foreign", Status::kBindError, kOurs,
        "the window, the region and the QP are not in one protection domain"),
    Row(Fault::kBindNotPermitted, "bind_not_permitted", Status::kBindError, kOurs,
        "the region's access flags or the window's type do not allow this bind"),
    Row(Fault::kBindOutOfBounds, "bind_out_of_bounds", Status::kBindError, kOurs,
        "the window does not lie within its memory region"),
    Row(Fault::kBindState, "bind_state", Status::kBindError, kOurs,
        "a type 2 window must be invalidated before it is bound again"),
    Row(Fault::kRegisterUnknownKey, "register_unknown_key", Status::kBindError, kOurs,
        "the key to register names no fast-registration region"),
    Row(Fault::kRegisterForeign, "register_foreign", Status::kBindError, kOurs,
        "the region to register is in another protection domain"),
    Row(Fault::kRegisterState, "register_state", Status::kBindError, kOurs,
        "a region must be invalidated before it is registered again"),
    Row(Fault::kRegisterPageList, "register_page_list", Status::kBindError, kOurs,
        "the page list is empty, too long for the region, or has an entry that is no page"),
    Row(Fault::kRegisterNotPermitted, "register_not_permitted", Status::kBindError, kOurs,
        "no region on this card can have the registration's access flags or iova"),
    Row(Fault::kSwitchedOff, "switched_off", Status::kBindError, kOurs,
        "the QP was made with binds or fast registration switched off"),
    Row(Fault::kLocalInvalidate, "local_invalidate", Status::kBindError, kOurs,
        "this QP cannot invalidate that key, or a window is still bound to its region"),
    Row(Fault::kConfigureUnknownKey, "configure_unknown_key", Status::kBindError, kOurs,
        "the key to configure is no indirect key of the QP's protection domain"),
    Row(Fault::kConfigureState, "configure_state", Status::kBindError, kOurs,
        "the request wants the key to be invalid, and it is valid"),
    Row(Fault::kConfigureEntries, "configure_entries", Status::kBindError, kOurs,
        "the layout has more entries than the key was made for; a pattern takes one more"),
    Row(Fault::kConfigureLength, "configure_length", Status::kBindError, kOurs,
        "the layout's lengths or addresses overflow, or do not add up to the key's length"),
    Row(Fault::kConfigureSignatures, "configure_signatures", Status::kBindError, kOurs,
        "the key was not made for signatures, or the card has none of that type or block size"),

    Row(Fault::kRemoteKeyUnknown, "remote_key_unknown", Status::kLocalAccessError, kRemoteKey,
        "the peer's remote key names no region or window"),
    Row(Fault::kRemoteKeyInvalid, "remote_key_invalid", Status::kLocalAccessError, kRemoteKey,
        "the peer's remote key has been invalidated, or is not yet bound or registered"),
    Row(Fault::kRemoteKeyForeign, "remote_key_foreign", Status::kLocalAccessError, kRemoteKey,
        "the peer's remote key belongs to another protection domain or QP"),
    Row(Fault::kRemoteBadAddress, "remote_bad_address", Status::kLocalAccessError, kRemoteKey,
        "the peer's address lies outside the region or window"),
    Row(Fault::kRemoteOutOfBounds, "remote_out_of_bounds", Status::kLocalAccessError, kRemoteKey,
        "the peer asked for bytes outside the region or window"),
    Row(Fault::kRemoteNotPermitted, "remote_not_permitted", Status::kLocalAccessError, kRemoteKey,
        "the region or window does not grant the access that the peer asked for"),
    Row(Fault::kRemoteMemoryGone, "remote_memory_gone", Status::kLocalAccessError, kRemoteKey,
        "the memory that the peer asked for was unmapped while it was still registered"),
    Row(Fault::kRemoteKeyEntry, "remote_key_entry", Status::kLocalAccessError, kRemoteKey,
        "an entry of the indirect remote key has a wrong key or range, or cannot be written"),
    Row(Fault::kRemoteKeyNesting, "remote_key_nesting", Status::kLocalAccessError, kRemoteKey,
        "the remote key's indirect keys form a loop, go too deep, or have signatures below the top"),
    Row(Fault::kRemoteInvalidate, "remote_invalidate", Status::kLocalAccessError, kRemoteKey,
        "this QP cannot invalidate the peer's key, or a window is still bound to its region"),
    Row(Fault::kRemoteShielded, "remote_shielded", Status::kLocalAccessError, kRemoteKey,
        "the key that the peer asked to invalidate is shielded from that"),
    Row(Fault::kOperationDisabled, "operation_disabled", Status::kRemoteInvalidRequest, kRequest,
        "the QP's access flags or responder resources do not allow the peer's operation"),
    Row(Fault::kMisalignedAtomic, "misaligned_atomic", Status::kRemoteInvalidRequest, kViolation,
        "the peer's atomic is not aligned to its size"),
    Row(Fault::kNoMaskedAtomics, "no_masked_atomics", Status::kRemoteInvalidRequest, kRequest,
        "this card has no masked atomics, or none of that size"),
    Row(Fault::kTooManyReads, "too_many_reads", Status::kRemoteInvalidRequest, kViolation,
        "the peer has more READs and atomics outstanding than max_dest_rd_atomic"),
    Row(Fault::kOpcodeSequence, "opcode_sequence", Status::kRemoteInvalidRequest, kRequest,
        "the peer's packet does not continue the message in progress"),
    Row(Fault::kPacketLength, "packet_length", Status::kRemoteInvalidRequest, kViolation,
        "the peer's packets do not match this QP's path MTU, or their message's length"),
    Row(Fault::kReceiveTooShort, "receive_too_short", Status::kLocalLengthError, kViolation,
        "the message is longer than the receive buffer (on UD, with 40 bytes of header)"),
    Row(Fault::kUnknownSrq, "unknown_srq", Status::kRemoteInvalidRequest, kViolation,
        "the peer's SRQ number names no XRC SRQ"),
    Row(Fault::kForeignSrq, "foreign_srq", Status::kRemoteInvalidRequest, kViolation,
        "the peer's SRQ number names an SRQ of another XRC domain"),
    Row(Fault::kAbandoned, "abandoned", Status::kRemoteAborted, kRequest,
        "a DC initiator failed, was reset or went away in the middle of a message"),

    Row(Fault::kPeerInvalidRequest, "peer_invalid_request", Status::kRemoteInvalidRequest, kOurs,
        "the peer refused the request as invalid; its QP has the cause"),
    Row(Fault::kPeerAccessError, "peer_access_error", Status::kRemoteAccessError, kOurs,
        "the peer refused access to its memory; its QP has the cause"),
    Row(Fault::kPeerOperationError, "peer_operation_error", Status::kRemoteOperationError, kOurs,
        "the peer could not carry out the request; its QP has the cause"),
    Row(Fault::kBadResponse, "bad_response", Status::kBadResponse, kOurs,
        "the response does not fit the request; the path MTUs may differ"),
    Row(Fault::kRetryExceeded, "retry_exceeded", Status::kRetryExceeded, kOurs,
        "the peer did not answer: it is gone, not yet in RTR, or expects another PSN"),
    Row(Fault::kRnrRetryExceeded, "rnr_retry_exceeded", Status::kRnrRetryExceeded, kOurs,
        "the peer had no receive posted, and the RNR retries ran out"),

    Row(Fault::kBadCrc, "bad_crc", Status::kLocalQpOperationError, kOurs,
        "an FPDU of the peer's has a wrong CRC"),
    Row(Fault::kBadMarker, "bad_marker", Status::kLocalQpOperationError, kOurs,
        "an MPA marker of the peer's does not point to the start of its FPDU"),
    Row(Fault::kSegmentLength, "segment_length", Status::kRemoteInvalidRequest, kRequest,
        "a DDP segment of the peer's has the wrong length for its headers"),
    Row(Fault::kDdpVersion, "ddp_version", Status::kRemoteInvalidRequest, kRequest,
        "the peer's segment is not of DDP version 1"),
    Row(Fault::kRdmapVersion, "rdmap_version", Status::kRemoteInvalidRequest, kRequest,
        "the peer's message is not of RDMAP version 1"),
    Row(Fault::kUnexpectedOpcode, "unexpected_opcode", Status::kRemoteInvalidRequest, kRequest,
        "the peer sent an RDMAP opcode that this card lacks, or a response to nothing"),
    Row(Fault::kWrongQueue, "wrong_queue", Status::kRemoteInvalidRequest, kRequest,
        "the peer's message names a DDP queue other than its opcode's"),
    Row(Fault::kWrongMessageNumber, "wrong_message_number", Status::kRemoteInvalidRequest, kRequest,
        "the peer's message has an MSN other than the next"),
    Row(Fault::kWrongMessageOffset, "wrong_message_offset", Status::kRemoteInvalidRequest, kRequest,
        "the peer's segment does not start where its message had got to"),
    Row(Fault::kNoReceivePosted, "no_receive_posted", Status::kLocalQpOperationError, kOurs,
        "a message came while no receive was posted, and iWARP has no RNR retry"),
    Row(Fault::kNoReadDepth, "no_read_depth", Status::kLocalQpOperationError, kOurs,
        "the connection was made with an initiator depth (ORD) of 0"),
    Row(Fault::kReadSinkNotWritable, "read_sink_not_writable", Status::kLocalProtectionError, kOurs,
        "on this card the buffer of a READ needs remote write access"),
    Row(Fault::kReadDepthMismatch, "read_depth_mismatch", Status::kLocalQpOperationError, kOurs,
        "the peer's MPA reply has an ORD above this card's IRD"),
    Row(Fault::kNoMatchingRtr, "no_matching_rtr", Status::kLocalQpOperationError, kOurs,
        "the peer's MPA reply takes no kind of ready-to-receive message that was offered"),
    Row(Fault::kPeerTerminated, "peer_terminated", Status::kRemoteOperationError, kRequest,
        "the peer sent a Terminate, which has the cause"),
    Row(Fault::kConnectionLost, "connection_lost", Status::kRemoteAborted, kOurs,
        "the connection was reset, timed out or closed in the middle of a message"),

    Row(Fault::kInjected, "injected", Status::kLocalQpOperationError, kOurs,
        "an injected fault failed it"),
    Row(Fault::kInjectedRequestError, "injected_request_error", Status::kRemoteInvalidRequest,
        kRequest, "an injected fault made it refuse a request as invalid"),
    Row(Fault::kInjectedAccessError, "injected_access_error", Status::kLocalAccessError, kRemoteKey,
        "an injected fault made it refuse access to its memory"),
};

constexpr DropRule kDropRules[] = {
    {Drop::kNoRoute, "no_route", "no port on this fabric has the destination address or LID"},
    {Drop::kPortDown, "port_down", "the port is down"},
    {Drop::kUnknownQp, "unknown_qp", "no QP on this port has the destination number"},
    {Drop::kQpNotReady, "qp_not_ready", "a packet came while the QP was in Reset, Init or Error"},
    {Drop::kWrongService, "wrong_service", "a packet came from another QP type or RoCE version"},
    {Drop::kWrongSource, "wrong_source", "a packet came from an address other than the peer's"},
    {Drop::kWrongQkey, "wrong_qkey", "a datagram came with another Q_Key"},
    {Drop::kWrongDcKey, "wrong_dc_key", "a request came with another DC key than the target's"},
    {Drop::kWrongAlternate, "wrong_alternate", "the peer migrated, but not to this QP's alternate path"},
    {Drop::kNoReceive, "no_receive", "an unreliable message came while no receive was posted"},
    {Drop::kOutOfSequence, "out_of_sequence", "a packet came with a PSN other than the expected"},
    {Drop::kRefusedUnreliable, "refused_unreliable", "an unreliable message was not allowed"},
    {Drop::kStaleResponse, "stale_response", "a response came for nothing that is outstanding"},
    {Drop::kCongestion, "congestion", "packets came faster than they could be stored"},
    {Drop::kWrongPkey, "wrong_pkey", "a packet came from another partition, or a limited member"},

    {Drop::kInjected, "injected", "an injected fault lost a packet"},
    {Drop::kShortPacket, "short_packet", "a packet ended before its headers did"},
    {Drop::kBadIcrc, "bad_icrc", "a packet's CRC was wrong: it was damaged, or went through NAT"},
    {Drop::kMalformedPacket, "malformed_packet", "a packet's version, length or syndrome was wrong"},
    {Drop::kUnknownOpcode, "unknown_opcode", "a packet had an opcode that the card does not know"},
    {Drop::kMisaddressed, "misaddressed", "a packet came to an address that no RoCE port has"},
    {Drop::kDcOnWire, "dc_on_wire", "DC reaches only the devices of this daemon, and not the wire"},
    {Drop::kSocketOverflow, "socket_overflow",
     "the UDP socket was full; a larger net.core.rmem_max helps"},
    {Drop::kOverInterfaceMtu, "over_interface_mtu",
     "a packet of the path MTU does not fit the network's MTU"},
    {Drop::kSendRefused, "send_refused",
     "the kernel would not send a packet: there is no route, or a firewall forbids it"},
    {Drop::kBadMpaFrame, "bad_mpa_frame", "a TCP connection did not begin with a valid MPA frame"},
    {Drop::kHalfOpen, "half_open", "a TCP connection sent no MPA request in time"},
};
// clang-format on

template <typename Rule, size_t kCount, typename Enum>
constexpr bool ListsInOrder(const Rule (&rules)[kCount], Enum Rule::*key) {
  for (size_t i = 0; i < kCount; ++i) {
    if (static_cast<size_t>(rules[i].*key) != i) return false;
  }
  return kCount == static_cast<size_t>(Enum::kCount);
}
static_assert(ListsInOrder(kFaultRules, &FaultRule::fault));
static_assert(ListsInOrder(kDropRules, &DropRule::drop));

}  // namespace

const FaultRule& RuleFor(Fault fault) { return kFaultRules[static_cast<size_t>(fault)]; }
const DropRule& RuleFor(Drop drop) { return kDropRules[static_cast<size_t>(drop)]; }

}  // namespace vrnic::daemon
