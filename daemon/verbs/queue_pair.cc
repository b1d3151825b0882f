#include "daemon/verbs/queue_pair.h"

#include <bit>

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/qp_transitions.h"
#include "daemon/verbs/xrc.h"

namespace vrnic::daemon {
namespace {

struct Bound {
  const char* name;
  std::optional<uint32_t> value;
  uint32_t most;
};

absl::Status CheckBounds(const Device& device, std::initializer_list<Bound> bounds) {
  for (const Bound& bound : bounds) {
    if (bound.value.value_or(0) <= bound.most) continue;
    return Error(EINVAL, "%s is %d, and %s takes at most %d", bound.name, *bound.value,
                 device.name(), bound.most);
  }
  return absl::OkStatus();
}

absl::Status CheckQueues(const Context& context, const QueuePair::Spec& spec) {
  if (spec.srq != nullptr && spec.srq->xrc_domain() != nullptr) {
    return Error(EINVAL, "an XRC SRQ serves only the receive QPs of its domain");
  }
  const bool receives =
      spec.receive_ring || spec.capacity.max_recv_wr != 0 || spec.capacity.max_recv_sge != 0;
  if (IsXrc(spec.type)) VRNIC_RETURN_IF_ERROR(context.Require(&Features::xrc, "XRC"));
  if (IsDc(spec.type)) VRNIC_RETURN_IF_ERROR(context.Require(&Features::dc, "DC"));
  if (spec.type == QpType::kXrcReceive) {
    return Error(EINVAL, "an XRC receive QP is made in an XRC domain");
  }
  if ((spec.type == QpType::kXrcSend && (receives || spec.srq != nullptr)) ||
      (spec.type == QpType::kDci && receives)) {
    return Error(EINVAL, "a QP of type %s takes no receives", std::string(NameOf(spec.type)));
  }
  if (spec.type == QpType::kDct && (spec.srq == nullptr || spec.send_ring)) {
    return Error(EINVAL, "a DC target needs an SRQ, and has no send queue");
  }
  if (spec.type == QpType::kWorkQueue && (!spec.receive_ring || spec.srq || spec.send_ring)) {
    return Error(EINVAL, "a work queue has a receive ring, and no other queue");
  }
  if (spec.ethernet.rss != nullptr && (receives || spec.srq != nullptr || spec.send_ring)) {
    return Error(EINVAL, "a QP with RSS has no queues of its own");
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const Context& context, const QueuePair::Spec& spec) {
  VRNIC_RETURN_IF_ERROR(spec.ethernet.Check(context, spec.type));
  VRNIC_RETURN_IF_ERROR(CheckQueues(context, spec));
  if (spec.type == QpType::kUc) VRNIC_RETURN_IF_ERROR(context.Require(&Features::uc, "UC QPs"));
  if (spec.type == QpType::kUd) VRNIC_RETURN_IF_ERROR(context.Require(&Features::ud, "UD QPs"));
  if (spec.switches.no_bind || spec.switches.no_fast_registration) {
    VRNIC_RETURN_IF_ERROR(
        context.Require(&Features::stag_rules, "switches for binds and fast registration"));
  }
  if (!spec.congestion) return absl::OkStatus();
  VRNIC_RETURN_IF_ERROR(
      context.Require(&Features::congestion_choice, "choice of congestion algorithm"));
  const bool iwarp = context.device().description().protocol == Protocol::kIwarp;
  if (iwarp == (spec.congestion >= Congestion::kCubic)) return absl::OkStatus();
  return Error(EINVAL, "%s speaks %s, whose congestion algorithms are %s", context.device().name(),
               iwarp ? "iWARP" : "RoCE", iwarp ? "cubic and reno" : "dcqcn and window");
}

absl::Status CheckOffloads(const Context& context, const QueuePair::Spec& spec) {
  const QpOffloads& wanted = spec.offloads;
  if (wanted.scatter_receives || wanted.scatter_responses) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::scatter_to_cqe, "scatter to CQE"));
  }
  if (wanted.wqe_signatures) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::wqe_signatures, "WQE signatures"));
  }
  if (wanted.managed_sends || wanted.managed_receives) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::cross_channel, "managed queues"));
  }
  if (!wanted.managed_receives || spec.srq == nullptr) return absl::OkStatus();
  return Error(EINVAL, "a QP on an SRQ has no receive queue to manage");
}

absl::Status ExpectSignatures(const QpOffloads& wanted, WorkRing& ring) {
  if (!wanted.wqe_signatures || ring.ExpectSignatures()) return absl::OkStatus();
  return Error(EOPNOTSUPP, "these rings have no room for WQE signatures");
}

template <typename T>
void Update(T& attribute, const std::optional<T>& change) {
  if (change) attribute = *change;
}

}  // namespace

absl::StatusOr<QueuePair*> QueuePair::Create(Context& context, Spec spec) {
  const Device& device = context.device();
  const Limits& limits = device.limits();
  VRNIC_RETURN_IF_ERROR(CheckOptions(context, spec));
  VRNIC_RETURN_IF_ERROR(CheckOffloads(context, spec));
  QpCapacity& capacity = spec.capacity;
  if (spec.srq != nullptr) {
    capacity.max_recv_wr = capacity.max_recv_sge = 0;
    spec.receive_ring.reset();
  }
  VRNIC_RETURN_IF_ERROR(
      CheckBounds(device, {{"max_send_wr", capacity.max_send_wr, limits.max_qp_wr},
                           {"max_recv_wr", capacity.max_recv_wr, limits.max_qp_wr},
                           {"max_send_sge", capacity.max_send_sge, limits.max_sge},
                           {"max_recv_sge", capacity.max_recv_sge, limits.max_recv_sge},
                           {"max_inline_data", capacity.max_inline_data, limits.max_inline_data},
                           {"user_index", spec.user_index, kMask24}}));
  std::unique_ptr<SendRing> send_ring;
  if (spec.send_ring) {
    VRNIC_ASSIGN_OR_RETURN(send_ring, context.format().MakeSendRing(*spec.send_ring, spec.type,
                                                                    device.description().link));
    VRNIC_RETURN_IF_ERROR(ExpectSignatures(spec.offloads, *send_ring));
  }
  std::unique_ptr<ReceiveRing> receive_ring;
  if (spec.receive_ring) {
    VRNIC_ASSIGN_OR_RETURN(receive_ring,
                           spec.ethernet.striding
                               ? context.format().MakeStridingRing(*spec.receive_ring)
                               : context.format().MakeReceiveRing(*spec.receive_ring));
    VRNIC_RETURN_IF_ERROR(ExpectSignatures(spec.offloads, *receive_ring));
    capacity.max_recv_wr = receive_ring->size();
    capacity.max_recv_sge = receive_ring->max_sges();
  }
  return context.Make<QueuePair>(spec, std::move(send_ring), std::move(receive_ring));
}

QueuePair::QueuePair(Context& context, const Spec& spec, std::unique_ptr<SendRing> send_ring,
                     std::unique_ptr<ReceiveRing> receive_ring)
    : Object(context, kKind, spec.cookie),
      device_(context.device()),
      number_{device_.qps().Add(
          *this, spec.xrc_domain != nullptr ? device_.description().card.xrc_number_mark : 0)},
      type_(spec.type),
      signal_all_(spec.signal_all),
      block_own_multicast_(spec.block_own_multicast),
      congestion_(IsDc(type_) ? Congestion::kWindow
                              : spec.congestion.value_or(device_.description().congestion)),
      switches_(spec.switches),
      user_index_(spec.user_index),
      capacity_(spec.capacity),
      domain_(spec.domain),
      send_cq_(spec.send_cq),
      receive_cq_(spec.receive_cq),
      own_srq_(spec.srq),
      srq_(spec.srq),
      xrc_domain_(spec.xrc_domain),
      dc_key_(spec.dc_key),
      send_ring_(std::move(send_ring)),
      receive_queue_(std::move(receive_ring)),
      ethernet_(spec.ethernet),
      cross_channel_(*this, spec.offloads),
      meter_(device_.counters(), device_.host().scheduler()),
      transport_(device_.host().MakeTransport(*this)) {
  receive_queue_.SetQueueNumber(static_cast<uint32_t>(number_));
  if (spec.offloads.scatter_receives && (type_ == QpType::kRc || type_ == QpType::kUc)) {
    scattered_receive_bytes_ = receive_cq_->room_for_data();
  }
  if (spec.offloads.scatter_responses && type_ == QpType::kRc) {
    scattered_response_bytes_ = send_cq_->room_for_data();
  }
  if (device_.description().protocol == Protocol::kIwarp) attributes_.access = kIwarpAccess;
  if (ethernet_.rss != nullptr && device_.description().card.ethernet.rss_starts_ready) {
    state_ = QpState::kRtr;
  }
  if (type_ == QpType::kDct) attributes_.responder_resources = device_.limits().max_qp_rd_atom;
}

QueuePair::~QueuePair() {
  // Out of reach first, so that the last acknowledgement cannot come back to a QP that is its own
  // peer.
  device_.qps().Remove(static_cast<uint32_t>(number_));
  if (in_use()) device_.LeaveAllGroups(*this);
  transport_->Settle();
  if (Injector* injector = device_.injector()) injector->OnDestroyed(*this);
  device_.observer().OnDestroyed(*this);
  Enter(QpState::kReset);
}

absl::Status QueuePair::Modify(QpChange change) {
  if (device_.description().protocol == Protocol::kIwarp) return ModifyIwarp(change);
  transport_->Settle();
  DropWhatIsIgnored(type_, change);
  VRNIC_RETURN_IF_ERROR(CheckTransition(type_, state_, change));
  VRNIC_RETURN_IF_ERROR(CheckValues(change));
  VRNIC_ASSIGN_OR_RETURN(const Path alternate, CheckAlternate(change));
  if (change.address && IsDc(type_)) {
    VRNIC_RETURN_IF_ERROR(device_.CheckSource(*change.address));
  } else if (change.address) {
    VRNIC_ASSIGN_OR_RETURN(const ResolvedAddress resolved, device_.Resolve(*change.address));
    path_ = resolved.path;
  }
  alternate_path_ = alternate;
  const QpState previous = state_;
  Apply(change);
  device_.observer().OnModified(*this);
  transport_->OnModified(previous);
  return absl::OkStatus();
}

// No iWARP provider starts its rings afresh, so Reset is no more than Idle.
absl::Status QueuePair::ModifyIwarp(const QpChange& change) {
  const IwarpRules& rules = device_.description().card.iwarp;
  VRNIC_RETURN_IF_ERROR(device_.FindPort(change.port.value_or(attributes_.port)).status());
  VRNIC_ASSIGN_OR_RETURN(const QpState state, NextIwarpState(rules, state_, change));
  if (rules.access_switches) Update(attributes_.access, change.access);
  const QpState previous = state_;
  if (previous < QpState::kRts) Update(attributes_.port, change.port);
  Enter(state);
  device_.observer().OnModified(*this);
  transport_->OnModified(previous);
  return absl::OkStatus();
}

void QueuePair::SetReadDepths(uint32_t outbound, uint32_t inbound) {
  attributes_.initiator_depth = outbound;
  attributes_.responder_resources = inbound;
}

absl::Status QueuePair::CheckValues(const QpChange& change) const {
  if (change.strip_vlan.value_or(false)) VRNIC_RETURN_IF_ERROR(CheckVlanStripping(context()));
  if (ethernet_.rss != nullptr && !context().format().is_native() &&
      (state_ > QpState::kInit ||
       change.state != (state_ == QpState::kReset ? QpState::kInit : QpState::kRtr))) {
    return Error(EOPNOTSUPP, "a QP with RSS goes only from Reset to Init, and from there to RTR");
  }
  const Limits& limits = device_.limits();
  const uint32_t port_number = change.port.value_or(attributes_.port);
  VRNIC_ASSIGN_OR_RETURN(const Port* port, device_.FindPort(port_number));
  VRNIC_RETURN_IF_ERROR(CheckBounds(
      device_, {{"pkey_index", change.pkey_index, static_cast<uint32_t>(port->pkeys().size() - 1)},
                {"timeout", change.timeout, kLongestAckTimeout},
                {"retry_cnt", change.retry_count, 7},
                {"rnr_retry", change.rnr_retry, kEndlessRnrRetry},
                {"min_rnr_timer", change.min_rnr_timer, 31},
                {"max_rd_atomic", change.initiator_depth, limits.max_qp_init_rd_atom},
                {"max_dest_rd_atomic", change.responder_resources, limits.max_qp_rd_atom},
                {"the path MTU", change.path_mtu, port->mtu()}}));
  if (change.path_mtu && (*change.path_mtu < 256 || !std::has_single_bit(*change.path_mtu))) {
    return Error(EINVAL, "%d is not a path MTU", *change.path_mtu);
  }
  if (change.address && change.address->port != port_number) {
    return Error(EINVAL, "the address is for port %d, and the QP is on port %d",
                 change.address->port, port_number);
  }
  if (change.address && change.address->destination.IsMulticast()) {
    return Error(EINVAL, "a connected QP cannot have a multicast destination");
  }
  if (state_ == QpState::kSqd && draining_ && change.state != QpState::kReset &&
      change.state != QpState::kError) {
    return Error(EINVAL, "the send queue is still draining");
  }
  return absl::OkStatus();
}

void QueuePair::Apply(const QpChange& change) {
  Update(attributes_.access, change.access);
  Update(attributes_.port, change.port);
  Update(attributes_.pkey_index, change.pkey_index);
  Update(attributes_.qkey, change.qkey);
  Update(attributes_.address, change.address);
  Update(attributes_.path_mtu, change.path_mtu);
  Update(attributes_.timeout, change.timeout);
  Update(attributes_.retry_count, change.retry_count);
  Update(attributes_.rnr_retry, change.rnr_retry);
  Update(attributes_.min_rnr_timer, change.min_rnr_timer);
  Update(attributes_.initiator_depth, change.initiator_depth);
  Update(attributes_.responder_resources, change.responder_resources);
  Update(attributes_.send_psn, change.send_psn);
  Update(attributes_.receive_psn, change.receive_psn);
  Update(attributes_.destination_qp, change.destination_qp);
  Update(ethernet_.strip_vlan, change.strip_vlan);
  if (device_.description().card.rounds_read_depths) {
    for (uint32_t* depth : {&attributes_.initiator_depth, &attributes_.responder_resources}) {
      if (*depth != 0) *depth = std::bit_ceil(*depth);
    }
  }
  FollowPort();
  ApplyMigration(change);

  const QpState state = change.state.value_or(state_);
  if (state == state_) return;
  Enter(state);
  if (state == QpState::kSqd) {
    draining_ = true;
    notify_when_drained_ = change.notify_when_drained.value_or(false);
  } else if (state == QpState::kReset) {
    attributes_ = {};
    pipelines_signatures_ = false;
    path_ = {};
    if (send_ring_ != nullptr) send_ring_->Rewind();
    receive_queue_.Rewind();
    cross_channel_.Rewind();
    meter_.Rewind();
  }
}

void QueuePair::FollowPort() {
  const Port& port = device_.port(static_cast<uint8_t>(attributes_.port));
  path_.pkey = port.pkeys()[attributes_.pkey_index];
  if (type_ == QpType::kUd) attributes_.path_mtu = port.mtu();
}

void QueuePair::Enter(QpState state) {
  const int flushing = int{state == QpState::kError} - int{state_ == QpState::kError};
  if (flushing != 0) context().CountFlushing(flushing);
  if (state == QpState::kReset) {
    if (xrc_domain_ != nullptr) ReleaseSrq();
    for (CompletionQueue* cq : {send_cq_.get(), receive_cq_.get()}) {
      if (cq != nullptr) cq->Forget(number_);
    }
  }
  if (state <= QpState::kRts) failure_ = Fault::kNone;
  state_ = state;
  draining_ = false;
}

void QueuePair::Complete(Completion completion) {
  if (!completion.received && !send_ring_->Retire(completion)) return;
  completion.qp = number_;
  completion.user_index = user_index_;
  completion.pkey_index = static_cast<uint8_t>(attributes_.pkey_index);
  completion.xrc_srq = xrc_srq_;
  CompletionQueue* cq = (completion.received ? receive_cq_ : send_cq_).get();
  // An XRC SRQ can go while one of its receives is being filled.
  if (cq == nullptr) return;
  if (!cq->Push(completion)) return Abort(Fault::kCqOverrun);
  cq->Count(completion.status);
  meter_.CountCompletion(completion.status);
  Observer& observer = device_.observer();
  if (completion.status == Status::kFlushed) [[unlikely]]
    observer.OnFlushed(*this);
  if (observer.tracing()) [[unlikely]]
    observer.OnCompletion(*this, completion);
}

void QueuePair::FailSendQueue(Fault fault) {
  const bool only_sends = !IsReliable(type_) && device_.description().card.has_sq_error;
  Fail(fault, only_sends ? QpState::kSqError : QpState::kError);
}

void QueuePair::FailReceiveQueue(Fault fault) { Fail(fault, QpState::kError); }

void QueuePair::Abort(Fault fault) {
  if (state_ == QpState::kError || state_ == QpState::kReset) return;
  Fail(fault, QpState::kError);
  Raise(RuleFor(fault).event);
  if (fault == Fault::kCorruptRing) context().Raise(EventType::kDoorbellOverflow, 0);
}

void QueuePair::Fail(Fault fault, QpState state) {
  if (state_ == QpState::kError) return;
  last_error_ = RuleFor(fault).explanation;
  device_.Count(fault);
  Explain(fault, {});
  Enter(state);
  transport_->Wake();
}

void QueuePair::Survive(Fault fault) {
  last_error_ = RuleFor(fault).explanation;
  device_.Count(fault);
  if (state_ != QpState::kError) failure_ = Fault::kNone;
}

void QueuePair::Explain(Fault fault, const Evidence& evidence) {
  if (state_ != QpState::kError && std::exchange(failure_, fault) != fault) {
    device_.observer().OnFault(*this, fault, evidence);
  }
}

void QueuePair::NoteDrop(Drop drop, uint32_t packets, const Evidence& evidence) {
  meter_.CountDrop(drop, packets);
  device_.observer().OnDrop(device_, this, drop, packets, evidence);
  // What failed a QP says more than the packets that it drops afterwards.
  if (state_ != QpState::kError) last_error_ = RuleFor(drop).explanation;
}

void QueuePair::NoteRefusal(Fault fault, uint32_t packets, Evidence evidence) {
  evidence.refusal = fault;
  NoteDrop(Drop::kRefusedUnreliable, packets, evidence);
  last_error_ = RuleFor(fault).explanation;
}

void QueuePair::NoteDrained() {
  draining_ = false;
  if (notify_when_drained_) Raise(EventType::kSendQueueDrained);
}

void QueuePair::Raise(EventType type) {
  if (type_ == QpType::kWorkQueue) type = EventType::kWorkQueueFatal;
  xrc_domain_ != nullptr ? xrc_domain_->Raise(*this, type) : context().Raise(type, *this);
}

}  // namespace vrnic::daemon
