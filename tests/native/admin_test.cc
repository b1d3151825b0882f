// What an administrator changes under a running program: MTUs, addresses and whole devices.
#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

using testing::Contains;
using testing::Not;

std::vector<std::string> AddressesIn(const v1::Port& port) {
  std::vector<std::string> addresses;
  for (const v1::Gid& gid : port.gids()) addresses.push_back(gid.address());
  return addresses;
}

// The last entry of an address is its RoCEv2 one.
uint8_t IndexOfAddress(const v1::Port& port, const std::string& address) {
  uint8_t index = 0;
  for (const v1::Gid& gid : port.gids()) {
    if (gid.address() == address) index = gid.index();
  }
  return index;
}

using Changes = EveryModelAlone;
ON_EVERY_MODEL(Changes);

TEST_P(Changes, AddedAddressesCarryTrafficUntilTheyAreDeleted) {
  SKIP_ON_IWARP("GIDs for its addresses");
  const MemoryRegion source = a.RegionWith("added");
  for (const auto& [here, there] :
       {std::pair{"10.9.0.1", "10.9.0.2"}, std::pair{"fd00:9::1", "fd00:9::2"}}) {
    const ConnectOptions from = {
        .gid_index = IndexOfAddress(Check(admin.AddGid(a.name(), 1, here)), here),
        .timeout = kImpatient.timeout};
    const ConnectOptions to = {.gid_index =
                                   IndexOfAddress(Check(admin.AddGid(b.name(), 1, there)), there)};
    EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kGidChange, 1));
    const Link link{a.Qp(), b.Qp()};
    Check(Connect(link.a, Check(EndpointOf(link.b, to)), from));
    Check(Connect(link.b, Check(EndpointOf(link.a, from)), to));
    const MemoryRegion target = b.Region(5);
    const SendRequest write{
        .opcode = Opcode::kWrite, .local = {source.All()}, .remote = target.At(0)};
    EXPECT_THAT(a.Run(link.a, write), Succeeded(0));
    EXPECT_EQ(Text(target, 0, 5), "added");

    EXPECT_THAT(AddressesIn(Check(admin.DeleteGid(b.name(), 1, there))), Not(Contains(there)));
    EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kGidChange, 1));
    EXPECT_THAT(a.Run(link.a, write), Ended(0, Status::kRetryExceeded));
  }
}

TEST_P(Changes, RemovedDeviceFlushesRefusesAndLetsItsObjectsGo) {
  Link link = Connected(a, b, {}, kImpatient);
  MemoryRegion region = b.Region(8);
  Check(link.b.PostReceive({.id = 1}));

  EXPECT_EQ(Check(admin.DeleteDevice(b.name())).device().name(), b.name());
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kDeviceFatal, 0));
  EXPECT_THAT(b.Next(), Ended(1, Status::kFlushed));
  EXPECT_THAT(b.Run(link.b, {.id = 2}), Ended(2, Status::kFlushed));
  EXPECT_THAT(b.context.QueryPort(1), FailsWith(EIO));
  EXPECT_THAT(ProtectionDomain::Create(b.context), FailsWith(EIO));
  EXPECT_THAT(link.b.MoveTo(QpState::kReset), FailsWith(EIO));
  Check(region.Deregister());

  EXPECT_THAT(Check(b.client.ListDevices()), testing::SizeIs(1));
  EXPECT_THAT(Check(admin.ListDevices()), testing::SizeIs(1));
  EXPECT_THAT(Context::Open(b.client, b.name()), FailsWith(ENODEV));
  EXPECT_THAT(admin.DeleteDevice(b.name()), FailsWith(ENODEV));
  EXPECT_NE(a.Run(link.a, {.opcode = Opcode::kRead}).status, Status::kSuccess);

  const Node later(daemon.runtime_dir(), a.name());
  const Link survivor = Connected(later, later);
  EXPECT_THAT(later.Run(survivor.a, {.opcode = Opcode::kWrite}), Succeeded(0));
}

using Ports = TwoDevices;

TEST_F(Ports, AddressChangesOutlastTheNextReadingOfTheNamespace) {
  Check(admin.AddGid("mlx5_0", 1, "10.9.0.1"));
  Check(admin.DeleteGid("mlx5_0", 1, "127.0.0.1"));
  const Node later(daemon.runtime_dir(), "mlx5_0");
  EXPECT_THAT(AddressesIn(Check(later.context.QueryPort(1))),
              testing::AllOf(Contains("10.9.0.1"), Not(Contains("127.0.0.1"))));
  EXPECT_THAT(AddressesIn(Check(admin.AddGid("mlx5_1", 1, "127.0.0.1"))), Contains("127.0.0.1"));
}

TEST_F(Ports, RemovalLeavesTheOtherDevicesTheirAddresses) {
  const std::vector<std::string> before = AddressesIn(Check(b.context.QueryPort(1)));
  Check(admin.DeleteDevice("mlx5_0"));
  const Node later(daemon.runtime_dir(), "mlx5_1");
  EXPECT_EQ(AddressesIn(Check(later.context.QueryPort(1))), before);
}

TEST_F(Ports, BadAddressChangesAreRefused) {
  EXPECT_THAT(admin.AddGid("mlx5_0", 1, "127.0.0.1"), FailsWith(EEXIST));
  EXPECT_THAT(admin.AddGid("mlx5_1", 1, "127.0.0.1"), FailsWith(EADDRINUSE));
  EXPECT_THAT(admin.DeleteGid("mlx5_1", 1, "127.0.0.1"), FailsWith(ENOENT));
  EXPECT_THAT(admin.AddGid("mlx5_0", 2, "10.9.0.1"), FailsWith(EINVAL));
  EXPECT_THAT(admin.AddGid("", 1, "10.9.0.1"), FailsWith(EINVAL));
  for (const char* address : {"", "ten", "224.0.0.1", "ff02::1", "::", "0.0.0.0"}) {
    EXPECT_THAT(admin.AddGid("mlx5_0", 1, address), FailsWith(EINVAL)) << address;
  }
  EXPECT_THAT(admin.DeleteGid("mlx5_0", 1, Check(a.context.QueryGid(1, 0)).address()),
              FailsWith(EINVAL));
  EXPECT_THAT(a.context.WaitForEvent(kQuiet), FailsWith(ETIMEDOUT));
}

TEST(GidTable, TakesAddressesUntilItIsFull) {
  const Daemon daemon({"--model", "mlx5", "--model", "mlx5:gid_table_length=6"});
  const Admin admin = Check(Admin::Connect(daemon.runtime_dir()));
  EXPECT_EQ(Check(admin.AddGid("mlx5_1", 1, "10.9.0.1")).gids_size(), 6);
  EXPECT_THAT(admin.AddGid("mlx5_1", 1, "10.9.0.2"), FailsWith(ENOSPC));
  Check(admin.AddGid("mlx5_0", 1, "10.9.0.2"));
}

TEST_F(Ports, LowerMtuBindsNewQpsDatagramsAndLargePackets) {
  const Link link = Connected(a, b);
  const QueuePair datagrams = a.DatagramQp();
  const MemoryRegion source = a.Region(1025);
  const MemoryRegion target = b.Region(1025);
  EXPECT_EQ(Check(admin.SetPortMtu("mlx5_0", 1, 1024)).active_mtu(), 1024);
  EXPECT_THAT(a.context.WaitForEvent(kQuiet), FailsWith(ETIMEDOUT));
  EXPECT_THAT(Connect(a.Qp(), b.Qp(), {.mtu = 2048}), FailsWith(EINVAL));

  const auto address = Check(AddressHandle::Create(a.domain, {.destination = b.Gid()}));
  for (const uint32_t bytes : {1024, 1025}) {
    SendRequest request{.local = {source.Slice(0, bytes)},
                        .remote = target.At(0),
                        .destination = address.To(0x999, kQkey)};
    EXPECT_EQ(a.Run(datagrams, request).status,
              bytes == 1024 ? Status::kSuccess : Status::kLocalLengthError);
    request.opcode = Opcode::kWrite;
    EXPECT_EQ(a.Run(link.a, request).status,
              bytes == 1024 ? Status::kSuccess : Status::kLocalQpOperationError);
  }
  EXPECT_EQ(Check(admin.ListDevices("mlx5_0"))[0].errors().at("path_mtu"), 1);

  for (const uint32_t mtu : {0, 128, 1500, 8192}) {
    EXPECT_THAT(admin.SetPortMtu("mlx5_0", 1, mtu), FailsWith(EINVAL)) << mtu;
  }
  EXPECT_EQ(Check(admin.SetPortMtu("mlx5_0", 1, 4096)).active_mtu(), 4096);
}

}  // namespace
}  // namespace vrnic::test
