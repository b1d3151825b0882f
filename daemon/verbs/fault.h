// All that can go wrong on the datapath, and what follows from each.
#pragma once

#include <cstdint>
#include <string_view>

#include "proto/abi/verbs.h"

namespace vrnic::daemon {

// Fails a work request or a QP.
enum class Fault : uint8_t {
  kNone,
  // In a queue or its descriptors.
  kCorruptRing,
  kMalformedDescriptor,
  kUnsupportedOpcode,
  kTooManySges,
  kMessageTooLong,
  kAtomicLength,
  kBadAddress,
  kCqOverrun,
  kCqRecord,
  kPathMtu,
  kBadServiceLevel,
  kWrongPort,
  kFrameLength,
  kSegmentationHeaders,
  kWqeSignature,
  kCalcOperands,
  kWaitTarget,
  kEnableTarget,
  // In the memory that a send or a receive names.
  kLocalKeyUnknown,
  kLocalKeyInvalid,
  kLocalKeyForeign,
  kLocalOutOfBounds,
  kLocalNotPermitted,
  kLocalMemoryGone,
  kLocalKeyEntry,
  kLocalKeyNesting,
  // In binding, registering or invalidating.
  kBindUnknownKey,
  kBindForeign,
  kBindNotPermitted,
  kBindOutOfBounds,
  kBindState,
  kRegisterUnknownKey,
  kRegisterForeign,
  kRegisterState,
  kRegisterPageList,
  kRegisterNotPermitted,
  kSwitchedOff,
  kLocalInvalidate,
  kConfigureUnknownKey,
  kConfigureState,
  kConfigureEntries,
  kConfigureLength,
  kConfigureSignatures,
  // In a request from the peer.
  kRemoteKeyUnknown,
  kRemoteKeyInvalid,
  kRemoteKeyForeign,
  kRemoteBadAddress,
  kRemoteOutOfBounds,
  kRemoteNotPermitted,
  kRemoteMemoryGone,
  kRemoteKeyEntry,
  kRemoteKeyNesting,
  kRemoteInvalidate,
  kRemoteShielded,
  kOperationDisabled,
  kMisalignedAtomic,
  kNoMaskedAtomics,
  kTooManyReads,
  kOpcodeSequence,
  kPacketLength,
  kReceiveTooShort,
  kUnknownSrq,
  kForeignSrq,
  kAbandoned,
  // In the peer's answer, or the lack of one.
  kPeerInvalidRequest,
  kPeerAccessError,
  kPeerOperationError,
  kBadResponse,
  kRetryExceeded,
  kRnrRetryExceeded,
  // In an iWARP stream.
  kBadCrc,
  kBadMarker,
  kSegmentLength,
  kDdpVersion,
  kRdmapVersion,
  kUnexpectedOpcode,
  kWrongQueue,
  kWrongMessageNumber,
  kWrongMessageOffset,
  kNoReceivePosted,
  kNoReadDepth,
  kReadSinkNotWritable,
  kReadDepthMismatch,
  kNoMatchingRtr,
  kPeerTerminated,
  kConnectionLost,

  // On demand. They differ in their NAKs and events; a work request's status is chosen apart.
  kInjected,
  kInjectedRequestError,
  kInjectedAccessError,
  kCount,
};

// What an acknowledgement says.
enum class Syndrome : uint8_t {
  kAck,
  kReceiverNotReady,
  kSequenceError,
  kInvalidRequest,
  kAccessError,
  kOperationError,
};

struct FaultRule {
  Fault fault;
  std::string_view name;
  Status status;    // Of the work request that it hits.
  Syndrome nak;     // Told to the peer, when it hits an RC responder.
  EventType event;  // Raised when it hits no work request.
  std::string_view explanation;
};

const FaultRule& RuleFor(Fault fault);

// Loses a packet, silently as far as its sender can tell.
enum class Drop : uint8_t {
  kNoRoute,
  kPortDown,
  kUnknownQp,
  kQpNotReady,
  kWrongService,
  kWrongSource,
  kWrongQkey,
  kWrongDcKey,
  kWrongAlternate,
  kNoReceive,
  kOutOfSequence,
  kRefusedUnreliable,
  kStaleResponse,
  kCongestion,
  kWrongPkey,
  kNoFlowRule,
  kOwnContext,
  kTapRefused,
  kInjected,
  // On the wire.
  kShortPacket,
  kBadIcrc,
  kMalformedPacket,
  kUnknownOpcode,
  kMisaddressed,
  kDcOnWire,
  kSocketOverflow,
  kOverInterfaceMtu,
  kSendRefused,
  kBadMpaFrame,
  kHalfOpen,
  kCount,
};

struct DropRule {
  Drop drop;
  std::string_view name;
  std::string_view explanation;
};

const DropRule& RuleFor(Drop drop);

}  // namespace vrnic::daemon
