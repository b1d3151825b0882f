// Copies numbered records with RDMA WRITE over the first device, and moves to the second if that
// fails. It has the bug that docs/testing-failover.md finds.
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { kRails = 2, kRecords = 1000 };

static struct {
  int source[kRecords];
  int target[kRecords];
} memory;

// One device, with a QP that is connected to itself.
struct Rail {
  struct ibv_cq* cq;
  struct ibv_mr* mr;
  struct ibv_qp* qp;
};

static void Require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static void Connect(struct ibv_qp* qp) {
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                             .port_num = 1,
                             .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = qp->qp_num,
                             .ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
                             .timeout = 12,
                             .retry_cnt = 7};
  Require(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0, "ibv_query_gid");
  int mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  Require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0, "Init");

  attr.qp_state = IBV_QPS_RTR;
  mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER;
  Require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0, "RTR");

  attr.qp_state = IBV_QPS_RTS;
  mask = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC;
  Require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0, "RTS");
}

static struct Rail Open(struct ibv_device* device) {
  struct ibv_context* context = ibv_open_device(device);
  Require(context, "ibv_open_device");
  struct ibv_pd* pd = ibv_alloc_pd(context);
  Require(pd, "ibv_alloc_pd");
  struct Rail rail = {.cq = ibv_create_cq(context, 2, NULL, NULL, 0),
                      .mr = ibv_reg_mr(pd, &memory, sizeof memory,
                                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)};
  Require(rail.cq && rail.mr, "ibv_create_cq or ibv_reg_mr");
  struct ibv_qp_init_attr init = {.send_cq = rail.cq,
                                  .recv_cq = rail.cq,
                                  .cap = {.max_send_wr = 1, .max_send_sge = 1},
                                  .qp_type = IBV_QPT_RC,
                                  .sq_sig_all = 1};
  rail.qp = ibv_create_qp(pd, &init);
  Require(rail.qp, "ibv_create_qp");
  Connect(rail.qp);
  return rail;
}

static bool Write(const struct Rail* rail, int record) {
  struct ibv_sge sge = {(uintptr_t)&memory.source[record], sizeof(int), rail->mr->lkey};
  struct ibv_send_wr* refused = NULL;
  struct ibv_send_wr request = {.sg_list = &sge,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .wr.rdma = {(uintptr_t)&memory.target[record], rail->mr->rkey}};
  Require(ibv_post_send(rail->qp, &request, &refused) == 0, "ibv_post_send");
  struct ibv_wc completion;
  int polled = 0;
  while (polled == 0) polled = ibv_poll_cq(rail->cq, 1, &completion);
  Require(polled == 1, "ibv_poll_cq");
  if (completion.status == IBV_WC_SUCCESS) return true;
  printf("record %d: %s\n", record, ibv_wc_status_str(completion.status));
  return false;
}

int main(void) {
  int count = 0;
  struct ibv_device** devices = ibv_get_device_list(&count);
  Require(count >= kRails, "two devices");
  const struct Rail rails[kRails] = {Open(devices[0]), Open(devices[1])};

  int rail = 0;
  for (int record = 0; record < kRecords; ++record) {
    memory.source[record] = record + 1;
    if (!Write(&rails[rail], record)) Require(++rail < kRails, "a rail that works");
  }

  int arrived = 0;
  for (int record = 0; record < kRecords; ++record) arrived += memory.target[record] == record + 1;
  printf("%d of %d records arrived, the last on rail %d\n", arrived, kRecords, rail);
  return arrived == kRecords ? 0 : 1;
}
