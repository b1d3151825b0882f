// The UDP port space, and multicast.
#include "tests/cm/fixture.h"

namespace vrnic::test {
namespace {

TEST(Datagrams, ConnectingFindsTheServersQp) {
  for (const char* host : {kSecondDevice, "::1"}) {
    Pair pair(host, RDMA_PS_UDP);
    EXPECT_EQ(pair.Request(host, nullptr, Parameters("who")).private_data, Padded("who", 180));
    pair.Establish(Parameters("me"));
    EXPECT_EQ(pair.reply.private_data, Padded("me", 136));
    EXPECT_EQ(pair.reply.param.ud.qkey, uint32_t{RDMA_UDP_QKEY});
    pair.client.SendTo(pair.reply.param.ud, "datagram");
    EXPECT_EQ(pair.server->Receive(), "datagram");
  }
}

TEST(Datagrams, ARejectionIsUnreachableWithStatus2) {
  Pair pair(kFirstDevice, RDMA_PS_UDP);
  pair.Request();
  ASSERT_EQ(rdma_reject(pair.server->get(), "no", 2), 0);
  const Event event = pair.client_channel.Next();
  EXPECT_THAT(event, IsEvent(RDMA_CM_EVENT_UNREACHABLE, 2));
  EXPECT_EQ(event.private_data, Padded("no", 136));
}

TEST(Datagrams, AListenerInTheTcpSpaceIsNoListener) {
  const Pair pair;
  Id client(pair.client_channel, RDMA_PS_UDP);
  EXPECT_EQ(client.SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, uint8_t{14}), EINVAL);
  client.Prepare(pair.client_channel, kFirstDevice, pair.listener.port());
  ASSERT_EQ(rdma_connect(client.get(), nullptr), 0);
  EXPECT_THAT(pair.client_channel.Next(), IsEvent(RDMA_CM_EVENT_UNREACHABLE, 1));
}

// A group's datagrams stay inside the daemon, and those from loopback inside the namespace.
constexpr char kGroup[] = "239.255.0.1";

TEST(Multicast, EveryMemberGetsTheDatagram) {
  const Channel channel;
  Id first(channel, RDMA_PS_UDP), second(channel, RDMA_PS_UDP);
  Event joined{};
  for (const auto& [id, host] :
       {std::pair(&first, kFirstDevice), std::pair(&second, kSecondDevice)}) {
    ASSERT_EQ(id->Bind(host), 0);
    id->MakeQp();
    ASSERT_EQ(rdma_join_multicast(id->get(), Address(kGroup).get(), id), 0);
    joined = channel.Next();
    ASSERT_THAT(joined, IsEvent(RDMA_CM_EVENT_MULTICAST_JOIN));
    EXPECT_EQ(joined.param.ud.private_data, id);
    EXPECT_EQ(joined.param.ud.qp_num, 0xffffffU);
  }
  second.SendTo(joined.param.ud, "to all");
  for (const Id* id : {&first, &second}) {
    EXPECT_EQ(id->Receive(), "to all");
    EXPECT_EQ(rdma_leave_multicast(id->get(), Address(kGroup).get()), 0);
  }
}

TEST(Multicast, LeavingWithdrawsTheUnreadJoin) {
  const Channel channel;
  const Id id(channel, RDMA_PS_UDP);
  ASSERT_EQ(id.Bind(kFirstDevice), 0);
  ASSERT_EQ(rdma_join_multicast(id.get(), Address(kGroup).get(), nullptr), 0);
  EXPECT_TRUE(channel.Readable());
  EXPECT_EQ(rdma_leave_multicast(id.get(), Address(kGroup).get()), 0);
  EXPECT_FALSE(channel.Readable());
}

TEST(Multicast, OnlyAUdIdWithADeviceJoinsAndOnlyAGroup) {
  const Channel channel;
  const Id reliable(channel), datagram(channel, RDMA_PS_UDP);
  ASSERT_EQ(reliable.Bind(kFirstDevice), 0);
  EXPECT_EQ(ErrnoOf(rdma_join_multicast(reliable.get(), Address(kGroup).get(), nullptr)), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_join_multicast(datagram.get(), Address(kGroup).get(), nullptr)), EINVAL);
  ASSERT_EQ(datagram.Bind(kFirstDevice), 0);
  EXPECT_EQ(ErrnoOf(rdma_join_multicast(datagram.get(), Address(kSecondDevice).get(), nullptr)),
            EINVAL);
}

}  // namespace
}  // namespace vrnic::test
