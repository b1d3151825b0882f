// Making, refusing and ending connections.
#include "tests/cm/fixture.h"

namespace vrnic::test {
namespace {

TEST(Connecting, EachEndLearnsTheOthersParametersAndItsQpGetsThem) {
  Pair pair;
  rdma_conn_param asked = Parameters("hello");
  asked.responder_resources = 3;
  asked.initiator_depth = 5;
  asked.retry_count = 6;
  asked.rnr_retry_count = 2;
  const Event request = pair.Request(kFirstDevice, kSecondDevice, asked);
  EXPECT_EQ(request.listen_id, pair.listener.get());
  EXPECT_EQ(request.private_data, Padded("hello", 56));
  EXPECT_EQ(request.param.conn.responder_resources, 5);
  EXPECT_EQ(request.param.conn.initiator_depth, 3);
  EXPECT_EQ(request.param.conn.qp_num, pair.client->qp->qp_num);

  rdma_conn_param granted = Parameters("welcome");
  granted.responder_resources = 4;
  granted.initiator_depth = 2;
  granted.rnr_retry_count = 200;
  pair.Establish(granted);
  EXPECT_EQ(pair.reply.private_data, Padded("welcome", 196));
  const ibv_qp_attr client = pair.client.QueryQp();
  const ibv_qp_attr server = pair.server->QueryQp();
  EXPECT_EQ(client.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(client.dest_qp_num, (*pair.server)->qp->qp_num);
  EXPECT_EQ(client.max_rd_atomic, 4);
  EXPECT_EQ(client.max_dest_rd_atomic, 2);
  EXPECT_EQ(client.rnr_retry, 7);
  EXPECT_EQ(server.rnr_retry, 2);
  EXPECT_EQ(client.sq_psn, server.rq_psn);
  for (const ibv_qp_attr& each : {client, server}) {
    EXPECT_EQ(each.retry_cnt, 6);
    EXPECT_EQ(each.timeout, 19);
    EXPECT_EQ(each.path_mtu, IBV_MTU_4096);
  }
}

TEST(Connecting, OptionsReachTheQps) {
  Pair pair;
  ASSERT_EQ(pair.client.SetOption(RDMA_OPTION_ID_TOS, uint8_t{0x68}), 0);
  ASSERT_EQ(pair.client.SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{14}), 0);
  EXPECT_EQ(pair.client.SetOption(RDMA_OPTION_ID_TOS, 0x68), EINVAL);
  EXPECT_EQ(pair.client.SetOption(99, 0), ENOSYS);
  pair.Request();
  ASSERT_EQ(pair.server->SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{17}), 0);
  pair.Establish();
  EXPECT_EQ(pair.client.QueryQp().timeout, 14);
  EXPECT_EQ(pair.server->QueryQp().timeout, 17);
  EXPECT_EQ(pair.client.QueryQp().ah_attr.grh.traffic_class, 0x68);
  EXPECT_EQ(pair.server->QueryQp().ah_attr.grh.traffic_class, 0x68);
}

TEST(Connecting, PrivateDataMustFitItsMessage) {
  Pair pair;
  const std::string bytes(197, 'x');
  const auto first = [&](size_t size) { return Parameters({bytes.data(), size}); };
  pair.client.Prepare(pair.client_channel, kFirstDevice, pair.listener.port());
  rdma_conn_param parameters = first(57);
  EXPECT_EQ(ErrnoOf(rdma_connect(pair.client.get(), &parameters)), EINVAL);
  parameters = first(56);
  ASSERT_EQ(rdma_connect(pair.client.get(), &parameters), 0);
  const Event request = pair.server_channel.Next();
  EXPECT_EQ(request.private_data, bytes.substr(0, 56));
  Id server(request);
  server.MakeQp();
  EXPECT_EQ(ErrnoOf(rdma_reject(server.get(), bytes.data(), 149)), EINVAL);
  parameters = first(197);
  EXPECT_EQ(ErrnoOf(rdma_accept(server.get(), &parameters)), EINVAL);
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_REJECTED, 28));
}

TEST(Connecting, AProgramThatKeepsItsOwnQpGetsAResponseAndEstablishes) {
  Pair pair;
  ASSERT_EQ(pair.client.Resolve(kFirstDevice, pair.listener.port()), 0);
  pair.client_channel.Next();
  ASSERT_EQ(rdma_resolve_route(pair.client.get(), 1000), 0);
  pair.client_channel.Next();
  rdma_conn_param parameters = {.qp_num = 0x123456};
  ASSERT_EQ(rdma_connect(pair.client.get(), &parameters), 0);
  const Id server(pair.server_channel.Next());
  parameters.qp_num = 0x654321;
  ASSERT_EQ(rdma_accept(server.get(), &parameters), 0);
  ASSERT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_CONNECT_RESPONSE));

  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR};
  int mask = 0;
  ASSERT_EQ(rdma_init_qp_attr(pair.client.get(), &attributes, &mask), 0);
  EXPECT_EQ(attributes.dest_qp_num, 0x654321U);
  EXPECT_NE(mask & IBV_QP_AV, 0);
  EXPECT_FALSE(pair.server_channel.Readable());
  ASSERT_EQ(rdma_establish(pair.client.get()), 0);
  EXPECT_THAT(pair.server_channel.Next(), IsEvent(RDMA_CM_EVENT_ESTABLISHED));
}

TEST(Connecting, NotifyEstablishesAnAcceptedIdOnce) {
  Pair pair;
  pair.Request();
  ASSERT_EQ(rdma_accept(pair.server->get(), nullptr), 0);
  EXPECT_EQ(ErrnoOf(rdma_notify(pair.server->get(), IBV_EVENT_SQ_DRAINED)), EINVAL);
  ASSERT_EQ(rdma_notify(pair.server->get(), IBV_EVENT_COMM_EST), 0);
  EXPECT_THAT(pair.server_channel.Next(), IsEvent(RDMA_CM_EVENT_ESTABLISHED));
  EXPECT_EQ(ErrnoOf(rdma_notify(pair.server->get(), IBV_EVENT_COMM_EST)), EISCONN);
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_ESTABLISHED));
  EXPECT_FALSE(pair.server_channel.Readable());
}

TEST(Rejecting, ThePrivateDataArrivesWithStatus28) {
  Pair pair;
  pair.Request();
  ASSERT_EQ(rdma_reject(pair.server->get(), "sorry", 5), 0);
  const Event rejection = pair.client_channel.Next();
  EXPECT_THAT(rejection, IsEvent(RDMA_CM_EVENT_REJECTED, 28));
  EXPECT_EQ(rejection.private_data, Padded("sorry", 148));
  EXPECT_EQ(pair.client.QueryQp().qp_state, IBV_QPS_ERR);
}

TEST(Rejecting, APortWithNoListenerGivesStatus8) {
  const Channel channel;
  Id bound(channel), client(channel);
  ASSERT_EQ(bound.Bind(kFirstDevice), 0);
  client.Prepare(channel, kFirstDevice, bound.port());
  ASSERT_EQ(rdma_connect(client.get(), nullptr), 0);
  EXPECT_THAT(channel.Next(), IsEvent(RDMA_CM_EVENT_REJECTED, 8));
}

TEST(Rejecting, ASynchronousCallGivesEconnrefused) {
  const Channel channel;
  Id bound(channel), client(channel);
  ASSERT_EQ(bound.Bind(kFirstDevice), 0);
  ASSERT_EQ(rdma_migrate_id(client.get(), nullptr), 0);
  ASSERT_EQ(client.Resolve(kFirstDevice, bound.port()), 0);
  ASSERT_EQ(rdma_resolve_route(client.get(), 1000), 0);
  client.MakeQp();
  EXPECT_EQ(ErrnoOf(rdma_connect(client.get(), nullptr)), ECONNREFUSED);
  EXPECT_EQ(client->event->status, 8);
}

TEST(Rejecting, AListenerThatGoesRejectsTheRequestsItHasNotRead) {
  const Channel server_channel, channel;
  auto listener = std::make_unique<Id>(server_channel);
  listener->Listen(kFirstDevice);
  Id client(channel);
  client.Prepare(channel, kFirstDevice, listener->port());
  ASSERT_EQ(rdma_connect(client.get(), nullptr), 0);
  ASSERT_TRUE(server_channel.Readable(kPatienceMs));
  listener.reset();
  EXPECT_FALSE(server_channel.Readable());
  EXPECT_THAT(channel.Next(), IsEvent(RDMA_CM_EVENT_REJECTED, 28));
}

TEST(Disconnecting, BothEndsHearOfItAndThenLeaveTimewait) {
  Pair pair;
  // Timewait lasts as long as the ACK timeout.
  ASSERT_EQ(pair.client.SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{12}), 0);
  pair.Request(kFirstDevice, kSecondDevice);
  pair.Establish();
  ASSERT_EQ(rdma_disconnect(pair.client.get()), 0);
  EXPECT_THAT(pair.server_channel.Next(), IsEvent(RDMA_CM_EVENT_DISCONNECTED));
  ASSERT_EQ(rdma_disconnect(pair.server->get()), 0);
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_DISCONNECTED));
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_TIMEWAIT_EXIT));
  EXPECT_THAT(pair.server_channel.Next(), IsEvent(RDMA_CM_EVENT_TIMEWAIT_EXIT));
  EXPECT_EQ(rdma_disconnect(pair.client.get()), 0);
}

TEST(Disconnecting, DestroyingAnIdDisconnectsItsPeer) {
  Pair pair;
  pair.Request();
  pair.Establish();
  pair.server.reset();
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_DISCONNECTED));
}

}  // namespace
}  // namespace vrnic::test
