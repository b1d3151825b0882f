// Ports with `link=infiniband`, which LIDs address.
#include "tests/native/node.h"

namespace vrnic::test {
namespace {

class Infiniband : public testing::Test {
 protected:
  static uint16_t LidOf(const Node& node) { return Check(node.context.QueryPort(1)).lid(); }

  void SendDatagram(Route route) {
    route.source_gid_index = 0;
    const AddressHandle address = Check(AddressHandle::Create(a.domain, route));
    const SendRequest request{.inline_data = Bytes("datagram"),
                              .destination = address.To(receiver.number(), kQkey)};
    EXPECT_THAT(a.Run(sender, request), Succeeded(0));
  }

  Daemon daemon{{"--model", "mlx5:link=infiniband", "--model", "mlx5:link=infiniband,shard=1",
                 "--model", "mlx5"}};
  Node a{daemon.runtime_dir(), "mlx5_0"};
  Node b{daemon.runtime_dir(), "mlx5_1"};
  QueuePair sender = a.DatagramQp();
  QueuePair receiver = b.DatagramQp();
  MemoryRegion inbox = b.RegionWith(std::string(100, '.'));
};

TEST_F(Infiniband, PortHasALidAndOneGid) {
  const v1::Port port = Check(b.context.QueryPort(1));
  EXPECT_EQ(port.link_layer(), v1::LINK_LAYER_INFINIBAND);
  EXPECT_THAT(port.lid(), testing::AllOf(testing::Ne(0), testing::Ne(LidOf(a))));
  ASSERT_EQ(port.gids_size(), 1);
  EXPECT_EQ(port.gids(0).type(), v1::GID_TYPE_INFINIBAND);
}

TEST_F(Infiniband, ConnectedSendNamesItsSendersLid) {
  const Link link = Connected(a, b, {}, {.gid_index = 0});
  const MemoryRegion source = a.RegionWith("by LID");
  Check(link.b.PostReceive({.local = {inbox.All()}}));
  EXPECT_THAT(a.Run(link.a, {.local = {source.All()}}), Succeeded(0));
  EXPECT_EQ(b.Next().source_lid, LidOf(a));
  EXPECT_EQ(Text(inbox, 0, 7), "by LID.");
}

TEST_F(Infiniband, DatagramWithoutAGrhLeavesItsRoomUntouched) {
  Check(receiver.PostReceive({.local = {inbox.All()}}));
  SendDatagram({.service_level = 5, .lid = LidOf(b)});
  const Completion got = b.Next();
  EXPECT_FALSE(got.has_grh);
  EXPECT_EQ(got.length, kGrhBytes + 8);
  EXPECT_EQ(got.source_lid, LidOf(a));
  EXPECT_EQ(got.service_level, 5);
  EXPECT_EQ(Text(inbox, 0, kGrhBytes + 9), std::string(kGrhBytes, '.') + "datagram.");
}

TEST_F(Infiniband, GlobalDatagramNeedsTheRightLidAndTheRightGid) {
  Check(receiver.PostReceive({.local = {inbox.All()}}));
  SendDatagram({.destination = b.Gid(0), .lid = 999});
  SendDatagram({.destination = a.Gid(0), .lid = LidOf(b)});
  EXPECT_TRUE(b.StaysQuiet());
  SendDatagram({.destination = b.Gid(0), .lid = LidOf(b)});
  EXPECT_TRUE(b.Next().has_grh);
  EXPECT_TRUE(std::ranges::equal(inbox.bytes().subspan(8, 16),
                                 as_bytes(std::span<const uint8_t>(a.Gid(0)))));
}

TEST_F(Infiniband, EthernetPortCannotReachIt) {
  const Node ethernet(daemon.runtime_dir(), "mlx5_2");
  EXPECT_EQ(ErrnoOf(AddressHandle::Create(ethernet.domain, {.destination = b.Gid(0)}).status()),
            ETIMEDOUT);
}

}  // namespace
}  // namespace vrnic::test
