// Injected faults of packets, and of the segments of a stream.
#include <numeric>

#include "tests/native/fault_fixture.h"

namespace vrnic::test {
namespace {

class PacketFaults : public WithFaults {
 protected:
  static constexpr ConnectOptions kQuickRetries = {.mtu = 1024, .timeout = 12};

  // Writes to the peer and reads it back. Returns how long that took.
  absl::Duration RoundTrip(const Link& link, uint32_t bytes) {
    const MemoryRegion source = a.Region(bytes);
    const MemoryRegion middle = b.Region(bytes, kFullAccess, MemoryPath::kPrivate);
    const MemoryRegion back = a.Region(bytes);
    std::iota(reinterpret_cast<uint32_t*>(source.bytes().data()),
              reinterpret_cast<uint32_t*>(source.bytes().data() + bytes), 1);
    const absl::Time began = absl::Now();
    Check(link.a.PostSends(
        {{{.opcode = Opcode::kWrite, .local = {source.All()}, .remote = middle.At(0)},
          {.opcode = Opcode::kRead, .local = {back.All()}, .remote = middle.At(0)}}}));
    for (int i = 0; i < 2; ++i) EXPECT_THAT(a.Next(), Succeeded(0));
    EXPECT_EQ(memcmp(back.bytes().data(), source.bytes().data(), bytes), 0);
    return absl::Now() - began;
  }

  // Sends the letters as datagrams, and returns those that arrive, in their order.
  std::string Datagrams(const std::string& letters, const std::string& spec) {
    const Link link{a.Qp({.type = QpType::kUd}), b.Qp({.type = QpType::kUd})};
    for (const QueuePair* qp : {&link.a, &link.b}) Check(ActivateDatagrams(*qp, kQkey));
    const MemoryRegion source = a.RegionWith(letters + ".");
    const MemoryRegion inbox = b.Region(64 * 64);
    for (uint64_t i = 0; i < 64; ++i) {
      Check(link.b.PostReceive({.id = i, .local = {inbox.Slice(64 * i, 64)}}));
    }
    const AddressHandle route = Check(AddressHandle::Create(a.domain, a.RouteTo(b)));
    const auto send = [&](size_t index) {
      const SendRequest request{.local = {source.Slice(index, 1)},
                                .destination = route.To(link.b.number(), kQkey)};
      EXPECT_THAT(a.Run(link.a, request), Succeeded(0));
    };
    const uint32_t fault = Inject(spec.ends_with("direction=in") ? b : a, spec);
    for (size_t index = 0; index < letters.size(); ++index) send(index);
    // On another shard the last may not have reached the fault yet.
    EXPECT_TRUE(Eventually([&] { return Hits(fault) != 0; }));
    Check(admin.ClearFaults());
    absl::SleepFor(kQuiet);
    send(letters.size());

    std::string arrived;
    while (!arrived.ends_with('.')) arrived += Text(inbox, 64 * b.Next().id + kGrhBytes, 1);
    return arrived;
  }
};

ON_EVERY_MODEL(PacketFaults);

TEST_P(PacketFaults, DroppedPacketsAreSentAgain) {
  const Link link = Connected(a, b, {}, kQuickRetries);
  const uint64_t dropped = Counted(a, "injected");
  const uint64_t resent = Counted(a, "retransmissions");
  const uint32_t request = Inject(a, "drop:opcode=write,count=1");
  const uint32_t response = Inject(b, "drop:opcode=read_response,count=1");
  RoundTrip(link, 64 << 10);
  EXPECT_EQ(Hits(request), 1);
  EXPECT_EQ(Hits(response), 1);
  EXPECT_EQ(Counted(a, "injected"), dropped + 1);
  EXPECT_EQ(Counted(a, "retransmissions") > resent, !iwarp());
}

TEST_P(PacketFaults, ReliableBytesSurviveAllAtOnce) {
  SKIP_ON_IWARP("packets of its own");
  const Link link = Connected(a, b, {}, kQuickRetries);
  std::vector<uint32_t> faults;
  for (const Node* node : {&a, &b}) {
    for (const std::string kind :
         {"drop:", "duplicate:", "reorder:", "corrupt:", "delay:time=1ms,"}) {
      faults.push_back(Inject(*node, kind + "rate=0.02,seed=3"));
    }
  }
  RoundTrip(link, 256 << 10);
  for (const uint32_t fault : faults) EXPECT_GT(Hits(fault), 0) << fault;
}

TEST_P(PacketFaults, DatagramsShowWhatEachDoes) {
  SKIP_WITHOUT(FEATURE_UD);
  const uint64_t damaged = Counted(b, "bad_icrc");
  EXPECT_EQ(Datagrams("abcde", "drop:after=1,count=2"), "ade.");
  EXPECT_EQ(Datagrams("abcde", "drop:count=1,direction=in"), "bcde.");
  EXPECT_EQ(Datagrams("abcde", "duplicate:after=3"), "abcddee.");
  EXPECT_EQ(Datagrams("abcde", "reorder:time=1m"), "badce.");
  EXPECT_EQ(Datagrams("abcde", "corrupt:after=4"), "abcd.");
  EXPECT_EQ(Datagrams("abcde", "delay:time=1m,jitter=1m"), "abcde.");
  EXPECT_EQ(Counted(b, "bad_icrc"), damaged + 1);
}

TEST_P(PacketFaults, SameSeedLosesTheSameDatagrams) {
  SKIP_WITHOUT(FEATURE_UD);
  const std::string letters = "abcdefghijklmnopqrstuvwxyz";
  const std::string arrived = Datagrams(letters, "drop:rate=0.5,seed=7");
  EXPECT_EQ(Datagrams(letters, "drop:rate=0.5,seed=7"), arrived);
  EXPECT_NE(Datagrams(letters, "drop:rate=0.5,seed=8"), arrived);
}

TEST_P(PacketFaults, DelayHoldsPacketsBackInEitherDirection) {
  const Link link = Connected(a, b, {}, {.timeout = 18});
  Inject(a, "delay:time=20ms,jitter=5ms,direction=both");
  EXPECT_GE(RoundTrip(link, 8192), absl::Milliseconds(30));
}

TEST_P(PacketFaults, ThrottleSlowsALongMessageWithoutFailingIt) {
  const Link link = Connected(a, b);
  Inject(a, "throttle:rate=20mbit");
  EXPECT_GE(RoundTrip(link, 250'000), absl::Milliseconds(100));
}

TEST_P(PacketFaults, MarkedPacketsAreAnsweredWithCongestionNotices) {
  SKIP_ON_IWARP("congestion notices");
  const Link link = Connected(a, b);
  const uint64_t marked = Counted(b, "ecn_marked_packets");
  const uint64_t notices = Counted(a, "cnps_received");
  Inject(a, "ecn:count=3");
  RoundTrip(link, 64 << 10);
  EXPECT_EQ(Counted(b, "ecn_marked_packets"), marked + 3);
  EXPECT_GT(Counted(a, "cnps_received"), notices);
}

TEST_P(PacketFaults, PartitionStopsBothDirectionsUntilItIsCleared) {
  const Link link = Connected(a, b, {}, {.timeout = 16});
  Ping(link);
  const uint32_t fault = Inject(b, "partition");
  Check(link.a.PostReceive({.id = 1}));
  Check(link.b.PostReceive({.id = 1}));
  for (const QueuePair* qp : {&link.a, &link.b}) Check(qp->PostSend({.signalled = false}));
  EXPECT_TRUE(Eventually([&] { return Hits(fault) >= 2; }));
  EXPECT_TRUE(a.StaysQuiet() && b.StaysQuiet());

  Check(admin.ClearFaults({fault}));
  EXPECT_THAT(a.Next(), Succeeded(1));
  EXPECT_THAT(b.Next(), Succeeded(1));
}

TEST_P(PacketFaults, SelectorsSpareOtherQpsClientsAndPeers) {
  SKIP_ON_IWARP("retry count");
  const Link spared = Connected(a, b, {}, kImpatient);
  const Link struck = Connected(a, b, {}, kImpatient);
  Inject(a, "partition:peer=198.51.100.9");
  Inject(a, "drop:client=" + std::to_string(b.client.id()));
  Inject(a, "drop:qp=" + std::to_string(struck.a.number()));
  Ping(spared);
  EXPECT_THAT(a.Run(struck.a, {.id = 5}), Ended(5, Status::kRetryExceeded));
}

TEST_P(PacketFaults, LastAcknowledgementIsNotLostByChance) {
  SKIP_ON_IWARP("acknowledgements");
  Link link = Connected(a, b, {}, {.timeout = 20});
  const uint32_t fault = Inject(b, "drop:opcode=ack,rate=0.999");
  Check(link.b.PostReceive({}));
  Check(link.a.PostSend({.id = 1}));
  EXPECT_TRUE(Eventually([&] { return Hits(fault) == 1; }));
  EXPECT_TRUE(a.StaysQuiet());
  link.b = {};
  EXPECT_THAT(a.Next(), Succeeded(1));
}

TEST_P(PacketFaults, ResetEndsAStreamAtBothEnds) {
  if (!iwarp()) {
    EXPECT_THAT(admin.AddFault("reset:device=" + a.name()), FailsWith(EINVAL));
    return;
  }
  EXPECT_THAT(admin.AddFault("reorder:device=" + a.name()), FailsWith(EINVAL));
  const Link link = Connected(a, b);
  Inject(a, "reset:after=2");
  Ping(link, 2);
  Check(link.b.PostReceive({.id = 4}));
  EXPECT_THAT(a.Run(link.a, {.id = 3}), Ended(3, Status::kFlushed));
  EXPECT_THAT(b.Next(), Ended(4, Status::kFlushed));
}

TEST(StreamFaults, DamageThatTheCrcFindsTerminatesTheConnection) {
  const Daemon daemon({"--model", "erdma:crc=on", "--model", "erdma:crc=on"});
  const Admin admin = Check(Admin::Connect(daemon.runtime_dir()));
  const Node a(daemon.runtime_dir(), "erdma_0");
  const Node b(daemon.runtime_dir(), "erdma_1");
  for (const std::string where : {"device=erdma_0", "device=erdma_1,direction=in"}) {
    const Link link = Connected(a, b);
    Check(link.b.PostReceive({.id = 1}));
    Check(admin.AddFault("corrupt:count=1," + where));
    Check(link.a.PostSend({}));
    EXPECT_THAT(b.Next(), Ended(1, Status::kFlushed));
  }
  EXPECT_EQ(Check(admin.ListDevices("erdma_1")).at(0).errors().at("bad_crc"), 2);
}

}  // namespace
}  // namespace vrnic::test
