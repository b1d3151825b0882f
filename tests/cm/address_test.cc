// Ports, addresses, and the devices that they lead to.
#include "tests/cm/fixture.h"

namespace vrnic::test {
namespace {

TEST(Binding, AnAddressPicksItsDeviceAndAWildcardNone) {
  const Channel channel;
  const Id first(channel), second(channel), wildcard(channel);
  ASSERT_EQ(first.Bind(kFirstDevice), 0);
  ASSERT_EQ(second.Bind(kSecondDevice), 0);
  ASSERT_EQ(wildcard.Bind("0.0.0.0"), 0);
  EXPECT_EQ(first.device(), "mlx5_0");
  EXPECT_EQ(second.device(), "mlx5_1");
  EXPECT_EQ(second->port_num, 1);
  EXPECT_EQ(wildcard->verbs, nullptr);
  EXPECT_GE(wildcard.port(), 32768);
  EXPECT_EQ(first.Bind(kFirstDevice), EINVAL);
}

TEST(Binding, APortIsTakenForItsAddressAndSpaceUntilTheIdGoes) {
  const Channel channel;
  auto holder = std::make_unique<Id>(channel);
  ASSERT_EQ(holder->Bind(kFirstDevice), 0);
  const uint16_t port = holder->port();
  const Id id(channel);
  EXPECT_EQ(id.Bind(kFirstDevice, port), EADDRINUSE);
  EXPECT_EQ(id.Bind("0.0.0.0", port), EADDRNOTAVAIL);
  EXPECT_EQ(id.Bind("::", port), EADDRNOTAVAIL);
  EXPECT_EQ(Id(channel).Bind(kSecondDevice, port), 0);
  EXPECT_EQ(Id(channel, RDMA_PS_UDP).Bind(kFirstDevice, port), 0);
  holder.reset();
  EXPECT_EQ(id.Bind(kFirstDevice, port), 0);
}

TEST(Binding, IdsThatReuseAnAddressShareAPortButCannotListenOnIt) {
  const Channel channel;
  const Id first(channel), second(channel);
  for (const Id* id : {&first, &second}) ASSERT_EQ(id->SetOption(RDMA_OPTION_ID_REUSEADDR, 1), 0);
  ASSERT_EQ(first.Bind(kFirstDevice), 0);
  ASSERT_EQ(second.Bind(kFirstDevice, first.port()), 0);
  EXPECT_EQ(ErrnoOf(rdma_listen(first.get(), 0)), EADDRINUSE);
  EXPECT_EQ(first.SetOption(RDMA_OPTION_ID_REUSEADDR, 0), EINVAL);
}

TEST(Binding, AnIpv6WildcardThatKeepsToItsFamilyLeavesIpv4Alone) {
  const Channel channel, client_channel;
  const Id ipv6(channel), ipv4(channel);
  ASSERT_EQ(ipv6.SetOption(RDMA_OPTION_ID_AFONLY, 1), 0);
  ipv6.Listen("::");
  EXPECT_EQ(ipv6.SetOption(RDMA_OPTION_ID_AFONLY, 0), EINVAL);
  ASSERT_EQ(ipv4.Bind("0.0.0.0", ipv6.port()), 0);
  Id client(client_channel);
  client.Prepare(client_channel, kFirstDevice, ipv6.port());
  ASSERT_EQ(rdma_connect(client.get(), nullptr), 0);
  EXPECT_EQ(client_channel.Next().event, RDMA_CM_EVENT_REJECTED);
}

TEST(Binding, ListeningBindsAnUnboundIdToTheWildcard) {
  const Channel channel;
  const Id id(channel);
  ASSERT_EQ(rdma_listen(id.get(), 0), 0);
  EXPECT_EQ(HostOf(rdma_get_local_addr(id.get())), "0.0.0.0");
  EXPECT_NE(id.port(), 0);
}

TEST(Resolving, EachWayLeadsToTheRightDevicesAndCarriesData) {
  const struct {
    const char *listen_on, *source, *destination, *seen_source, *client_device, *server_device;
  } ways[] = {
      {"127.0.0.1", nullptr, "127.0.0.1", "127.0.0.1", "mlx5_0", "mlx5_0"},
      {"0.0.0.0", nullptr, "127.0.1.1", "127.0.1.1", "mlx5_1", "mlx5_1"},
      {"0.0.0.0", "127.0.0.1", "127.0.1.1", "127.0.0.1", "mlx5_0", "mlx5_1"},
      {"127.0.0.1", "127.0.1.1", "127.0.0.1", "127.0.1.1", "mlx5_1", "mlx5_0"},
      {"127.9.8.7", nullptr, "127.9.8.7", "127.0.0.1", "mlx5_0", "mlx5_0"},
      {"0.0.0.0", "127.5.5.5", "127.9.8.7", "127.5.5.5", "mlx5_0", "mlx5_0"},
      {"::1", nullptr, "::1", "::1", "mlx5_0", "mlx5_0"},
      {"::", nullptr, "::1", "::1", "mlx5_0", "mlx5_0"},
      {"::", nullptr, "127.0.0.1", "127.0.0.1", "mlx5_0", "mlx5_0"},
  };
  for (const auto& way : ways) {
    SCOPED_TRACE(&way - ways);
    Pair pair(way.listen_on);
    pair.Request(way.destination, way.source);
    pair.Establish();
    const Id& server = *pair.server;
    EXPECT_EQ(pair.client.device(), way.client_device);
    EXPECT_EQ(server.device(), way.server_device);
    EXPECT_EQ(HostOf(rdma_get_local_addr(server.get())), way.destination);
    EXPECT_EQ(HostOf(rdma_get_peer_addr(server.get())), way.seen_source);
    EXPECT_EQ(ntohs(rdma_get_dst_port(server.get())), pair.client.port());
    EXPECT_EQ(server.port(), pair.listener.port());
    pair.client.Send("there");
    EXPECT_EQ(server.Receive(), "there");
    server.Send("back");
    EXPECT_EQ(pair.client.Receive(), "back");
  }
}

TEST(Resolving, AWildcardDestinationIsThisHost) {
  Pair pair;
  pair.Request("0.0.0.0");
  EXPECT_EQ(HostOf(rdma_get_peer_addr(pair.client.get())), kFirstDevice);
}

TEST(Resolving, AnAddressOutOfReachGivesAnErrorAndTheIdMayTryAnother) {
  const Channel channel;
  const Id id(channel);
  ASSERT_EQ(id.Resolve(kOtherFabric, 7174, kFirstDevice), 0);
  EXPECT_THAT(channel.Next(), IsEvent(RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT));
  EXPECT_EQ(id.Resolve("::1", 7174), EINVAL);
  ASSERT_EQ(id.Resolve(kSecondDevice, 7174), 0);
  EXPECT_THAT(channel.Next(), IsEvent(RDMA_CM_EVENT_ADDR_RESOLVED));
}

TEST(Resolving, StepsOutOfOrderAreRefused) {
  const Channel channel;
  const Id id(channel);
  ASSERT_EQ(id.Bind(kFirstDevice), 0);
  rdma_conn_param parameters = Parameters();
  EXPECT_EQ(ErrnoOf(rdma_resolve_route(id.get(), 1000)), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_connect(id.get(), &parameters)), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_accept(id.get(), &parameters)), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_reject(id.get(), nullptr, 0)), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_disconnect(id.get())), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_notify(id.get(), IBV_EVENT_COMM_EST)), EINVAL);
  ASSERT_EQ(id.Resolve(kFirstDevice, 7174), 0);
  EXPECT_EQ(id.Resolve(kFirstDevice, 7174), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_resolve_route(id.get(), 0)), EINVAL);
  EXPECT_EQ(ErrnoOf(rdma_listen(id.get(), 0)), EINVAL);
}

}  // namespace
}  // namespace vrnic::test
