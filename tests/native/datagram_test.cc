// UD QPs.
#include "tests/native/node.h"

namespace vrnic::test {
namespace {

class Ud : public TwoDevices {
 protected:
  void Send(std::string_view text, const Destination& destination) {
    EXPECT_THAT(a.Run(sender, {.inline_data = Bytes(text), .destination = destination}),
                Succeeded(0));
  }

  QueuePair sender = a.DatagramQp();
  QueuePair receiver = b.DatagramQp();
  MemoryRegion inbox = b.Region(8192);
  AddressHandle to_b = Check(AddressHandle::Create(a.domain, {.destination = b.Gid()}));
};

TEST_F(Ud, DatagramArrivesBehindItsHeader) {
  Check(receiver.PostReceive({.id = 5, .local = {inbox.All()}}));
  Send("datagram", to_b.To(receiver.number(), kQkey));
  const Completion got = b.Next();
  EXPECT_THAT(got, Succeeded(5));
  EXPECT_TRUE(got.has_grh);
  EXPECT_EQ(got.source_qp, sender.number());
  EXPECT_EQ(got.length, kGrhBytes + 8);
  EXPECT_EQ(Text(inbox, kGrhBytes, 8), "datagram");
  // An IPv6 header ends with the source and the destination.
  EXPECT_TRUE(std::ranges::equal(inbox.bytes().subspan(8, 16),
                                 as_bytes(std::span<const uint8_t>(a.Gid()))));
  EXPECT_TRUE(std::ranges::equal(inbox.bytes().subspan(24, 16),
                                 as_bytes(std::span<const uint8_t>(b.Gid()))));
}

TEST_F(Ud, WholeMtuArrivesWithItsImmediate) {
  const MemoryRegion source = a.RegionWith(std::string(4096, 'm'));
  Check(receiver.PostReceive({.local = {inbox.All()}}));
  Check(sender.PostSend({.opcode = Opcode::kSendWithImmediate,
                         .local = {source.All()},
                         .destination = to_b.To(receiver.number(), kQkey),
                         .immediate = 12}));
  const Completion got = b.Next();
  EXPECT_EQ(got.immediate, 12);
  EXPECT_EQ(got.length, kGrhBytes + 4096);
  EXPECT_EQ(Text(inbox, kGrhBytes, 4096), Text(source, 0, 4096));
}

TEST_F(Ud, WrongQkeyIsDroppedAndCounted) {
  Check(receiver.PostReceive({.local = {inbox.All()}}));
  Send("wrong", to_b.To(receiver.number(), kQkey + 1));
  Send("right", to_b.To(receiver.number(), kQkey));
  EXPECT_THAT(b.Next(), Succeeded(0));
  EXPECT_EQ(Text(inbox, kGrhBytes, 5), "right");
  EXPECT_EQ(Check(b.context.QueryPort(1)).qkey_violations(), 1);
}

TEST_F(Ud, DatagramWithNoReceiveIsLost) {
  Send("early", to_b.To(receiver.number(), kQkey));
  EXPECT_TRUE(Eventually([&] { return !Check(admin.ListDevices("mlx5_1"))[0].drops().empty(); }));
  Check(receiver.PostReceive({.local = {inbox.All()}}));
  EXPECT_TRUE(b.StaysQuiet());
}

TEST_F(Ud, AddressHandleIsQueriedAndShapesTheHeader) {
  const auto address = Check(AddressHandle::Create(
      a.domain,
      {.destination = b.Gid(), .hop_limit = 9, .traffic_class = 0x68, .flow_label = 0xabcde}));
  const AddressHandle::Description found = Check(address.Query());
  EXPECT_EQ(found.route.destination, b.Gid());
  EXPECT_EQ(found.route.hop_limit, 9);
  EXPECT_EQ(found.route.traffic_class, 0x68);
  EXPECT_EQ(found.route.flow_label, 0xabcde);
  EXPECT_EQ(found.udp_source_port, 0xfcf4);
  EXPECT_EQ(found.mac.back(), 1);

  Check(receiver.PostReceive({.local = {inbox.All()}}));
  Send("shaped", address.To(receiver.number(), kQkey));
  EXPECT_THAT(b.Next(), Succeeded(0));
  EXPECT_EQ(Text(inbox, 0, 4) + Text(inbox, 7, 1), "\x66\x8a\xbc\xde\x09");
}

TEST_F(Ud, MulticastReachesTheMembersOnly) {
  const GidBytes group = {0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x42};
  const auto to_group = Check(AddressHandle::Create(a.domain, {.destination = group}));
  const QueuePair second = b.DatagramQp();
  for (uint64_t i = 0; i < 2; ++i) {
    Check(receiver.PostReceive({.id = 1, .local = {inbox.Slice(100 * i, 100)}}));
    Check(second.PostReceive({.id = 2, .local = {inbox.Slice(1000 + 100 * i, 100)}}));
  }
  Check(receiver.AttachMulticast(group));
  Check(second.AttachMulticast(group));

  Send("both", to_group.To(0xff'ffff, kQkey));
  EXPECT_THAT((std::vector{b.Next(), b.Next()}),
              testing::UnorderedElementsAre(Succeeded(1), Succeeded(2)));
  EXPECT_EQ(Text(inbox, kGrhBytes, 4) + Text(inbox, 1000 + kGrhBytes, 4), "bothboth");

  Check(receiver.DetachMulticast(group));
  EXPECT_THAT(receiver.DetachMulticast(group), FailsWith(EINVAL));
  Send("one", to_group.To(0xff'ffff, kQkey));
  EXPECT_THAT(b.Next(), Succeeded(2));
  EXPECT_TRUE(b.StaysQuiet());
}

}  // namespace
}  // namespace vrnic::test
