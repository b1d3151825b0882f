#include "daemon/lab/sentences.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "daemon/lab/key_sentences.h"
#include "daemon/lab/names.h"
#include "daemon/transport/request_rules.h"
#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/qp_transitions.h"
#include "daemon/verbs/queue_pair.h"
#include "daemon/wire/burst.h"
#include "daemon/wire/ethernet_frame.h"
#include "daemon/wire/terminate.h"

namespace vrnic::daemon {
namespace {

using absl::StrFormat;

// A message, whichever protocol carries it and whichever end looks at it.
struct Utterance {
  Operation operation{};
  uint64_t bytes = 0;
  bool whole = true;          // Or there may be more bytes to come.
  std::optional<Sge> remote;  // What it reads or writes; or the key that it invalidates.
};

template <typename Enum>
uint32_t Raw(Enum number) {
  return static_cast<uint32_t>(number);
}

std::string Say(const Utterance& message) {
  constexpr const char* kNames[] = {"SEND",   "WRITE",         "READ",
                                    "atomic", "READ response", "atomic response",
                                    "ACK",    "CNP",           "DC disconnect"};
  std::string text = kNames[Raw(message.operation)];
  if (message.operation < Operation::kAtomic) {
    absl::StrAppendFormat(&text, " of %s%d bytes", message.whole ? "" : "at least ", message.bytes);
  }
  if (message.remote && message.operation != Operation::kSend) {
    absl::StrAppendFormat(&text, " at %#x", message.remote->address);
  }
  return text;
}

Utterance UtteranceOf(const Burst& burst, uint64_t stored) {
  const Operation operation = burst.operation;
  if (operation == Operation::kSend) {
    // The room for a datagram's header counts as stored.
    return {operation, (burst.service == QpType::kUd ? 0 : stored) + burst.bytes(), burst.last,
            Sge{.key = burst.invalidate}};
  }
  // On the wire, only the first packet of a WRITE says where it goes.
  if (!burst.is_request() || (!burst.first && burst.remote_length == 0)) {
    return {operation, stored + burst.bytes(), burst.last};
  }
  const uint32_t length =
      operation == Operation::kAtomic ? burst.atomic.bytes : burst.remote_length;
  return {operation, length, true, Sge{burst.remote_address, length, burst.remote_key}};
}

std::optional<Utterance> UtteranceOf(const Segment& segment, uint64_t stored) {
  const RdmapRule& rule = RuleFor(segment.opcode);
  if (rule.exact_bytes != 0 && segment.bytes() != rule.exact_bytes) return std::nullopt;
  if (segment.opcode == RdmapOpcode::kWrite) {
    return Utterance{Operation::kWrite, segment.bytes(), segment.last,
                     Sge{segment.offset, segment.bytes(), segment.stag}};
  }
  if (segment.opcode == RdmapOpcode::kReadRequest) {
    const auto read = ReadRequestHeader::Decode(segment.payload.bytes);
    return Utterance{Operation::kRead, read.length, true,
                     Sge{read.source_offset, read.length, read.source_stag}};
  }
  if (segment.opcode == RdmapOpcode::kAtomicRequest) {
    const auto atomic = AtomicRequestHeader::Decode(segment.payload.bytes);
    return Utterance{Operation::kAtomic, 8, true, Sge{atomic.offset, 8, atomic.stag}};
  }
  if (rule.queue != DdpQueue::kSend || rule.exact_bytes != 0) return std::nullopt;
  return Utterance{Operation::kSend, stored + segment.bytes(), segment.last,
                   Sge{.key = segment.stag}};
}

std::string Say(const WorkRequest& request) {
  const OpcodeRule* rule = FindRule(request.opcode);
  if (rule == nullptr) return StrFormat("a request with opcode %d", Raw(request.opcode));
  if (rule->operation) {
    return Say({*rule->operation, request.message_bytes(), true, Sge{request.remote_address}});
  }
  std::string name(NameOf(request.opcode));
  if (request.opcode == Opcode::kNop) return "a request";
  if (IsCrossChannel(request.opcode)) {
    return StrFormat("%s for %s %#x", name, request.opcode == Opcode::kWait ? "CQ" : "QP",
                     request.mark.number);
  }
  if (request.opcode == Opcode::kResetSignature) return name;
  if (request.opcode == Opcode::kLocalInvalidate || request.opcode == Opcode::kConfigureKey) {
    return StrFormat("%s of key %#x", name, Raw(request.invalidate));
  }
  const WindowBinding& binding = request.binding;
  return StrFormat("%s of key %#x to %d bytes at %#x", name, Raw(binding.window),
                   binding.range.length, binding.range.address);
}

std::string SayAddress(const Path& path) {
  if (path.type == GidType::kInfiniband) return StrFormat("LID %d", path.destination_lid);
  return path.destination.ToString();
}

// Whom a request of the QP's own is for.
std::string SayPeer(const QueuePair& qp, const WorkRequest& request) {
  if (qp.type() != QpType::kDci) {
    return StrFormat("QP %#x at %s", Raw(qp.attributes().destination_qp), SayAddress(qp.path()));
  }
  const std::optional<Path> path = qp.device().port(qp.attributes().port).PathTo(request.address);
  return StrFormat("DCT %#x at %s", Raw(request.remote_qp), SayAddress(path.value_or(Path())));
}

const char* FlagFor(Operation operation) {
  if (operation == Operation::kWrite) return "IBV_ACCESS_REMOTE_WRITE";
  return operation == Operation::kRead ? "IBV_ACCESS_REMOTE_READ" : "IBV_ACCESS_REMOTE_ATOMIC";
}

// Finds the first of a work request's buffers that has the fault.
std::string SayOfBuffers(const QueuePair& qp, Fault fault, const SgeList& sges, bool received,
                         bool writing) {
  uint64_t offset = 0;
  for (size_t index = 0; index < sges.entries().size(); ++index) {
    const Sge& sge = sges.entries()[index];
    const uint64_t start = std::exchange(offset, offset + sge.length);
    if (sges.is_inline(index)) continue;
    SliceList slices;
    const Fault found = qp.device().keys().TranslateLocal(
        sges, nullptr, start, sge.length, writing ? Access::kLocalWrite : Access::kNone,
        received ? qp.receive_domain() : qp.domain(), slices);
    if (found != fault && (fault != Fault::kLocalMemoryGone || sges.entries().size() != 1))
      continue;
    const std::string wrong = SayOfKey(qp, fault, sge, "IBV_ACCESS_LOCAL_WRITE", writing);
    if (wrong.empty()) break;
    return StrFormat("%s buffer of %d bytes at %#x %s", received ? "the receive" : "its",
                     sge.length, sge.address, wrong);
  }
  return "";
}

// For a request of the QP's own. Empty if the numbers add nothing.
std::string SayOfRequest(const QueuePair& qp, Fault fault, const Evidence& evidence) {
  const WorkRequest& request = *evidence.request;
  const QpAttributes& attributes = qp.attributes();
  const Device& device = qp.device();
  switch (fault) {
    case Fault::kUnsupportedOpcode:
      if (request.opcode == Opcode::kNop) return "";
      if (request.calc != Calc::kNone) {
        return device.features().calc ? "only a SEND or a WRITE can calculate"
                                      : device.name() + " has no calc operations";
      }
      return StrFormat("a %s QP of %s cannot do %s", std::string(NameOf(qp.type())), device.name(),
                       std::string(NameOf(request.opcode)));
    case Fault::kMessageTooLong:
      return qp.type() == QpType::kUd
                 ? StrFormat("a datagram must fit the port's MTU, %d", attributes.path_mtu)
                 : StrFormat("%s sends at most %d", device.name(),
                             device.limits().max_message_bytes);
    case Fault::kPathMtu:
      return StrFormat("the QP's path MTU is %d, and its port's has become %d", attributes.path_mtu,
                       device.ports()[attributes.port - 1].mtu());
    case Fault::kWrongPort:
      return StrFormat("the address is for port %d, and the QP is on port %d", request.address.port,
                       attributes.port);
    case Fault::kRnrRetryExceeded:
      return StrFormat("the receiver's %s had no receive posted, and rnr_retry is %d",
                       SayPeer(qp, request), attributes.rnr_retry);
    case Fault::kRetryExceeded:
      if (evidence.peer_expects) {
        return StrFormat("sent PSN %d, the peer expects %d", attributes.send_psn.raw(),
                         evidence.peer_expects->raw());
      }
      return "";
    default:
      break;
  }
  const OpcodeRule* rule = FindRule(request.opcode);
  return SayOfBuffers(qp, fault, request.sges, /*received=*/false,
                      /*writing=*/rule != nullptr && rule->fetches());
}

// For a message of the peer's, as the rest of a sentence that starts with it. Likewise.
std::string SayOfArrival(const QueuePair& qp, Fault fault, const Utterance& message,
                         const Evidence& evidence) {
  const QpAttributes& attributes = qp.attributes();
  const uint32_t number = Raw(qp.number());
  switch (fault) {
    case Fault::kOperationDisabled:
      if (message.operation != Operation::kWrite && attributes.responder_resources == 0) {
        return StrFormat(" came to QP %#x, whose max_dest_rd_atomic is 0", number);
      }
      return StrFormat(" came to QP %#x, whose qp_access_flags lack %s", number,
                       FlagFor(message.operation));
    case Fault::kMisalignedAtomic:
      return StrFormat(" is not aligned to %d bytes", message.bytes);
    case Fault::kTooManyReads:
      return StrFormat(" is one too many for QP %#x, whose max_dest_rd_atomic is %d", number,
                       attributes.responder_resources);
    case Fault::kUnknownSrq:
      if (evidence.burst == nullptr) return "";
      return StrFormat(
          " is for SRQ %d, and %s has no such XRC SRQ: the number is wrong, or the SRQ has gone",
          evidence.burst->srq, qp.device().name());
    case Fault::kForeignSrq:
      if (evidence.burst == nullptr) return "";
      return StrFormat(" is for SRQ %d, which is in another XRC domain than QP %#x",
                       evidence.burst->srq, number);
    case Fault::kNoReceivePosted:
      return StrFormat(" found no receive posted to QP %#x, and iWARP has no RNR retry", number);
    case Fault::kRemoteInvalidate:
    case Fault::kRemoteShielded:
      return StrFormat(" invalidates key %#x: %s", Raw(message.remote.value_or(Sge{}).key),
                       std::string(RuleFor(fault).explanation));
    case Fault::kPacketLength:
      if (evidence.burst == nullptr || !HasOtherMtu(qp, *evidence.burst)) return "";
      return StrFormat(" came in packets of %d bytes, and the path MTU of QP %#x is %d",
                       evidence.burst->packets > 1 ? evidence.burst->mtu : evidence.burst->bytes(),
                       number, attributes.path_mtu);
    default:
      break;
  }
  if (evidence.receive != nullptr && fault == Fault::kReceiveTooShort) {
    return StrFormat("%s does not fit the receive of %d bytes",
                     qp.type() == QpType::kUd ? ", after 40 bytes of header," : "",
                     evidence.receive->sges.total());
  }
  if (evidence.receive != nullptr && RuleFor(fault).status == Status::kLocalProtectionError) {
    const std::string wrong =
        SayOfBuffers(qp, fault, evidence.receive->sges, /*received=*/true, /*writing=*/true);
    return wrong.empty() ? "" : ": " + wrong;
  }
  if (!message.remote || message.operation == Operation::kSend) return "";
  const std::string wrong = SayOfKey(qp, fault, *message.remote, FlagFor(message.operation),
                                     message.operation != Operation::kRead);
  return wrong.empty() ? "" : " " + wrong;
}

std::string SayOfTerminate(const QueuePair& qp) {
  const IwarpStatus* iwarp = qp.transport().iwarp_status();
  if (iwarp == nullptr || iwarp->terminate.empty() || iwarp->terminate_sent) return "";
  return std::string(Explain(TerminateHeader::Decode(iwarp->terminate).cause));
}

std::string SayOfReceiver(const QueuePair& qp, Drop drop, const Evidence& evidence) {
  const Burst& burst = *evidence.burst;
  const QpAttributes& attributes = qp.attributes();
  const std::string receiver = StrFormat("the receiver's QP %#x", Raw(qp.number()));
  switch (drop) {
    case Drop::kQpNotReady:
      if (qp.state() >= QpState::kRtr) return receiver + " is in Error";
      return StrFormat("%s is still in %s", receiver, std::string(NameOf(qp.state())));
    case Drop::kWrongService:
      if (burst.service == PeerTypeOf(qp.type()))
        return receiver + " has a GID of the other RoCE version";
      return StrFormat("%s is %s, and the sender's is %s", receiver, std::string(NameOf(qp.type())),
                       std::string(NameOf(burst.service)));
    case Drop::kWrongSource:
      return StrFormat("%s is connected to %s, and the sender is at %s", receiver,
                       SayAddress(qp.path()), SayAddress(evidence.path->BackToItsSource()));
    case Drop::kWrongPkey:
      return StrFormat("sent P_Key %#x, and %s has %#x", evidence.path->pkey, receiver,
                       qp.path().pkey);
    case Drop::kWrongQkey:
      return StrFormat("sent Q_Key %#x, and %s has %#x", burst.qkey, receiver, attributes.qkey);
    case Drop::kWrongDcKey:
      return StrFormat("sent DC key %#x, and %s has another", burst.dc_key, receiver);
    case Drop::kNoReceive:
      return receiver + " has no receive posted";
    case Drop::kOutOfSequence:
      return StrFormat("sent PSN %d, and %s expects %d", burst.psn.raw(), receiver,
                       evidence.expected.value_or(Psn()).raw());
    case Drop::kRefusedUnreliable:
      return SayFault(qp, evidence.refusal, evidence, "");
    default:
      return std::string(RuleFor(drop).explanation);
  }
}

}  // namespace

std::string SayFault(const QueuePair& qp, Fault fault, const Evidence& evidence,
                     const std::string& remote_cause) {
  const std::string general(RuleFor(fault).explanation);
  std::optional<Utterance> arrival;
  if (evidence.burst != nullptr) arrival = UtteranceOf(*evidence.burst, evidence.stored);
  if (evidence.segment != nullptr) arrival = UtteranceOf(*evidence.segment, evidence.stored);
  if (arrival) {
    const std::string rest = SayOfArrival(qp, fault, *arrival, evidence);
    return Say(*arrival) + (rest.empty() ? ": " + general : rest);
  }

  std::string cause = evidence.request != nullptr ? SayOfRequest(qp, fault, evidence) : "";
  if (fault == Fault::kRetryExceeded && evidence.request != nullptr) {
    if (cause.empty()) cause = remote_cause.empty() ? general : remote_cause;
    return StrFormat("%s got no answer from %s: %s", Say(*evidence.request),
                     SayPeer(qp, *evidence.request), cause);
  }
  if (!remote_cause.empty()) return remote_cause;
  if (const std::string terminate = SayOfTerminate(qp); cause.empty() && !terminate.empty()) {
    cause = "the peer sent a Terminate: " + terminate;
  }
  if (cause.empty()) cause = general;
  return evidence.request != nullptr ? Say(*evidence.request) + ": " + cause : cause;
}

std::string SayDrop(const Device& device, const QueuePair* qp, Drop drop,
                    const Evidence& evidence) {
  if (evidence.burst == nullptr) return std::string(RuleFor(drop).explanation);
  if (qp != nullptr) return SayOfReceiver(*qp, drop, evidence);
  switch (drop) {
    case Drop::kNoRoute:
      return StrFormat("%s reaches no port at %s", device.name(), SayAddress(*evidence.path));
    case Drop::kPortDown:
      return StrFormat("the port of %s is down", device.name());
    case Drop::kUnknownQp:
      return StrFormat("%s has no QP %#x on that port: the number is wrong, or the QP has gone",
                       device.name(), Raw(evidence.burst->destination_qp));
    default:
      return std::string(RuleFor(drop).explanation);
  }
}

std::string SayRefusedPost(const QueuePair& qp, const abi::Note& note) {
  const bool sends = note.kind == abi::Note::kSendRefused;
  const QpCapacity& capacity = qp.capacity();
  const uint32_t most_sges = sends ? capacity.max_send_sge : capacity.max_recv_sge;
  std::string cause = "the provider library does not take its opcode, flags or lengths";
  if (!sends && qp.has_srq()) {
    cause = "the QP takes its receives from an SRQ";
  } else if (note.sges > most_sges) {
    cause = StrFormat("it has %d SGEs, and the QP was made for %d", note.sges, most_sges);
  } else if (note.inline_bytes > capacity.max_inline_data) {
    cause = StrFormat("it has %d inline bytes, and the QP was made for %d", note.inline_bytes,
                      capacity.max_inline_data);
  } else if (note.error == ENOMEM) {
    cause = StrFormat("the %s queue is full, until a completion of it is polled",
                      sends ? "send" : "receive");
  } else if (qp.state() < (sends ? QpState::kRts : QpState::kInit)) {
    cause = StrFormat("the QP is still in %s", std::string(NameOf(qp.state())));
  }
  return StrFormat("wr_id %d was not posted: %s", note.wr_id, cause);
}

std::string SayStall(const QueuePair& qp, const QueueMark* wait) {
  if (wait == nullptr) {
    return "the send queue is managed, and for a second no SEND_ENABLE has reached its next "
           "request";
  }
  const CompletionQueue& cq = *FindAwaitable(qp, *wait);
  const char* hint = "";
  if (!cq.in_use()) {
    hint = ", and which no QP uses";
  } else if (&cq == qp.send_cq()) {
    hint = ", and where this QP's later requests cannot complete until the wait is over";
  }
  return StrFormat(
      "WAIT has held the send queue for a second: it needs %d completions on CQ %#x, "
      "which has had %d%s",
      cq.produced() + wait->AheadOf(cq.produced()), cq.number(), cq.produced(), hint);
}

std::string SayQp(uint32_t number) { return StrFormat("QP %#x", number); }

std::string SayBurst(const Burst& burst) {
  if (burst.service != QpType::kRawPacket) return Say(UtteranceOf(burst, 0));
  return StrFormat("frame of %d bytes from %s to %s", burst.bytes(),
                   ToString(SourceMacOf(burst.payload.bytes)),
                   ToString(DestinationMacOf(burst.payload.bytes)));
}

bool HasOtherMtu(const QueuePair& qp, const Burst& burst) {
  const uint32_t mtu = qp.attributes().path_mtu;
  if (qp.type() == QpType::kUd || CarriesFrames(qp.type())) return false;
  return burst.last ? burst.packets != PacketsFor(burst.bytes(), mtu)
                    : burst.bytes() != uint64_t{burst.packets} * mtu;
}

}  // namespace vrnic::daemon
