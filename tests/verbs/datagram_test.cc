// Unreliable datagrams: the network header, Q_Keys, replies and multicast.
#include <netinet/ip.h>

#include <cstring>

#include "tests/verbs/fixture/links.h"

namespace vrnic::test {
namespace {

constexpr QpOptions kDatagrams = {.type = IBV_QPT_UD};
constexpr uint32_t kMulticastQp = 0xff'ffff;
constexpr uint8_t kHopLimit = 33;
constexpr uint8_t kTrafficClass = 0x68;
constexpr uint32_t kFlowLabel = 0x5'4321;

// A payload of 101 bytes is padded to 104, and has a BTH, a DETH and an ICRC around it.
constexpr uint32_t kOddPayload = 101;
constexpr uint32_t kTransportBytes = 12 + 8 + 104 + 4;
constexpr uint32_t kUdpHeaderBytes = 8;

// Sends one datagram between GIDs of a kind, and returns the 40 bytes in front of it.
Bytes HeaderBetween(const Device& near, const Device& far, const Pair& pair, GidKind kind) {
  ibv_ah_attr route = Route(near.Gid(kind), far.Gid(kind).gid);
  route.grh.hop_limit = kHopLimit;
  route.grh.traffic_class = kTrafficClass;
  route.grh.flow_label = kFlowLabel;
  const Destination destination = pair.near.DestinationAt({route, pair.far.number()});
  const Region source = near.RegisterNoise(kOddPayload);
  const Region target = far.Register(kGrh + kOddPayload);
  pair.far.PostReceive({target.All()});
  EXPECT_THAT(pair.near.Run(Send({source.All()}).To(destination)), Succeeded());
  EXPECT_THAT(pair.far.NextReceive(), Received(kGrh + kOddPayload));
  return Slice(target.bytes(), 0, kGrh);
}

TEST_P(EveryPath, DatagramLandsFortyBytesInAndNamesItsSender) {
  SKIP_UNLESS(Feature::kUd, Feature::kReceiveScatter);
  auto [sender, receiver] = ConnectedPair(kDatagrams);
  const Destination destination = sender.DestinationOf(receiver);
  const Region source = near().RegisterNoise(1000);
  const Region header = far().Register(kGrh);
  const Region target = far().Register(kPage);
  receiver.PostReceive({header.All(), target.All()});

  EXPECT_THAT(
      sender.Run(
          Send({source.Piece(0, 1), source.Piece(1, 999)}).WithImmediate(0xcafe).To(destination)),
      Succeeded(IBV_WC_SEND));
  const ibv_wc received = receiver.NextReceive();
  EXPECT_THAT(received, Received(kGrh + 1000));
  EXPECT_EQ(received.src_qp, sender.number());
  EXPECT_EQ(received.wc_flags & (IBV_WC_GRH | IBV_WC_WITH_IMM), IBV_WC_GRH | IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 0xcafe);
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_P(EveryLink, DatagramsMayBeInlineOrEmpty) {
  SKIP_UNLESS(Feature::kUd);
  auto [sender, receiver] = ConnectedPair(kDatagrams);
  const Destination destination = sender.DestinationOf(receiver);
  const Bytes message = Noise(29);
  const Region target = far().Register(kPage);
  for (int i = 0; i < 2; ++i) receiver.PostReceive({target.All()});

  sender.PostAll(
      {Send({PieceOf(message.data(), 29)}).Inline().To(destination), Send({}).To(destination)});
  EXPECT_THAT(receiver.NextReceive(), Received(kGrh + 29));
  EXPECT_THAT(receiver.NextReceive(), Received(kGrh));
  EXPECT_EQ(Slice(target.bytes(), kGrh, 29), message);
}

// IBA A17.4.5.2: the IPv4 header fills the second half.
TEST_P(EveryLink, Ipv4DatagramComesWithItsIpHeader) {
  SKIP_UNLESS(Feature::kUd);
  constexpr GidKind kKind = GidKind::kLoopbackIpv4;
  const Bytes bytes = HeaderBetween(near(), far(), ConnectedPair(kDatagrams), kKind);
  iphdr header = {};
  std::memcpy(&header, &bytes[20], sizeof header);

  EXPECT_EQ(bytes[20], 0x45);
  EXPECT_EQ(header.tos & ~IPTOS_ECN_MASK, kTrafficClass);
  EXPECT_EQ(ntohs(header.tot_len), sizeof header + kUdpHeaderBytes + kTransportBytes);
  EXPECT_EQ(ntohs(header.frag_off), IP_DF);
  EXPECT_EQ(header.ttl, kHopLimit);
  EXPECT_EQ(header.protocol, IPPROTO_UDP);
  EXPECT_EQ(std::memcmp(&header.saddr, near().Gid(kKind).gid.raw + 12, 4), 0);
  EXPECT_EQ(std::memcmp(&header.daddr, far().Gid(kKind).gid.raw + 12, 4), 0);
  uint32_t sum = 0;
  for (size_t i = 20; i < kGrh; i += 2) sum += bytes[i] << 8 | bytes[i + 1];
  EXPECT_EQ(sum % 0xffff, 0) << "the checksum is wrong";
}

TEST_P(EveryLink, Ipv6AndRoceV1DatagramsComeWithAWholeHeader) {
  SKIP_UNLESS(Feature::kUd);
  constexpr uint8_t kInfiniBandTransport = 0x1b;
  const Pair pair = ConnectedPair(kDatagrams);
  for (const GidKind kind : GidKinds()) {
    if (kind == GidKind::kLoopbackIpv4) continue;
    const bool over_udp = kind == GidKind::kLinkLocalIpv6;
    SCOPED_TRACE(over_udp ? "IPv6" : "RoCE v1");
    ibv_grh header = {};
    std::memcpy(&header, HeaderBetween(near(), far(), pair, kind).data(), kGrh);

    constexpr uint32_t kEcnBits = IPTOS_ECN_MASK << 20;
    EXPECT_EQ(ntohl(header.version_tclass_flow) & ~kEcnBits,
              6 << 28 | kTrafficClass << 20 | kFlowLabel);
    EXPECT_EQ(ntohs(header.paylen), (over_udp ? kUdpHeaderBytes : 0) + kTransportBytes);
    EXPECT_EQ(header.next_hdr, over_udp ? uint8_t{IPPROTO_UDP} : kInfiniBandTransport);
    EXPECT_EQ(header.hop_limit, kHopLimit);
    EXPECT_EQ(std::memcmp(header.sgid.raw, near().Gid(kind).gid.raw, 16), 0);
    EXPECT_EQ(std::memcmp(header.dgid.raw, far().Gid(kind).gid.raw, 16), 0);
  }
}

TEST_P(EveryLink, CompletionAndHeaderAreEnoughToReply) {
  SKIP_UNLESS(Feature::kUd, Feature::kReplyHelper);
  auto [client, server] = ConnectedPair(kDatagrams);
  for (const GidKind kind : GidKinds()) {
    const Region question = near().RegisterNoise(100);
    const Region inbox = far().Register(kGrh + 100);
    const Region answer = near().Register(kGrh + 100);
    const Destination there =
        client.DestinationAt({Route(near().Gid(kind), far().Gid(kind).gid), server.number()});
    server.PostReceive({inbox.All()});
    client.PostReceive({answer.All()});
    ASSERT_THAT(client.Run(Send({question.All()}).To(there)), Succeeded());

    ibv_wc received = server.NextReceive();
    auto* const header = reinterpret_cast<ibv_grh*>(inbox.data());
    const Destination back = {
        Own(ibv_create_ah_from_wc(far().pd(), &received, header, kPort), "ibv_create_ah_from_wc"),
        received.src_qp, kQkey};
    ASSERT_THAT(server.Run(Send({inbox.Piece(kGrh, 100)}).To(back)), Succeeded());
    EXPECT_THAT(client.NextReceive(), Received(kGrh + 100));
    EXPECT_EQ(Slice(answer.bytes(), kGrh, 100), question.bytes());
  }
}

TEST_P(EveryLink, WrongQkeyIsDroppedAndCounted) {
  SKIP_UNLESS(Feature::kUd);
  auto [sender, receiver] = ConnectedPair(kDatagrams);
  Destination destination = sender.DestinationOf(receiver);
  const Region target = far().Register(kPage);
  const uint32_t violations = far().QueryPort().qkey_viol_cntr;
  receiver.PostReceive({target.All()});

  destination.qkey = kQkey + 1;
  EXPECT_THAT(sender.Run(Send({}).WithImmediate(1).To(destination)), Succeeded());
  EXPECT_TRUE(Eventually([&] { return far().QueryPort().qkey_viol_cntr == violations + 1; }));
  EXPECT_THAT(target, IsUntouched());

  receiver.Modify({{.qkey = kQkey + 1}, IBV_QP_QKEY});
  EXPECT_THAT(sender.Run(Send({}).WithImmediate(2).To(destination)), Succeeded());
  EXPECT_EQ(ntohl(receiver.NextReceive().imm_data), 2);
}

TEST_F(OneDevice, QkeyWithItsTopBitSetMeansTheSendersOwn) {
  SKIP_UNLESS(Feature::kUd);
  auto [sender, receiver] = ConnectedPair(kDatagrams);
  Destination destination = sender.DestinationOf(receiver);
  destination.qkey = 0x8000'0001;
  const Region target = far().Register(kGrh);
  receiver.PostReceive({target.All()});
  EXPECT_THAT(sender.Run(Send({}).To(destination)), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(kGrh));
}

TEST_P(EveryLink, DatagramThatNobodyCanTakeIsLostQuietly) {
  SKIP_UNLESS(Feature::kUd);
  auto [sender, unready] = ConnectedPair(kDatagrams);
  const Endpoint in_init(far(), kDatagrams);
  in_init.Connect({}, {}, IBV_QPS_INIT);
  const Pair connection = ConnectedPair();
  const Endpoint witness(far(), kDatagrams);
  witness.Connect({});
  const Region target = far().Register(kPage);
  const Region evidence = far().Register(kPage);
  in_init.PostReceive({target.All()});
  connection.far.PostReceive({target.All()});
  witness.PostReceive({evidence.All()});

  Destination destination = sender.DestinationOf(witness);
  for (const uint32_t number : {unready.number(), in_init.number(), connection.far.number(),
                                uint32_t{0xff'fff0}, witness.number()}) {
    destination.qp_number = number;
    EXPECT_THAT(sender.Run(Send({}).To(destination)), Succeeded());
  }
  EXPECT_THAT(witness.NextReceive(), Received(kGrh));
  unready.PostReceive({target.All()});
  EXPECT_TRUE(unready.receive_cq().StaysEmpty());
  EXPECT_THAT(target, IsUntouched());
  EXPECT_EQ(connection.far.state(), IBV_QPS_RTS);
}

TEST_P(EveryLink, DatagramOverTheMtuIsALengthErrorThatStopsOnlyTheSendQueue) {
  SKIP_UNLESS(Feature::kUd);
  const uint32_t mtu = 128 << near().QueryPort().active_mtu;
  auto [sender, receiver] = ConnectedPair(kDatagrams);
  const Destination destination = sender.DestinationOf(receiver);
  const Region source = near().RegisterNoise(mtu + 1);
  const Region target = far().Register(kGrh + mtu + 1);
  for (int i = 0; i < 2; ++i) receiver.PostReceive({target.All()});

  sender.PostAll({Send({source.Piece(0, mtu)}).To(destination).Id(1),
                  Send({source.All()}).To(destination).Id(2), Send({}).To(destination).Id(3)});
  EXPECT_THAT(sender.NextSend(), Completes(1));
  EXPECT_THAT(sender.NextSend(), Ends(2, IBV_WC_LOC_LEN_ERR));
  EXPECT_THAT(sender.NextSend(), Flushes(3));
  EXPECT_THAT(receiver.NextReceive(), Received(kGrh + mtu));
  EXPECT_EQ(Slice(target.bytes(), kGrh, mtu + 1), Slice(source.bytes(), 0, mtu) + Bytes(1));
  EXPECT_EQ(sender.state(), TheCard().StateAfterUnreliableSendFails());
  if (!TheCard().Has(Feature::kSqError)) return;

  sender.MoveTo(IBV_QPS_RTS);
  EXPECT_THAT(sender.Run(Send({source.Piece(0, 5)}).To(destination)), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Received(kGrh + 5));
}

TEST_P(EveryLink, ReceiveWithNoRoomForTheHeaderIsALengthError) {
  SKIP_UNLESS(Feature::kUd);
  auto [sender, receiver] = ConnectedPair(kDatagrams);
  const Region source = near().RegisterNoise(100);
  const Region target = far().Register(kGrh + 99);
  receiver.PostReceive({target.All()}, 1);

  EXPECT_THAT(sender.Run(Send({source.All()}).To(sender.DestinationOf(receiver))), Succeeded());
  EXPECT_THAT(receiver.NextReceive(), Ends(1, IBV_WC_LOC_LEN_ERR));
  EXPECT_EQ(target.data()[target.size()], 0);
}

// A UD QP in a multicast group, with receives posted.
class Member {
 public:
  Member(const Device& device, const ibv_gid& group, const QpOptions& options = kDatagrams)
      : endpoint_(device, options), inbox_(device.Register(kPage)), group_(group) {
    endpoint_.Connect({});
    for (int i = 0; i < 4; ++i) endpoint_.PostReceive({inbox_.All()});
    Must(ibv_attach_mcast(endpoint_.qp(), &group_, 0), "ibv_attach_mcast");
  }
  ~Member() { Leave(); }

  const Endpoint& endpoint() const { return endpoint_; }
  int Leave() const { return ibv_detach_mcast(endpoint_.qp(), &group_, 0); }
  Bytes NextPayload() const {
    const ibv_wc received = endpoint_.NextReceive();
    EXPECT_THAT(received, Succeeded());
    return Slice(inbox_.bytes(), kGrh, received.byte_len - kGrh);
  }

 private:
  Endpoint endpoint_;
  Region inbox_;
  ibv_gid group_;
};

TEST_P(EveryLink, MulticastReachesEachMemberOnceTheSenderIncluded) {
  SKIP_UNLESS(Feature::kMulticast);
  for (const auto& [kind, group, other_group] :
       {std::tuple(GidKind::kLoopbackIpv4, ParseGid("::ffff:239.1.2.3"),
                   ParseGid("::ffff:239.1.2.4")),
        std::tuple(GidKind::kLinkLocalIpv6, ParseGid("ff01::123"), ParseGid("ff01::124"))}) {
    const Member sender(near(), group);
    const Member twice_joined(far(), group);
    const Member leaver(far(), group);
    const Member outsider(far(), other_group);
    ASSERT_EQ(ibv_attach_mcast(twice_joined.endpoint().qp(), &group, 0), 0);
    const Destination everyone =
        sender.endpoint().DestinationAt({Route(near().Gid(kind), group), kMulticastQp});
    const Region first = near().RegisterNoise(500);
    const Region second = near().RegisterNoise(600);

    EXPECT_THAT(sender.endpoint().Run(Send({first.All()}).To(everyone)), Succeeded());
    for (const Member* member : {&sender, &twice_joined, &leaver}) {
      EXPECT_EQ(member->NextPayload(), first.bytes());
    }
    ASSERT_EQ(leaver.Leave(), 0);
    EXPECT_THAT(sender.endpoint().Run(Send({second.All()}).To(everyone)), Succeeded());
    EXPECT_EQ(twice_joined.NextPayload(), second.bytes());
    EXPECT_TRUE(leaver.endpoint().receive_cq().StaysEmpty());
    EXPECT_FALSE(outsider.endpoint().receive_cq().Poll());
  }
}

TEST_F(OneDevice, SenderCanBlockItsOwnMulticast) {
  SKIP_UNLESS(Feature::kMulticast);
  const ibv_gid group = ParseGid("ff01::123");
  const Member sender(near(), group,
                      {.type = IBV_QPT_UD, .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB});
  const Member neighbour(near(), group);
  const Destination everyone = sender.endpoint().DestinationAt(
      {Route(near().Gid(GidKind::kLinkLocalIpv6), group), kMulticastQp});
  const Region source = near().RegisterNoise(500);

  EXPECT_THAT(sender.endpoint().Run(Send({source.All()}).To(everyone)), Succeeded());
  EXPECT_EQ(neighbour.NextPayload(), source.bytes());
  EXPECT_TRUE(sender.endpoint().receive_cq().StaysEmpty());
}

TEST_F(OneDevice, MulticastMembershipIsChecked) {
  SKIP_UNLESS(Feature::kMulticast, Feature::kBusyObjects);
  const ibv_gid group = ParseGid("ff01::123");
  const ibv_gid unicast = near().Gid(GidKind::kLinkLocalIpv6).gid;
  const Member member(near(), group);
  const Endpoint connected(near());

  EXPECT_EQ(ibv_attach_mcast(connected.qp(), &group, 0), EINVAL);
  EXPECT_EQ(ibv_attach_mcast(member.endpoint().qp(), &unicast, 0), EINVAL);
  ASSERT_EQ(ibv_destroy_qp(member.endpoint().qp()), EBUSY);
  EXPECT_EQ(member.Leave(), 0);
  EXPECT_EQ(member.Leave(), EINVAL);
}

}  // namespace
}  // namespace vrnic::test
