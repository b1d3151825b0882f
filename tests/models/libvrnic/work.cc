// Posting and polling.
#include <vector>

#include "tests/models/libvrnic/objects.h"

namespace vrnic::adapter {
namespace {

template <typename Request>
SgeList SgesOf(const Request& request) {
  SgeList list;
  for (const ibv_sge& sge : std::span(request.sg_list, request.num_sge)) {
    list.push_back({sge.addr, sge.length, sge.lkey});
  }
  return list;
}

SendRequest SendOf(const ibv_send_wr& from, ibv_qp_type type) {
  SendRequest to = {.id = from.wr_id,
                    .opcode = static_cast<Opcode>(from.opcode),
                    .local = SgesOf(from),
                    .remote = {from.wr.rdma.remote_addr, from.wr.rdma.rkey},
                    .immediate = from.imm_data,
                    .key = from.invalidate_rkey,
                    .signalled = (from.send_flags & IBV_SEND_SIGNALED) != 0,
                    .fence = (from.send_flags & IBV_SEND_FENCE) != 0,
                    .solicited = (from.send_flags & IBV_SEND_SOLICITED) != 0};
  const auto& atomic = from.wr.atomic;
  if (type == IBV_QPT_UD) {
    to.destination = Real(from.wr.ud.ah).To(from.wr.ud.remote_qpn, from.wr.ud.remote_qkey);
  } else if (to.opcode == Opcode::kFetchAdd || to.opcode == Opcode::kCompareSwap) {
    to.remote = {atomic.remote_addr, atomic.rkey};
    to.compare = atomic.compare_add;
    to.swap_or_add = to.opcode == Opcode::kFetchAdd ? atomic.compare_add : atomic.swap;
  } else if (to.opcode == Opcode::kBindWindow) {
    const ibv_mw_bind_info& range = from.bind_mw.bind_info;
    to.local = {{range.addr, static_cast<uint32_t>(range.length), range.mr->lkey}};
    to.key = from.bind_mw.rkey;
    to.window_access = static_cast<Access>(range.mw_access_flags);
  }
  return to;
}

int PostSends(ibv_qp* qp, ibv_send_wr* next, ibv_send_wr** refused) {
  for (; next != nullptr; next = next->next) {
    SendRequest request = SendOf(*next, qp->qp_type);
    std::vector<std::byte> gathered;
    if ((next->send_flags & IBV_SEND_INLINE) != 0) {
      for (const Sge& sge : std::exchange(request.local, {})) {
        const auto* start = reinterpret_cast<const std::byte*>(sge.address);
        gathered.insert(gathered.end(), start, start + sge.length);
      }
      request.inline_data = gathered;
    }
    *refused = next;
    if (const int error = Outcome(Real(qp).PostSend(request))) return error;
  }
  return 0;
}

int BindWindow(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  window->rkey = ibv_inc_rkey(window->rkey);
  ibv_send_wr request = {.opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
  request.bind_mw = {window, window->rkey, bind->bind_info};
  return Outcome(Real(qp).PostSend(SendOf(request, qp->qp_type)));
}

// The suite posts one at a time.
template <typename Queue>
int PostReceive(Queue* queue, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
  return Outcome(Real(queue).PostReceive({request->wr_id, SgesOf(*request)}));
}

ibv_wc_opcode OpcodeOf(const Completion& completion) {
  if (completion.received) {
    return completion.opcode == Opcode::kWriteWithImmediate ? IBV_WC_RECV_RDMA_WITH_IMM
                                                            : IBV_WC_RECV;
  }
  // In the order of Opcode.
  constexpr ibv_wc_opcode kSent[] = {IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND,
                                     IBV_WC_SEND,       IBV_WC_RDMA_READ,  IBV_WC_COMP_SWAP,
                                     IBV_WC_FETCH_ADD,  IBV_WC_LOCAL_INV,  IBV_WC_BIND_MW};
  const auto index = static_cast<size_t>(completion.opcode);
  return index < std::size(kSent) ? kSent[index] : IBV_WC_SEND;
}

// The suite polls for one at a time.
int Poll(ibv_cq* cq, int /*room*/, ibv_wc* to) {
  Completion from;
  const absl::StatusOr<size_t> count = Real(cq).Poll({&from, 1});
  if (!count.ok()) return -1;
  if (*count == 0) return 0;
  *to = {from.id, static_cast<ibv_wc_status>(from.status), OpcodeOf(from)};
  to->byte_len = from.length;
  to->imm_data = from.immediate;
  to->qp_num = from.qp_number;
  to->src_qp = from.source_qp;
  to->pkey_index = from.pkey_index;
  if (!from.received) return 1;
  if (from.has_grh) to->wc_flags |= IBV_WC_GRH;
  if (from.opcode == Opcode::kSendWithInvalidate) {
    to->wc_flags |= IBV_WC_WITH_INV;
  } else if (from.opcode != Opcode::kSend) {
    to->wc_flags |= IBV_WC_WITH_IMM;
  }
  return 1;
}

}  // namespace

void AddWorkOperations(verbs_context& context) {
  ibv_context_ops& operations = context.context.ops;
  operations.post_send = PostSends;
  operations.bind_mw = BindWindow;
  operations.post_recv = PostReceive<ibv_qp>;
  operations.post_srq_recv = PostReceive<ibv_srq>;
  operations.poll_cq = Poll;
  operations.req_notify_cq = [](ibv_cq* cq, int solicited_only) {
    return Outcome(Real(cq).Arm(solicited_only != 0));
  };
}

}  // namespace vrnic::adapter
