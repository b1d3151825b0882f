// The dynamically connected transport, through mlx5dv.
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>

#include "tests/verbs/fixture/mlx5_rings.h"
#include "tests/verbs/fixture/transports.h"

namespace vrnic::test {
namespace {

constexpr uint64_t kDcKey = 0x0123'4567'89ab'cdef;
constexpr int kDctToInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int kDctToRtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER;

ibv_qp* TryMakeDcQp(const Device& device, mlx5dv_dc_type type, ibv_cq* cq, ibv_srq* srq,
                    uint32_t receives = 0) {
  ibv_qp_init_attr_ex wanted = {.send_cq = cq,
                                .recv_cq = cq,
                                .srq = srq,
                                .cap = {32, receives, 1, receives},
                                .qp_type = IBV_QPT_DRIVER,
                                .comp_mask = IBV_QP_INIT_ATTR_PD,
                                .pd = device.pd(),
                                .send_ops_flags = SendOperations(IBV_QPT_DRIVER)};
  if (type == MLX5DV_DCTYPE_DCI) wanted.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  mlx5dv_qp_init_attr dc = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC, .dc_init_attr = {type}};
  if (type == MLX5DV_DCTYPE_DCT) dc.dc_init_attr.dct_access_key = kDcKey;
  return mlx5dv_create_qp(device.context(), &wanted, &dc);
}

// A DC address has only its source.
ibv_qp_attr DcAttributes(const Device& device, const Path& path = {}) {
  return AttributesFor({Route(device.Gid(GidKind::kLoopbackIpv4), {})}, path);
}

struct Dct {
  explicit Dct(const Device& on)
      : device(on),
        cq(on),
        srq(on.pd()),
        qp(Own(TryMakeDcQp(on, MLX5DV_DCTYPE_DCT, cq.get(), srq.get()), "mlx5dv_create_qp")) {
    Must(TryStep(qp.get(), IBV_QPS_INIT, kDctToInit, DcAttributes(on)), "moving to Init");
    Must(TryStep(qp.get(), IBV_QPS_RTR, kDctToRtr, DcAttributes(on)), "moving to RTR");
  }

  const Device& device;
  CompletionQueue cq;
  SharedReceiveQueue srq;
  Owned<ibv_qp> qp;
};

class Dci {
 public:
  explicit Dci(const Device& device, const Path& path = {})
      : device_(device),
        cq_(device),
        qp_(Own(TryMakeDcQp(device, MLX5DV_DCTYPE_DCI, cq_.get(), nullptr), "mlx5dv_create_qp")) {
    Restart(path);
  }

  void Restart(const Path& path = {}) const {
    const std::pair<ibv_qp_state, int> steps[] = {
        {IBV_QPS_RESET, 0},
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT},
        {IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC}};
    for (const auto& [state, mask] : steps) {
      Must(TryStep(qp(), state, mask, DcAttributes(device_, path)), "ibv_modify_qp");
    }
  }

  void Post(const Work& work, const Device& at, uint32_t number, uint64_t key = kDcKey) const {
    ibv_ah_attr route = RouteBetween(device_, at);
    const Owned<ibv_ah> ah = Own(ibv_create_ah(device_.pd(), &route), "ibv_create_ah");
    ibv_qp_ex* builder = ibv_qp_to_qp_ex(qp());
    ibv_wr_start(builder);
    work.Build(builder);
    mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(builder), ah.get(), number, key);
    Must(ibv_wr_complete(builder), "ibv_wr_complete");
  }
  void Post(const Work& work, const Dct& to) const { Post(work, to.device, to.qp->qp_num); }
  ibv_wc Next() const { return cq_.Next(); }
  ibv_wc Run(const Work& work, const Dct& to) const { return Post(work, to), Next(); }
  ibv_qp* qp() const { return qp_.get(); }

 private:
  const Device& device_;
  CompletionQueue cq_;
  Owned<ibv_qp> qp_;
};

TEST_P(EveryPath, DcInitiatorsAndTargetsMeetInAnyCombination) {
  SKIP_UNLESS(Feature::kDc);
  constexpr uint32_t kLength = 3 * kPage + 5;
  const Dci one(near());
  const Dci other(near());
  const Dct distant(far());
  const Dct close(near());
  const Region source = near().RegisterNoise(kLength);
  const Region inbox = far().Register(kLength);
  const Region written = near().Register(kLength);
  const Region copy = near().Register(kLength);
  const Region old = near().Register(8);
  const Region word = far().Register(8);

  // The first waits for its receive, and the rest wait behind it.
  one.Post(Send({source.All()}).Id(0), distant);
  one.Post(Write({source.All()}, written.At(0)).WithImmediate(7).Id(1), close);
  one.Post(Read({copy.All()}, inbox.At(0)).Id(2), distant);
  one.Post(FetchAdd(old.All(), word.At(0), 2).Id(3), distant);
  close.srq.Post({}, 8);
  EXPECT_THAT(other.Run(FetchAdd(old.All(), word.At(0), 40), distant), Succeeded());
  EXPECT_THAT(written, IsUntouched());
  distant.srq.Post({inbox.All()}, 9);
  for (uint64_t id = 0; id < 4; ++id) EXPECT_THAT(one.Next(), Completes(id));

  const ibv_wc arrival = distant.cq.Next();
  EXPECT_THAT(arrival, testing::AllOf(Completes(9), Received(kLength)));
  EXPECT_EQ(std::pair(arrival.qp_num, arrival.src_qp),
            std::pair(distant.qp->qp_num, one.qp()->qp_num));
  EXPECT_THAT(close.cq.Next(), testing::AllOf(Completes(8), Succeeded(IBV_WC_RECV_RDMA_WITH_IMM)));
  for (const Region* region : {&inbox, &written, &copy})
    EXPECT_THAT(*region, Holds(source.bytes()));
  EXPECT_EQ(std::pair(old.word(0), word.word(0)), std::pair(uint64_t{40}, uint64_t{42}));
}

TEST_P(EveryLink, DcRequestWithAWrongKeyOrNumberIsNeverAnswered) {
  SKIP_UNLESS(Feature::kDc);
  const Dct target(far());
  const Endpoint connected(far());
  const Dci initiator(near());
  const Region source = near().RegisterNoise(100);
  const Region region = far().Register(100);
  const Work write = Write({source.All()}, region.At(0));
  const uint32_t number = target.qp->qp_num;
  for (const auto& [to, key] :
       {std::pair(number, kDcKey ^ 1), std::pair(number, kDcKey ^ (uint64_t{1} << 63)),
        std::pair(connected.number(), kDcKey), std::pair(0xab'cdefU, kDcKey)}) {
    initiator.Restart({.timeout = 8, .retries = 0});
    initiator.Post(write, far(), to, key);
    EXPECT_THAT(initiator.Next(), HasStatus(IBV_WC_RETRY_EXC_ERR));
  }
  EXPECT_THAT(region, IsUntouched());
  initiator.Restart();
  EXPECT_THAT(initiator.Run(write, target), Succeeded());
  EXPECT_THAT(region, Holds(source.bytes()));
}

TEST_P(EveryLink, DcTargetServesOnAfterAnInitiatorsMistake) {
  SKIP_UNLESS(Feature::kDc);
  const Dct target(far());
  const Dci initiator(near());
  const Region source = near().RegisterNoise(100);
  const Region region = far().Register(50);
  initiator.Post(Write({source.All()}, region.At(0)).Id(1), target);
  initiator.Post(Write({source.Piece(0, 50)}, region.At(0)).Id(2), target);
  EXPECT_THAT(initiator.Next(), Ends(1, IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(initiator.Next(), Flushes(2));
  EXPECT_EQ(StateOf(initiator.qp()), IBV_QPS_ERR);

  initiator.Restart({.rnr_timer = 1, .rnr_retries = 0});
  EXPECT_THAT(initiator.Run(Send({}), target), HasStatus(IBV_WC_RNR_RETRY_EXC_ERR));
  initiator.Restart();
  for (const uint64_t id : {1, 2}) target.srq.Post({region.All()}, id);
  EXPECT_THAT(initiator.Run(Send({source.All()}), target), HasStatus(IBV_WC_REM_INV_REQ_ERR));
  EXPECT_THAT(target.cq.Next(), Ends(1, IBV_WC_LOC_LEN_ERR));
  EXPECT_THAT(region, IsUntouched());

  initiator.Restart();
  EXPECT_THAT(initiator.Run(Send({source.Piece(0, 50)}), target), Succeeded());
  EXPECT_THAT(target.cq.Next(), Completes(2));
  EXPECT_EQ(StateOf(target.qp.get()), IBV_QPS_RTR);
  EXPECT_TRUE(far().RaisesNoEvent());
}

TEST_P(EveryLink, DcInitiatorThatFailsInTheMiddleOfASendAbortsTheReceive) {
  SKIP_UNLESS(Feature::kDc);
  constexpr uint32_t kLength = 3 << 20;  // More than one burst.
  const Dct target(far());
  const Dci initiator(near());
  const Region source = near().Register(kLength, {.access = IBV_ACCESS_ON_DEMAND});
  const Region inbox = far().Register(kLength);
  Must(mprotect(source.data() + kLength - kPage, kPage, PROT_NONE), "mprotect");
  target.srq.Post({inbox.All()}, 7);
  EXPECT_THAT(initiator.Run(Send({source.All()}), target), HasStatus(IBV_WC_LOC_PROT_ERR));
  EXPECT_EQ(BytesOf(DirectCq(target.cq.get()).PeekCqe())[offsetof(mlx5_err_cqe, vendor_err_synd)],
            0x99);
  EXPECT_THAT(target.cq.Next(), Ends(7, IBV_WC_REM_ABORT_ERR));
  EXPECT_EQ(StateOf(target.qp.get()), IBV_QPS_RTR);
}

TEST_F(OneDevice, DcQpsFollowTheDriversRules) {
  SKIP_UNLESS(Feature::kDc);
  const CompletionQueue cq(near());
  const SharedReceiveQueue srq(near().pd());
  EXPECT_EQ(Refusal(TryMakeDcQp(near(), MLX5DV_DCTYPE_DCT, cq.get(), nullptr)), EINVAL);
  EXPECT_EQ(Refusal(TryMakeDcQp(near(), MLX5DV_DCTYPE_DCI, cq.get(), nullptr, 1)), EINVAL);

  const Owned<ibv_qp> dct =
      Own(TryMakeDcQp(near(), MLX5DV_DCTYPE_DCT, cq.get(), srq.get()), "mlx5dv_create_qp");
  ibv_qp_attr attributes = DcAttributes(near());
  ibv_qp_init_attr creation = {};
  ASSERT_EQ(TryStep(dct.get(), IBV_QPS_INIT, kDctToInit, attributes), 0);
  EXPECT_EQ(dct->qp_num, 0U);
  EXPECT_EQ(ibv_query_qp(dct.get(), &attributes, IBV_QP_STATE, &creation), EINVAL);
  EXPECT_EQ(TryStep(dct.get(), IBV_QPS_RTR, kDctToRtr | IBV_QP_RQ_PSN, attributes), EINVAL);
  ASSERT_EQ(TryStep(dct.get(), IBV_QPS_RTR, kDctToRtr, attributes), 0);
  EXPECT_NE(dct->qp_num, 0U);
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_RTS, IBV_QPS_ERR}) {
    EXPECT_EQ(TryStep(dct.get(), state, 0, attributes), EINVAL) << state;
  }
  EXPECT_EQ(ibv_query_qp(dct.get(), &attributes, IBV_QP_SQ_PSN, &creation), EINVAL);

  const Dci dci(near());
  EXPECT_EQ(TryStep(dci.qp(), IBV_QPS_SQD, 0, attributes), EINVAL);
  EXPECT_EQ(TryStep(dci.qp(), IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS, attributes), EINVAL);
}

}  // namespace
}  // namespace vrnic::test
