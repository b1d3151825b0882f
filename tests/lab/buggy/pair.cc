#include "tests/lab/buggy/pair.h"

#include <arpa/inet.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace buggy {
namespace {

void Modify(ibv_qp* qp, ibv_qp_attr attributes, int mask) {
  Must(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
}

}  // namespace

void Must(bool fine, const char* what) {
  if (fine) return;
  fprintf(stderr, "buggy: %s went otherwise than planned (%s)\n", what, strerror(errno));
  exit(2);
}

End::End(const Options& given) : options(given) {
  ibv_device** devices = Made(ibv_get_device_list(nullptr), "ibv_get_device_list");
  context = Made(ibv_open_device(Made(devices[0], "finding a device")), "ibv_open_device");
  ibv_free_device_list(devices);
  pd = Made(ibv_alloc_pd(context), "ibv_alloc_pd");
  other_pd_ = Made(ibv_alloc_pd(context), "ibv_alloc_pd");
  bytes = static_cast<char*>(
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, options.mapping | MAP_ANONYMOUS, -1, 0));
  mr = Made(ibv_reg_mr(pd, bytes, kBytes, options.mr_access), "ibv_reg_mr");
  if (options.extended) {
    ibv_cq_init_attr_ex wanted{.cqe = static_cast<uint32_t>(options.cq_entries)};
    extended_cq_ = Made(ibv_create_cq_ex(context, &wanted), "ibv_create_cq_ex");
    cq = ibv_cq_ex_to_cq(extended_cq_);
  } else {
    cq = Made(ibv_create_cq(context, options.cq_entries, nullptr, nullptr, 0), "ibv_create_cq");
  }
  if (options.srq) {
    ibv_srq_init_attr wanted{.attr = {.max_wr = options.depth, .max_sge = 1}};
    srq = Made(ibv_create_srq(pd, &wanted), "ibv_create_srq");
  }
  ibv_qp_init_attr_ex wanted{.send_cq = cq,
                             .recv_cq = cq,
                             .srq = srq,
                             .cap = {options.depth, options.srq ? 0 : options.depth, 1, 1, 0},
                             .qp_type = options.type,
                             .comp_mask = IBV_QP_INIT_ATTR_PD,
                             .pd = pd};
  if (options.extended) {
    wanted.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    wanted.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
  }
  qp = Made(ibv_create_qp_ex(context, &wanted), "ibv_create_qp");
}

End::~End() {
  ibv_destroy_qp(qp);
  if (srq != nullptr) ibv_destroy_srq(srq);
  if (ah_ != nullptr) ibv_destroy_ah(ah_);
  for (ibv_mw* window : windows_) ibv_dealloc_mw(window);
  for (ibv_mr* region : regions_) ibv_dereg_mr(region);
  if (mr != nullptr) Deregister();
  ibv_destroy_cq(cq);
  ibv_dealloc_pd(pd);
  ibv_dealloc_pd(other_pd_);
  ibv_close_device(context);
}

uint32_t End::GidIndex() const {
  if (options.gid >= 0) return options.gid;
  ibv_gid_entry entry{};
  for (uint32_t index = 0; ibv_query_gid_ex(context, 1, index, &entry, 0) == 0; ++index) {
    const bool loopback = entry.gid.raw[0] == 0 && entry.gid.raw[12] == IN_LOOPBACKNET;
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && loopback) return index;
  }
  return 0;
}

ibv_ah_attr End::RouteTo(const End& peer) const {
  ibv_port_attr port{};
  Must(ibv_query_port(context, 1, &port) == 0, "ibv_query_port");
  ibv_ah_attr route{.grh = {.sgid_index = static_cast<uint8_t>(GidIndex()), .hop_limit = 64},
                    .dlid = port.lid,
                    .is_global = 1,
                    .port_num = 1};
  Must(ibv_query_gid(peer.context, 1, static_cast<int>(GidIndex()), &route.grh.dgid) == 0,
       "ibv_query_gid");
  route.grh.dgid.raw[15] ^= options.peer_gid_flips;
  return route;
}

void End::Connect(const End& peer) const {
  const bool datagrams = options.type == IBV_QPT_UD;
  const bool reliable = options.type == IBV_QPT_RC;
  ibv_qp_attr attributes{
      .qp_state = IBV_QPS_INIT,
      .path_mtu = options.mtu,
      .qkey = kQkey,
      .rq_psn = Options().send_psn,
      .sq_psn = options.send_psn,
      .dest_qp_num = options.peer_qp != 0 ? options.peer_qp : peer.qp->qp_num,
      .qp_access_flags = reliable ? options.qp_access : options.qp_access & IBV_ACCESS_REMOTE_WRITE,
      .ah_attr = RouteTo(peer),
      .max_rd_atomic = options.initiator_depth,
      .max_dest_rd_atomic = options.responder_resources,
      .min_rnr_timer = 1,
      .port_num = 1,
      .timeout = options.timeout,
      .retry_cnt = 1,
      .rnr_retry = options.rnr_retry};
  Modify(qp, attributes,
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
  if (options.state == IBV_QPS_INIT) return;
  attributes.qp_state = IBV_QPS_RTR;
  Modify(qp, attributes,
         (datagrams ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
             (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
  attributes.qp_state = IBV_QPS_RTS;
  constexpr int kRetries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
  Modify(qp, attributes, IBV_QP_SQ_PSN | (reliable ? kRetries | IBV_QP_MAX_QP_RD_ATOMIC : 0));
}

ibv_send_wr End::Request(ibv_wr_opcode opcode, const End& peer, uint64_t wr_id) {
  ibv_send_wr request{
      .wr_id = wr_id, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  if (options.type == IBV_QPT_UD) {
    ibv_ah_attr route = RouteTo(peer);
    if (ah_ == nullptr) ah_ = Made(ibv_create_ah(pd, &route), "ibv_create_ah");
    request.wr.ud = {ah_, peer.qp->qp_num, kQkey};
  } else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.wr.atomic = {.remote_addr = peer.address(), .rkey = peer.mr->rkey};
  } else {
    request.wr.rdma = {peer.address(), peer.mr->rkey};
  }
  return request;
}

int End::TryPost(ibv_send_wr request, ibv_sge piece) const {
  if (!options.extended) {
    request.sg_list = &piece;
    ibv_send_wr* refused = nullptr;
    return abs(ibv_post_send(qp, &request, &refused));
  }
  ibv_qp_ex* builder = ibv_qp_to_qp_ex(qp);
  ibv_wr_start(builder);
  builder->wr_id = request.wr_id;
  builder->wr_flags = request.send_flags;
  (request.opcode == IBV_WR_RDMA_READ ? ibv_wr_rdma_read : ibv_wr_rdma_write)(
      builder, request.wr.rdma.rkey, request.wr.rdma.remote_addr);
  ibv_wr_set_sge(builder, piece.lkey, piece.addr, piece.length);
  return ibv_wr_complete(builder);
}

void End::Post(const ibv_send_wr& request, const ibv_sge& piece) const {
  Must(TryPost(request, piece) == 0, "posting a send");
}

void End::Receive(ibv_sge piece, uint64_t wr_id) const {
  ibv_recv_wr request{.wr_id = wr_id, .sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  Must((srq != nullptr ? ibv_post_srq_recv(srq, &request, &refused)
                       : ibv_post_recv(qp, &request, &refused)) == 0,
       "posting a receive");
}

ibv_wc_status End::Next() const {
  ibv_wc completion{};
  if (!options.extended) {
    int count = 0;
    while (count == 0) count = ibv_poll_cq(cq, 1, &completion);
    Must(count == 1, "ibv_poll_cq");
    return completion.status;
  }
  ibv_poll_cq_attr attributes{};
  int error = ENOENT;
  while (error == ENOENT) error = ibv_start_poll(extended_cq_, &attributes);
  Must(error == 0, "ibv_start_poll");
  completion.status = extended_cq_->status;
  ibv_end_poll(extended_cq_);
  return completion.status;
}

ibv_wc_status End::Run(const ibv_send_wr& request, const ibv_sge& piece) const {
  Post(request, piece);
  return Next();
}

void End::AwaitError() const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr creation{};
  while (attributes.qp_state != IBV_QPS_ERR) {
    Must(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &creation) == 0, "ibv_query_qp");
  }
}

ibv_mr* End::Register(unsigned access, bool in_other_domain) {
  return regions_.emplace_back(
      Made(ibv_reg_mr(in_other_domain ? other_pd_ : pd, bytes, kBytes, access), "ibv_reg_mr"));
}

ibv_mw* End::Window(bool in_other_domain) {
  return windows_.emplace_back(
      Made(ibv_alloc_mw(in_other_domain ? other_pd_ : pd, IBV_MW_TYPE_2), "ibv_alloc_mw"));
}

void End::Deregister() { Must(ibv_dereg_mr(std::exchange(mr, nullptr)) == 0, "ibv_dereg_mr"); }

Pair::Pair(const Options& near, const Options& far) : a(near), b(far) {
  if (a.context->device->transport_type == IBV_TRANSPORT_IWARP) {
    ConnectIwarp();
  } else {
    a.Connect(b);
    b.Connect(a);
  }
}

Pair::~Pair() {
  for (rdma_cm_id* id : ids_) rdma_destroy_id(id);
  if (channel_ != nullptr) rdma_destroy_event_channel(channel_);
}

void Pair::ConnectIwarp() {
  const auto terms = [](const End& end) {
    return rdma_conn_param{.responder_resources = end.options.responder_resources,
                           .initiator_depth = end.options.initiator_depth,
                           .qp_num = end.qp->qp_num};
  };
  channel_ = Made(rdma_create_event_channel(), "rdma_create_event_channel");
  ids_.resize(2);
  for (rdma_cm_id*& id : ids_)
    Must(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
  rdma_cm_id* listener = ids_[0];
  rdma_cm_id* caller = ids_[1];
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Must(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&loopback)) == 0, "rdma_bind_addr");
  Must(rdma_listen(listener, 1) == 0, "rdma_listen");
  Must(rdma_resolve_addr(caller, nullptr, rdma_get_local_addr(listener), 5000) == 0,
       "rdma_resolve_addr");
  Await(RDMA_CM_EVENT_ADDR_RESOLVED);
  Must(rdma_resolve_route(caller, 5000) == 0, "rdma_resolve_route");
  Await(RDMA_CM_EVENT_ROUTE_RESOLVED);
  rdma_conn_param near = terms(a);
  rdma_conn_param far = terms(b);
  Must(rdma_connect(caller, &near) == 0, "rdma_connect");
  ids_.push_back(Await(RDMA_CM_EVENT_CONNECT_REQUEST));
  Must(rdma_accept(ids_.back(), &far) == 0, "rdma_accept");
  Await(RDMA_CM_EVENT_ESTABLISHED);
  Await(RDMA_CM_EVENT_ESTABLISHED);
  // A provider sends only on a QP that it believes to be in RTS.
  for (const End* end : {&a, &b}) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    Must(ibv_query_qp(end->qp, &attributes, IBV_QP_STATE, &creation) == 0, "ibv_query_qp");
  }
}

rdma_cm_id* Pair::Await(rdma_cm_event_type type) const {
  rdma_cm_event* event = nullptr;
  Must(rdma_get_cm_event(channel_, &event) == 0 && event->event == type, rdma_event_str(type));
  rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

}  // namespace buggy
