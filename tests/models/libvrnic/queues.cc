// Making, changing and querying CQs, SRQs and QPs.
#include <bit>

#include "proto/rpc/enums.h"
#include "tests/models/libvrnic/objects.h"

namespace vrnic::adapter {
namespace {

int Moderate(ibv_cq* cq, ibv_modify_cq_attr* change) {
  return Outcome(
      Real(cq).Moderate(change->moderate.cq_count, absl::Microseconds(change->moderate.cq_period)));
}

ibv_qp* MakeQp(ibv_pd* pd, const ibv_qp_init_attr& wanted, uint32_t flags) {
  const ibv_qp_cap& sizes = wanted.cap;
  ibv_qp* qp = Wrap(
      ibv_qp{.context = pd->context, .pd = pd, .qp_type = wanted.qp_type}, [&](uint64_t cookie) {
        return QueuePair::Create(
            Real(pd), {.type = static_cast<QpType>(wanted.qp_type),
                       .send_cq = &Real(wanted.send_cq),
                       .receive_cq = &Real(wanted.recv_cq),
                       .srq = wanted.srq != nullptr ? &Real(wanted.srq) : nullptr,
                       .max_send_wr = sizes.max_send_wr,
                       .max_recv_wr = sizes.max_recv_wr,
                       .max_send_sge = sizes.max_send_sge,
                       .max_recv_sge = sizes.max_recv_sge,
                       .max_inline_data = sizes.max_inline_data,
                       .signal_all = wanted.sq_sig_all != 0,
                       .cookie = cookie,
                       .block_own_multicast = (flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) != 0});
      });
  if (qp != nullptr) qp->qp_num = Real(qp).number();
  return qp;
}

ibv_qp* MakeQpWithFlags(ibv_context* /*context*/, ibv_qp_init_attr_ex* wanted) {
  return MakeQp(wanted->pd, *reinterpret_cast<ibv_qp_init_attr*>(wanted), wanted->create_flags);
}

v1::QpAttributes AttributesOf(const ibv_qp_attr& from, int mask) {
  const auto has = [&](int attribute) { return (mask & attribute) != 0; };
  v1::QpAttributes to;
  if (has(IBV_QP_STATE)) to.set_state(v1::ToProto(static_cast<QpState>(from.qp_state)));
  if (has(IBV_QP_EN_SQD_ASYNC_NOTIFY)) to.set_notify_when_drained(from.en_sqd_async_notify != 0);
  if (has(IBV_QP_ACCESS_FLAGS)) {
    *to.mutable_access() = v1::ToProto(static_cast<Access>(from.qp_access_flags));
  }
  if (has(IBV_QP_PKEY_INDEX)) to.set_pkey_index(from.pkey_index);
  if (has(IBV_QP_PORT)) to.set_port(from.port_num);
  if (has(IBV_QP_QKEY)) to.set_qkey(from.qkey);
  if (has(IBV_QP_AV)) *to.mutable_address() = ToAddressVector(RouteOf(from.ah_attr));
  if (has(IBV_QP_PATH_MTU)) to.set_path_mtu(128U << from.path_mtu);
  if (has(IBV_QP_TIMEOUT)) to.set_timeout(from.timeout);
  if (has(IBV_QP_RETRY_CNT)) to.set_retry_count(from.retry_cnt);
  if (has(IBV_QP_RNR_RETRY)) to.set_rnr_retry(from.rnr_retry);
  if (has(IBV_QP_RQ_PSN)) to.set_receive_psn(from.rq_psn);
  if (has(IBV_QP_MAX_QP_RD_ATOMIC)) to.set_initiator_depth(from.max_rd_atomic);
  if (has(IBV_QP_ALT_PATH)) {
    *to.mutable_alternate_path()->mutable_address() = ToAddressVector(RouteOf(from.alt_ah_attr));
    to.mutable_alternate_path()->set_timeout(from.alt_timeout);
  }
  if (has(IBV_QP_MIN_RNR_TIMER)) to.set_min_rnr_timer(from.min_rnr_timer);
  if (has(IBV_QP_SQ_PSN)) to.set_send_psn(from.sq_psn);
  if (has(IBV_QP_MAX_DEST_RD_ATOMIC)) to.set_responder_resources(from.max_dest_rd_atomic);
  if (has(IBV_QP_PATH_MIG_STATE)) {
    to.set_migration_state(
        static_cast<v1::MigrationState>(v1::MIGRATION_STATE_MIGRATED + int{from.path_mig_state}));
  }
  if (has(IBV_QP_CAP)) to.mutable_capacity();
  if (has(IBV_QP_DEST_QPN)) to.set_destination_qp(from.dest_qp_num);
  return to;
}

GidBytes GroupOf(const ibv_gid* gid) { return std::bit_cast<GidBytes>(*gid); }

}  // namespace

void AddQueueOperations(verbs_context& context) {
  context.modify_cq = Moderate;
  context.create_qp_ex = MakeQpWithFlags;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  ibv_comp_channel* channel = Wrap(ibv_comp_channel{context}, [&](uint64_t) {
    return CompletionChannel::Create(Unwrap(context).real);
  });
  if (channel != nullptr) channel->fd = Real(channel).fd();
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) { return Drop(channel); }

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** /*cq_context*/) {
  const absl::StatusOr<uint64_t> cookie = Real(channel).Wait(absl::ZeroDuration());
  if (Outcome(cookie.status()) == ETIMEDOUT) errno = EAGAIN;
  *cq = reinterpret_cast<ibv_cq*>(cookie.value_or(0));
  return cookie.ok() ? 0 : -1;
}

void ibv_ack_cq_events(ibv_cq* /*cq*/, unsigned /*count*/) {}

ibv_cq* ibv_create_cq(ibv_context* context, int capacity, void* /*cq_context*/,
                      ibv_comp_channel* channel, int vector) {
  ibv_cq* cq = Wrap(ibv_cq{context}, [&](uint64_t cookie) {
    return CompletionQueue::Create(Unwrap(context).real,
                                   {.capacity = static_cast<uint32_t>(capacity),
                                    .channel = channel != nullptr ? &Real(channel) : nullptr,
                                    .cookie = cookie,
                                    .completion_vector = static_cast<uint32_t>(vector)});
  });
  if (cq != nullptr) cq->cqe = static_cast<int>(Real(cq).capacity());
  return cq;
}

int ibv_destroy_cq(ibv_cq* cq) { return Drop(cq); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* wanted) {
  return Wrap(ibv_srq{pd->context}, [&](uint64_t cookie) {
    return SharedReceiveQueue::Create(Real(pd),
                                      {wanted->attr.max_wr, wanted->attr.max_sge, cookie});
  });
}

// libvrnic has no call that resizes one.
int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* change, int mask) {
  return mask == IBV_SRQ_LIMIT ? Outcome(Real(srq).ArmLimit(change->srq_limit)) : EINVAL;
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* to) {
  const auto found = Real(srq).Query();
  if (found.ok()) *to = {found->max_wr, found->max_sge, found->limit};
  return Outcome(found.status());
}

int ibv_destroy_srq(ibv_srq* srq) { return Drop(srq); }

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* wanted) { return MakeQp(pd, *wanted, 0); }

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  return Outcome(Real(qp).Modify(AttributesOf(*attributes, mask)));
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* to, int /*mask*/, ibv_qp_init_attr* creation) {
  const absl::StatusOr<QueuePair::Description> found = Real(qp).Query();
  if (!found.ok()) return Outcome(found.status());
  const v1::QpAttributes& from = found->attributes;
  const v1::GlobalRoute& global = from.address().global();
  to->qp_state = to->cur_qp_state = static_cast<ibv_qp_state>(found->state);
  to->path_mtu = static_cast<ibv_mtu>(std::bit_width(from.path_mtu() / 256));
  to->path_mig_state =
      static_cast<ibv_mig_state>(from.migration_state() - v1::MIGRATION_STATE_MIGRATED);
  to->qkey = from.qkey();
  to->rq_psn = from.receive_psn();
  to->sq_psn = from.send_psn();
  to->dest_qp_num = from.destination_qp();
  to->qp_access_flags = static_cast<unsigned>(v1::FromProto(from.access()));
  to->ah_attr.is_global = from.address().has_global();
  to->ah_attr.grh.sgid_index = global.source_gid_index();
  to->ah_attr.grh.traffic_class = global.traffic_class();
  std::ranges::copy(global.destination_gid(), to->ah_attr.grh.dgid.raw);
  to->pkey_index = from.pkey_index();
  to->sq_draining = found->draining;
  to->max_rd_atomic = from.initiator_depth();
  to->max_dest_rd_atomic = from.responder_resources();
  to->min_rnr_timer = from.min_rnr_timer();
  to->port_num = from.port();
  to->timeout = from.timeout();
  to->retry_cnt = from.retry_count();
  to->rnr_retry = from.rnr_retry();
  to->alt_port_num = from.alternate_path().address().port();
  creation->sq_sig_all = found->signal_all;
  creation->cap.max_recv_wr = from.capacity().max_recv_wr();
  creation->cap.max_recv_sge = from.capacity().max_recv_sge();
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) { return Drop(qp); }

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* group, uint16_t /*lid*/) {
  return Outcome(Real(qp).AttachMulticast(GroupOf(group)));
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* group, uint16_t /*lid*/) {
  return Outcome(Real(qp).DetachMulticast(GroupOf(group)));
}

}  // extern "C"
}  // namespace vrnic::adapter
