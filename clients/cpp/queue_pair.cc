#include "clients/cpp/queue_pair.h"

#include <set>

#include "clients/cpp/completion_ring.h"
#include "clients/cpp/ethernet.h"
#include "clients/cpp/narration.h"
#include "proto/rpc/enums.h"

namespace vrnic {
namespace {

v1::MulticastRequest GroupRequest(const GidBytes& group) {
  v1::MulticastRequest request;
  request.set_gid(group.data(), group.size());
  return request;
}

bool HasOwnReceives(const QpOptions& options) {
  return options.srq == nullptr && options.type != QpType::kXrcSend && options.type != QpType::kDci;
}

// All but the handles and the rings.
v1::CreateQpRequest DescribeQp(const QpOptions& options) {
  v1::CreateQpRequest request;
  request.set_type(v1::ToProto(options.type));
  v1::QpCapacity& capacity = *request.mutable_capacity();
  capacity.set_max_send_wr(options.max_send_wr);
  capacity.set_max_send_sge(options.max_send_sge);
  capacity.set_max_inline_data(options.max_inline_data);
  if (HasOwnReceives(options)) {
    capacity.set_max_recv_wr(options.max_recv_wr);
    capacity.set_max_recv_sge(options.max_recv_sge);
  }
  request.set_signal_all(options.signal_all);
  request.set_cookie(options.cookie);
  request.set_user_index(options.user_index);
  request.set_block_own_multicast(options.block_own_multicast);
  if (options.congestion) request.set_congestion(v1::ToProto(*options.congestion));
  request.set_no_bind(options.no_bind);
  request.set_no_fast_registration(options.no_fast_registration);
  request.set_managed_sends(options.managed_sends);
  request.set_managed_receives(options.managed_receives);
  request.set_dc_key(options.dc_key);
  v1::EthernetOptions& ethernet = *request.mutable_ethernet();
  ethernet.set_strip_vlan(options.strip_vlan);
  ethernet.set_loopback_unicast(options.loopback_unicast);
  ethernet.set_loopback_multicast(options.loopback_multicast);
  return request;
}

}  // namespace

struct QueuePair::State {
  void Track() const {
    for (const auto& cq : cqs) {
      if (cq != nullptr) cq->Track(number, queues);
    }
  }
  void Forget() const {
    for (const auto& cq : cqs) {
      if (cq != nullptr) cq->Forget(number);
    }
  }

  absl::Status Destroy(internal::Handle& handle) {
    for (const GidBytes& group : std::exchange(groups, {})) {
      handle.Call(&internal::Verbs::DetachMulticast, GroupRequest(group)).IgnoreError();
    }
    if (iwarp || type == QpType::kDct) {
      // No state stops its completions without making more.
      VRNIC_RETURN_IF_ERROR(handle.Call(&internal::Verbs::DestroyQp).status());
      Forget();
      connection.reset();
      return absl::OkStatus();
    }
    // Reset stops its completions, so they can be settled before its number can be reused.
    v1::ModifyQpRequest reset;
    reset.mutable_attributes()->set_state(v1::QP_STATE_RESET);
    handle.Call(&internal::Verbs::ModifyQp, reset).IgnoreError();
    Forget();
    return handle.Call(&internal::Verbs::DestroyQp).status();
  }

  uint32_t number = 0;
  QpType type{};
  bool has_srq = false;
  bool iwarp = false;
  std::shared_ptr<internal::CmId> connection;
  internal::QpQueues queues;
  std::shared_ptr<internal::CompletionRing> cqs[2];
  // The device may still move it on from this by itself, to an error state.
  std::atomic<QpState> requested_state = QpState::kReset;
  std::mutex groups_mutex;
  std::set<GidBytes> groups;
};

absl::StatusOr<QueuePair> QueuePair::Create(const ProtectionDomain& domain,
                                            const QpOptions& options) {
  if (options.rss) return CreateWithRss(domain, options, *options.rss);
  if (options.send_cq == nullptr) return Error(EINVAL, "a QP needs a send CQ");
  const CompletionQueue& send_cq = *options.send_cq;
  const CompletionQueue& receive_cq = options.receive_cq ? *options.receive_cq : send_cq;
  const auto& context = HandleOf(domain)->context;
  std::vector parents = {HandleOf(domain), HandleOf(send_cq), HandleOf(receive_cq)};
  std::vector<std::shared_ptr<const internal::Block>> memory;
  auto state = std::make_shared<State>();

  v1::CreateQpRequest request = DescribeQp(options);
  request.set_pd(HandleOf(domain)->number);
  VRNIC_ASSIGN_OR_RETURN(uint32_t number, NumberIn(*context, HandleOf(send_cq), "send CQ"));
  request.set_send_cq(number);
  VRNIC_ASSIGN_OR_RETURN(number, NumberIn(*context, HandleOf(receive_cq), "receive CQ"));
  request.set_receive_cq(number);
  if (options.max_send_wr > 0 && options.type != QpType::kWorkQueue &&
      options.type != QpType::kDct) {
    VRNIC_ASSIGN_OR_RETURN(
        state->queues.sends,
        internal::WorkQueue::Create(*context,
                                    {options.max_send_wr, options.max_send_sge,
                                     options.max_inline_data, sizeof(abi::NativeMasks)},
                                    sizeof(abi::NativeSend)));
    *request.mutable_send_ring() = state->queues.sends->ring().Describe();
    memory.push_back(state->queues.sends->ring().block);
  }
  if (options.srq != nullptr) {
    VRNIC_ASSIGN_OR_RETURN(number, NumberIn(*context, HandleOf(*options.srq), "SRQ"));
    request.set_srq(number);
    state->queues.receives = options.srq->queue_;
    parents.push_back(HandleOf(*options.srq));
  } else if (options.max_recv_wr > 0 && HasOwnReceives(options)) {
    VRNIC_ASSIGN_OR_RETURN(
        state->queues.receives,
        internal::WorkQueue::Create(*context, {options.max_recv_wr, options.max_recv_sge},
                                    sizeof(abi::NativeReceive)));
    *request.mutable_receive_ring() = state->queues.receives->ring().Describe();
    memory.push_back(state->queues.receives->ring().block);
  }
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::CreateQp, request));

  state->number = made.number();
  state->type = options.type;
  state->has_srq = options.srq != nullptr;
  state->iwarp = context->device.protocol() == v1::PROTOCOL_IWARP;
  // There Reset and Init are one state, Idle.
  if (state->iwarp) state->requested_state = QpState::kInit;
  state->cqs[0] = send_cq.ring_;
  state->cqs[1] = receive_cq.ring_;
  state->Track();
  QueuePair qp;
  qp.state_ = state;
  qp.handle_ = internal::Adopt(context, made.handle(),
                               [state](internal::Handle& self) { return state->Destroy(self); });
  qp.handle_->parents = std::move(parents);
  qp.handle_->memory = std::move(memory);
  return qp;
}

absl::StatusOr<QueuePair> QueuePair::CreateWithRss(const ProtectionDomain& domain,
                                                   const QpOptions& options,
                                                   const RssOptions& rss) {
  if (rss.table == nullptr) return Error(EINVAL, "RSS needs an indirection table");
  const auto& context = HandleOf(domain)->context;
  v1::CreateQpRequest request = DescribeQp(options);
  request.clear_capacity();
  request.set_pd(HandleOf(domain)->number);
  v1::Rss& hash = *request.mutable_ethernet()->mutable_rss();
  VRNIC_ASSIGN_OR_RETURN(const uint32_t table, NumberIn(*context, HandleOf(*rss.table), "table"));
  hash.set_table(table);
  hash.set_fields(rss.fields);
  hash.set_function(rss.toeplitz_key ? v1::Rss::FUNCTION_TOEPLITZ : v1::Rss::FUNCTION_XOR);
  if (rss.toeplitz_key) hash.set_key(rss.toeplitz_key->data(), rss.toeplitz_key->size());
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::CreateQp, request));

  QueuePair qp;
  qp.state_ = std::make_shared<State>();
  qp.state_->number = made.number();
  qp.state_->type = options.type;
  qp.handle_ = internal::Adopt(context, made.handle(), &internal::Verbs::DestroyQp);
  qp.handle_->parents = {HandleOf(domain), HandleOf(*rss.table)};
  return qp;
}

absl::StatusOr<QueuePair> QueuePair::CreateXrcReceive(const XrcDomain& domain, uint64_t cookie) {
  v1::CreateXrcQpRequest request;
  request.set_xrc_domain(HandleOf(domain)->number);
  request.set_cookie(cookie);
  VRNIC_ASSIGN_OR_RETURN(const auto made,
                         HandleOf(domain)->context->Call(&internal::Verbs::CreateXrcQp, request));
  return OfXrcDomain(domain, made.handle(), made.number());
}

absl::StatusOr<QueuePair> QueuePair::OpenXrcReceive(const XrcDomain& domain, uint32_t number,
                                                    uint64_t cookie) {
  v1::OpenXrcQpRequest request;
  request.set_xrc_domain(HandleOf(domain)->number);
  request.set_number(number);
  request.set_cookie(cookie);
  VRNIC_ASSIGN_OR_RETURN(const auto opened,
                         HandleOf(domain)->context->Call(&internal::Verbs::OpenXrcQp, request));
  return OfXrcDomain(domain, opened.handle(), number);
}

QueuePair QueuePair::OfXrcDomain(const XrcDomain& domain, uint32_t handle, uint32_t number) {
  QueuePair qp;
  qp.state_ = std::make_shared<State>();
  qp.state_->number = number;
  qp.state_->type = QpType::kXrcReceive;
  qp.handle_ = internal::Adopt(HandleOf(domain)->context, handle, &internal::Verbs::DestroyQp);
  qp.handle_->parents = {HandleOf(domain)};
  return qp;
}

absl::Status QueuePair::Modify(const v1::QpAttributes& attributes) const {
  v1::ModifyQpRequest request;
  *request.mutable_attributes() = attributes;
  VRNIC_RETURN_IF_ERROR(handle_->Call(&internal::Verbs::ModifyQp, request).status());
  const std::optional<QpState> state = v1::FromProto(attributes.state());
  if (state && state_->iwarp) {
    // The card may have ignored the change.
    VRNIC_ASSIGN_OR_RETURN(const Description now, Query());
    state_->requested_state = std::max(now.state, QpState::kInit);
    return absl::OkStatus();
  }
  if (state) state_->requested_state = *state;
  if (state == QpState::kReset) {
    state_->Forget();
    if (state_->queues.sends) state_->queues.sends->Clear();
    if (state_->queues.receives && !state_->has_srq) state_->queues.receives->Clear();
    state_->Track();
  }
  return absl::OkStatus();
}

void QueuePair::OnConnected(std::shared_ptr<internal::CmId> id) const {
  state_->connection = std::move(id);
  state_->requested_state = QpState::kRts;
}

absl::Status QueuePair::MoveTo(QpState state) const {
  v1::QpAttributes attributes;
  attributes.set_state(v1::ToProto(state));
  return Modify(attributes);
}

absl::StatusOr<QueuePair::Description> QueuePair::Query() const {
  VRNIC_ASSIGN_OR_RETURN(const auto found, handle_->Call(&internal::Verbs::QueryQp));
  return Description{.attributes = found.attributes(),
                     .state = v1::FromProto(found.attributes().state()).value_or(QpState::kError),
                     .draining = found.draining(),
                     .signal_all = found.signal_all(),
                     .congestion = v1::FromProto(found.congestion()).value_or(Congestion{}),
                     .paused = found.paused(),
                     .iwarp = found.has_iwarp() ? std::optional(found.iwarp()) : std::nullopt};
}

absl::Status QueuePair::SetPaused(bool paused) const {
  v1::SetPausedRequest request;
  request.set_paused(paused);
  return handle_->Call(&internal::Verbs::SetQpPaused, request).status();
}

absl::Status QueuePair::PostSends(std::span<const SendRequest> requests) const {
  if (!state_->queues.sends) return Error(EINVAL, "QP %#x has no send queue", number());
  if (state_->requested_state < QpState::kRts) {
    return Error(EINVAL, "QP %#x cannot take sends before it is in RTS", number());
  }
  VRNIC_RETURN_IF_ERROR(handle_->context->session->CheckDaemon());
  VRNIC_RETURN_IF_ERROR(
      internal::Post(*handle_->context, *state_->queues.sends, number(), requests));
  handle_->context->doorbell.Ring(handle_->number);
  return absl::OkStatus();
}

absl::Status QueuePair::PostReceives(std::span<const ReceiveRequest> requests) const {
  if (!state_->queues.receives || state_->has_srq) {
    return Error(EINVAL, "QP %#x has no receive queue of its own", number());
  }
  if (state_->requested_state == QpState::kReset) {
    return Error(EINVAL, "QP %#x cannot take receives in Reset", number());
  }
  VRNIC_RETURN_IF_ERROR(handle_->context->session->CheckDaemon());
  VRNIC_RETURN_IF_ERROR(internal::Post(*handle_->context, *state_->queues.receives, number(),
                                       requests, abi::Note::kReceive));
  handle_->context->doorbell.RingForReceive(handle_->number);
  return absl::OkStatus();
}

absl::Status QueuePair::AttachMulticast(const GidBytes& group) const {
  const std::lock_guard lock(state_->groups_mutex);
  VRNIC_RETURN_IF_ERROR(
      handle_->Call(&internal::Verbs::AttachMulticast, GroupRequest(group)).status());
  state_->groups.insert(group);
  return absl::OkStatus();
}

absl::Status QueuePair::DetachMulticast(const GidBytes& group) const {
  const std::lock_guard lock(state_->groups_mutex);
  VRNIC_RETURN_IF_ERROR(
      handle_->Call(&internal::Verbs::DetachMulticast, GroupRequest(group)).status());
  state_->groups.erase(group);
  return absl::OkStatus();
}

uint32_t QueuePair::number() const { return state_->number; }

QpType QueuePair::type() const { return state_->type; }

Context QueuePair::context() const {
  Context context;
  context.open_ = handle_->context;
  return context;
}

}  // namespace vrnic
