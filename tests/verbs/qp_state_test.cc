// The QP state machine (IBA 10.3.1).
#include <bit>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

// Everything that a query reports of a connected QP, in a form that can be compared.
std::vector<uint32_t> Snapshot(const Endpoint& endpoint) {
  const ibv_qp_attr now = endpoint.Query();
  return {now.qp_state,  now.path_mtu,           now.rq_psn,        now.sq_psn,  now.dest_qp_num,
          now.port_num,  now.qp_access_flags,    now.max_rd_atomic, now.timeout, now.retry_cnt,
          now.rnr_retry, now.max_dest_rd_atomic, now.min_rnr_timer, now.qkey,    now.pkey_index};
}

void ExpectRefused(const Endpoint& endpoint, const Change& change, int error = EINVAL) {
  const std::vector<uint32_t> before = Snapshot(endpoint);
  EXPECT_EQ(endpoint.TryModify(change), error);
  EXPECT_EQ(Snapshot(endpoint), before);
}

// Brings a QP into any state, connected to itself.
void Enter(const Endpoint& endpoint, ibv_qp_state state) {
  endpoint.MoveTo(IBV_QPS_RESET);
  endpoint.Connect(endpoint.PeerFor(endpoint), {}, state);
  if (state == IBV_QPS_SQD || state == IBV_QPS_ERR) endpoint.MoveTo(state);
  if (state == IBV_QPS_SQE) {
    const Destination self = endpoint.DestinationOf(endpoint);
    endpoint.Run(Send({PieceOf(&self, 1)}).To(self));
  }
  ASSERT_EQ(endpoint.state(), state);
}

std::vector<ibv_qp_type> QpTypes() {
  std::vector<ibv_qp_type> types = {IBV_QPT_RC};
  if (TheCard().Has(Feature::kUc)) types.push_back(IBV_QPT_UC);
  if (TheCard().Has(Feature::kUd)) types.push_back(IBV_QPT_UD);
  return types;
}

TEST_F(OneDevice, OnlyTheTransitionsOfTheStateDiagramAreAllowed) {
  SKIP_UNLESS(Feature::kQpSteps);
  constexpr const char* kAllowed[] = {
      // To Reset, Init, RTR, RTS, SQD, SQ error, Error. A step of the way up is marked '+'.
      "x+.....",  // From Reset.
      "xx+...x",  // From Init.
      "x..+..x",  // From RTR.
      "x..xx.x",  // From RTS.
      "x..xx.x",  // From SQD.
      "x..x..x",  // From SQ error.
      "x.....x",  // From Error.
  };
  for (const ibv_qp_type type : QpTypes()) {
    const Endpoint endpoint(near(), {.type = type});
    for (int from = IBV_QPS_RESET; from <= IBV_QPS_ERR; ++from) {
      // RC goes straight to Error.
      if (from == IBV_QPS_SQE && (type == IBV_QPT_RC || !TheCard().Has(Feature::kSqError)))
        continue;
      for (int to = IBV_QPS_RESET; to <= IBV_QPS_ERR; ++to) {
        SCOPED_TRACE(testing::Message() << "type " << type << " from " << from << " to " << to);
        if (endpoint.state() != from) Enter(endpoint, static_cast<ibv_qp_state>(from));
        Change change = endpoint.StepTo(static_cast<ibv_qp_state>(to), endpoint.PeerFor(endpoint));
        const char rule = kAllowed[from][to];
        if (rule == '.') ExpectRefused(endpoint, change);
        if (rule != '+') change.mask = IBV_QP_STATE;
        EXPECT_EQ(endpoint.TryModify(change), rule == '.' ? EINVAL : 0);
        EXPECT_EQ(endpoint.state(), rule == '.' ? from : to);
      }
    }
  }
}

TEST_F(OneDevice, EachStepNeedsAllItsAttributesAndTakesNoStrangeOne) {
  SKIP_UNLESS(Feature::kQpSteps);
  for (const ibv_qp_type type : QpTypes()) {
    const Endpoint endpoint(near(), {.type = type});
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      const Change step = endpoint.StepTo(state, endpoint.PeerFor(endpoint));
      for (int bit = IBV_QP_STATE << 1; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
        SCOPED_TRACE(testing::Message() << "type " << type << " to " << state << ", bit " << bit);
        if (step.mask & bit) ExpectRefused(endpoint, {step.attributes, step.mask & ~bit});
      }
      const int strange = state == IBV_QPS_RTS ? IBV_QP_RQ_PSN : IBV_QP_SQ_PSN;
      ExpectRefused(endpoint, {step.attributes, step.mask | strange});
      ExpectRefused(endpoint, {step.attributes, step.mask | IBV_QP_CAP});
      endpoint.Modify(step);
    }
  }
}

TEST_F(OneDevice, AttributeOutOfRangeRefusesTheWholeStep) {
  SKIP_UNLESS(Feature::kQpSteps);
  const Endpoint endpoint(near());
  const ibv_device_attr& limits = near().limits();
  const auto expect_refused = [&](ibv_qp_state state, const char* flaw, auto spoil) {
    SCOPED_TRACE(flaw);
    Change step = endpoint.StepTo(state, endpoint.PeerFor(endpoint));
    spoil(step.attributes);
    ExpectRefused(endpoint, step);
  };

  expect_refused(IBV_QPS_INIT, "port 0", [](ibv_qp_attr& a) { a.port_num = 0; });
  expect_refused(IBV_QPS_INIT, "port", [&](ibv_qp_attr& a) { a.port_num += limits.phys_port_cnt; });
  expect_refused(IBV_QPS_INIT, "P_Key", [&](ibv_qp_attr& a) { a.pkey_index = limits.max_pkeys; });
  Enter(endpoint, IBV_QPS_INIT);
  expect_refused(IBV_QPS_RTR, "MTU", [](ibv_qp_attr& a) { a.path_mtu = ibv_mtu{}; });
  expect_refused(IBV_QPS_RTR, "path's port", [](ibv_qp_attr& a) { a.ah_attr.port_num = 0; });
  expect_refused(IBV_QPS_RTR, "responder resources",
                 [&](ibv_qp_attr& a) { a.max_dest_rd_atomic = limits.max_qp_rd_atom + 1; });
  Enter(endpoint, IBV_QPS_RTR);
  expect_refused(IBV_QPS_RTS, "initiator depth",
                 [&](ibv_qp_attr& a) { a.max_rd_atomic = limits.max_qp_init_rd_atom + 1; });
}

TEST_F(OneDevice, QueryReturnsWhatWasSet) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [endpoint, other] = UnconnectedPair({.depth = 50, .sges = 3, .signal_all = true});
  Peer peer = endpoint.PeerFor(other);
  peer.route.grh.traffic_class = 0x28;
  endpoint.Connect(peer, {.mtu = IBV_MTU_512,
                          .access = IBV_ACCESS_REMOTE_READ,
                          .send_psn = 0xabcdef,
                          .receive_psn = 0,
                          .timeout = 19,
                          .retries = 5,
                          .rnr_timer = 9,
                          .rnr_retries = 3,
                          .initiator_depth = 2,
                          .responder_resources = 8});

  ibv_qp_attr now = {};
  ibv_qp_init_attr creation = {};
  ASSERT_EQ(ibv_query_qp(endpoint.qp(), &now, (IBV_QP_DEST_QPN << 1) - 1, &creation), 0);
  EXPECT_EQ(now.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(now.cur_qp_state, IBV_QPS_RTS);
  EXPECT_EQ(now.path_mtu, IBV_MTU_512);
  EXPECT_EQ(now.qp_access_flags & kRemoteAccess, IBV_ACCESS_REMOTE_READ);
  EXPECT_EQ(now.sq_psn, 0xabcdef);
  EXPECT_EQ(now.rq_psn, 0);
  EXPECT_EQ(now.dest_qp_num, other.number());
  EXPECT_EQ(now.timeout, 19);
  EXPECT_EQ(now.retry_cnt, 5);
  EXPECT_EQ(now.min_rnr_timer, 9);
  EXPECT_EQ(now.rnr_retry, 3);
  EXPECT_EQ(now.max_rd_atomic, 2);
  EXPECT_EQ(now.max_dest_rd_atomic, 8);
  EXPECT_EQ(now.port_num, kPort);
  EXPECT_EQ(now.ah_attr.is_global, 1);
  EXPECT_EQ(now.ah_attr.grh.sgid_index, peer.route.grh.sgid_index);
  EXPECT_EQ(now.ah_attr.grh.traffic_class, 0x28);
  EXPECT_THAT(now.ah_attr.grh.dgid.raw, testing::ElementsAreArray(peer.route.grh.dgid.raw));
  EXPECT_EQ(creation.sq_sig_all, 1);
  EXPECT_EQ(creation.cap.max_recv_wr, std::bit_ceil(endpoint.granted().max_recv_wr));
  EXPECT_EQ(creation.cap.max_recv_sge, endpoint.granted().max_recv_sge);
}

TEST_F(OneDevice, AccessCanBeWithdrawnInRts) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(2);
  const Region target = far().Register(2);

  EXPECT_THAT(sender.Run(Write({source.Piece(0, 1)}, target.At(0))), Succeeded());
  receiver.Modify({{.qp_access_flags = IBV_ACCESS_REMOTE_READ}, IBV_QP_ACCESS_FLAGS});
  EXPECT_TRUE(sender.IsRefused(Write({source.All()}, target.At(0)), IBV_WC_REM_INV_REQ_ERR));
  EXPECT_THAT(target, Holds(Slice(source.bytes(), 0, 1)));
}

TEST_P(EveryLink, QpInRtrRespondsAndReportsItsFirstPacketOnce) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, receiver] = UnconnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  receiver.Connect({}, {}, IBV_QPS_INIT);
  receiver.PostReceive({target.All()});
  receiver.Modify(receiver.StepTo(IBV_QPS_RTR, receiver.PeerFor(sender)));
  sender.Connect(sender.PeerFor(receiver));

  EXPECT_THAT(sender.Run(Send({source.All()})), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(kPage));
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_EQ(far().NextEvent(), (Event{IBV_EVENT_COMM_EST, receiver.qp()}));
  EXPECT_TRUE(Carries(sender, receiver));
  EXPECT_TRUE(far().RaisesNoEvent());
}

TEST_P(EveryLink, SqdHoldsNewSendsBackAndStillReceives) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  sender.MoveTo(IBV_QPS_SQD);
  sender.PostReceive({}, 11);

  sender.Post(Write({source.All()}, target.At(0)).Id(1));
  EXPECT_THAT(receiver.Run(Send({})), Succeeded());
  EXPECT_THAT(sender.NextReceive(), Completes(11));
  EXPECT_TRUE(near().RaisesNoEvent());  // None was asked for.
  EXPECT_FALSE(sender.send_cq().Poll());
  EXPECT_THAT(target, IsUntouched());

  sender.Modify({{.qp_state = IBV_QPS_SQD, .retry_cnt = 2}, IBV_QP_STATE | IBV_QP_RETRY_CNT});
  sender.MoveTo(IBV_QPS_RTS);
  EXPECT_THAT(sender.NextSend(), Completes(1));
  EXPECT_THAT(target, Holds(source.bytes()));
  EXPECT_EQ(sender.Query().retry_cnt, 2);
}

constexpr Change kDrainAndTell = {{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                                  IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY};

TEST_F(OneDevice, IdleQueueIsDrainedAtOnce) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, receiver] = ConnectedPair();
  sender.Modify(kDrainAndTell);
  EXPECT_EQ(near().NextEvent(), (Event{IBV_EVENT_SQ_DRAINED, sender.qp()}));
  EXPECT_EQ(sender.Query().sq_draining, 0);
}

TEST_P(EveryLink, QueueIsDrainedOnlyWhenStartedWorkHasFinished) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, receiver] = ConnectedPair();
  const uint32_t first_psn = sender.Query().sq_psn;
  // The WRITE's completion shows that the SEND, posted with it, has been taken up.
  sender.PostAll({Write({}, Remote{}), Send({}).Id(1)});
  EXPECT_THAT(sender.NextSend(), Succeeded());
  WaitAWhile();

  sender.Modify(kDrainAndTell);
  sender.Post(Write({}, Remote{}).Id(2));
  EXPECT_EQ(sender.Query().sq_draining, 1);
  EXPECT_TRUE(near().RaisesNoEvent());

  receiver.PostReceive({});
  EXPECT_THAT(sender.NextSend(), Completes(1));
  EXPECT_EQ(near().NextEvent(), (Event{IBV_EVENT_SQ_DRAINED, sender.qp()}));
  EXPECT_EQ(sender.Query().sq_draining, 0);
  EXPECT_EQ(sender.Query().sq_psn, first_psn + 2);
  EXPECT_TRUE(sender.send_cq().StaysEmpty());
}

TEST_P(EveryLink, ErrorStateFlushesEverythingInOrderAndRaisesNoEvent) {
  SKIP_UNLESS(Feature::kRnr);
  auto [sender, receiver] = ConnectedPair();
  for (uint64_t id = 0; id < 16; ++id) sender.PostReceive({}, id);
  sender.PostAll({Send({}).Id(1), Send({}).Id(2).Unsignalled(), Read({}, Remote{}).Id(3)});

  sender.MoveTo(IBV_QPS_ERR);
  for (uint64_t id = 0; id < 16; ++id) EXPECT_THAT(sender.NextReceive(), Flushes(id));
  for (uint64_t id : {1, 2, 3}) EXPECT_THAT(sender.NextSend(), Flushes(id));
  EXPECT_TRUE(near().RaisesNoEvent());
  EXPECT_FALSE(sender.receive_cq().Poll());
  EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
}

TEST_P(EveryLink, WorkPostedInErrorIsFlushedToo) {
  SKIP_UNLESS(Feature::kPostingInError);
  auto [sender, receiver] = ConnectedPair();
  const Region source = near().RegisterNoise(kPage);
  const Region target = far().Register(kPage);
  sender.MoveTo(IBV_QPS_ERR);

  for (uint64_t id : {1, 2}) {
    EXPECT_THAT(sender.Run(Write({source.All()}, target.At(0)).Id(id).Unsignalled()), Flushes(id));
    sender.PostReceive({}, id);
    EXPECT_THAT(sender.NextReceive(), Flushes(id));
  }
  EXPECT_THAT(target, IsUntouched());
}

TEST_P(EveryLink, WorkPostedAfterAnUnnoticedErrorIsFlushed) {
  auto [sender, receiver] = ConnectedPair();
  ASSERT_THAT(sender.Run(Write({PieceOf(&sender, 8)}, Remote{})), HasStatus(IBV_WC_LOC_PROT_ERR));
  for (uint64_t id : {1, 2}) {
    EXPECT_THAT(sender.Run(Send({}).Id(id).Unsignalled()), Flushes(id));
    sender.PostReceive({}, id);
    EXPECT_THAT(sender.NextReceive(), Flushes(id));
  }
}

TEST_F(OneDevice, ReceivesPostedInInitAreFlushedByError) {
  const Endpoint endpoint(near());
  endpoint.Connect({}, {}, IBV_QPS_INIT);
  endpoint.PostReceive({}, 1);
  endpoint.MoveTo(IBV_QPS_ERR);
  EXPECT_THAT(endpoint.NextReceive(), Flushes(1));
}

TEST_P(EveryLink, ResetForgetsPostedWorkWithoutCompletingIt) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, receiver] = ConnectedPair();
  const Region forgotten = near().Register(kPage);
  ASSERT_TRUE(Carries(sender, receiver));
  sender.PostReceive({forgotten.All()}, 1);
  sender.Post(Send({}).Id(2));

  // New PSNs, as a packet of the old connection may still be on its way.
  Reconnect(sender, receiver, {.send_psn = 0x5000, .receive_psn = 0x5000});
  EXPECT_TRUE(sender.send_cq().StaysEmpty());
  EXPECT_TRUE(Carries(sender, receiver));
  sender.PostReceive({}, 3);
  EXPECT_THAT(receiver.Run(Send({})), Succeeded());
  EXPECT_THAT(sender.NextReceive(), Completes(3));
}

TEST_P(EveryLink, FailedQpCanBeResetAndGivenAnotherPeer) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [sender, first] = ConnectedPair({}, {.rnr_retries = 0});
  ASSERT_THAT(sender.Run(Send({})), HasStatus(IBV_WC_RNR_RETRY_EXC_ERR));

  const Endpoint second = NewEndpoint(far());
  sender.MoveTo(IBV_QPS_RESET);
  Connect(sender, second);
  EXPECT_TRUE(Carries(sender, second));
}

TEST_P(EveryPath, QpsCanBeDestroyedInTheMiddleOfATransfer) {
  const Region local = near().RegisterNoise(256 * kPage);
  const Region remote = far().Register(local.size());
  for (const bool sender_first : {true, false}) {
    auto [sender, receiver] = ConnectedPair();
    for (int i = 0; i < 16; ++i) {
      sender.PostAll({Write({local.All()}, remote.At(0)), Read({local.All()}, remote.At(0))});
    }
    (sender_first ? sender : receiver).DestroyQp();
  }
  auto [sender, receiver] = ConnectedPair();
  EXPECT_TRUE(Carries(sender, receiver));
}

}  // namespace
}  // namespace vrnic::test
