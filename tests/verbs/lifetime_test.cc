// Clients and daemons that go away, and resources that must come back.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/process.h"

namespace vrnic::test {
namespace {

TEST(OwnDaemon, ClosingAContextFreesItsObjectsAndNoOthers) {
  SKIP_UNLESS(Feature::kBusyObjects);
  if (DelegatedToNewProcess()) return;
  const OwnDaemon daemon(":max_mr=1");
  const Device staying;
  const Endpoint sender(staying);
  const Endpoint receiver(staying);
  Connect(sender, receiver);
  uint64_t word = 0;
  {
    const Owned<ibv_context> closing = Own(ibv_open_device(staying.context()->device), "open");
    // libibverbs frees the memory of an object only when it is destroyed.
    [[maybe_unused]] static ibv_mr* volatile abandoned =
        ibv_reg_mr(ibv_alloc_pd(closing.get()), &word, sizeof word, 0);
    EXPECT_EQ(Refusal(ibv_reg_mr(staying.pd(), &word, sizeof word, 0)), ENOMEM);
  }
  EXPECT_EQ(Refusal(ibv_reg_mr(staying.pd(), &word, sizeof word, 0)), 0);
  EXPECT_THAT(sender.Run(Write({}, Remote{})), Succeeded());
}

// Kills a client while WRITEs stream into its memory. `device` has room for two QPs.
void ExpectRetryErrorFromKilledPeer(const Device& device, Memory memory) {
  const Endpoint survivor(device);
  const Region source = device.RegisterNoise(256 * kPage);
  Peer peer = survivor.PeerFor(survivor);
  struct Introduction {
    Remote region;
    std::atomic<uint32_t> qp_number;
  };
  const Pages shared(sizeof(Introduction), Memory::kShared);
  auto& introduction = *reinterpret_cast<Introduction*>(shared.data());

  Process victim([&] {
    const Device own(0, memory);
    const Endpoint endpoint(own);
    const Region region = own.Register(source.size());
    endpoint.Connect(peer);
    introduction.region = region.At(0);
    introduction.qp_number = endpoint.number();
    return pause();
  });
  ASSERT_TRUE(Eventually([&] { return introduction.qp_number != 0; }));
  peer.qp_number = introduction.qp_number;
  survivor.Connect(peer, {.timeout = 15, .retries = 4});
  const Work write = Write({source.All()}, introduction.region);
  ASSERT_THAT(survivor.Run(write), Succeeded());

  victim.Signal(SIGKILL);
  ibv_wc completion = {};
  EXPECT_TRUE(Eventually([&] { return (completion = survivor.Run(write)).status != 0; }));
  EXPECT_THAT(completion, HasStatus(IBV_WC_RETRY_EXC_ERR));
  victim.Wait();

  ibv_qp_init_attr wanted = {.send_cq = survivor.send_cq().get(),
                             .recv_cq = survivor.receive_cq().get(),
                             .cap = {1, 1, 1, 1},
                             .qp_type = IBV_QPT_RC};
  EXPECT_TRUE(Eventually([&] { return Refusal(ibv_create_qp(device.pd(), &wanted)) == 0; }));
}

TEST(OwnDaemon, KilledClientsObjectsAreFreedAndItsPeerGetsARetryError) {
  SKIP_UNLESS(Feature::kAcknowledgements, Feature::kFork);
  if (DelegatedToNewProcess()) return;
  const OwnDaemon daemon(":max_qp=2");
  const Device device;
  ExpectRetryErrorFromKilledPeer(device, Memory::kPrivate);
  ExpectRetryErrorFromKilledPeer(device, Memory::kShared);
}

TEST(OwnDaemon, StoppingDaemonRaisesDeviceFatalAndFlushes) {
  if (DelegatedToNewProcess()) return;
  OwnDaemon daemon;
  const Device device;
  const Device idle;
  const Endpoint sender(device);
  const Endpoint receiver(device);
  Connect(sender, receiver);
  sender.PostReceive({}, 1);
  const bool can_wait = TheCard().Has(Feature::kRnr);
  if (can_wait) sender.Post(Send({}).Id(2));

  daemon.Signal(SIGTERM);
  EXPECT_EQ(device.NextEvent(), Event{IBV_EVENT_DEVICE_FATAL});
  EXPECT_EQ(idle.NextEvent(), Event{IBV_EVENT_DEVICE_FATAL});
  EXPECT_THAT(sender.NextReceive(), Flushes(1));
  if (can_wait) {
    EXPECT_THAT(sender.NextSend(), Flushes(2));
  }
  EXPECT_EQ(daemon.Wait(), 0);
  EXPECT_EQ(Refusal(ibv_alloc_pd(device.context())), EIO);
}

// Not even libsiw's doorbell, which is a command.
TEST(OwnDaemon, DatapathMakesNoCallToTheDaemon) {
  if (DelegatedToNewProcess()) return;
  const OwnDaemon daemon;
  const Device device;
  const Endpoint sender(device);
  const Endpoint receiver(device);
  Connect(sender, receiver);

  daemon.Signal(SIGSTOP);
  siginfo_t stopped = {};
  ASSERT_EQ(waitid(P_PID, daemon.pid(), &stopped, WSTOPPED), 0);
  receiver.PostReceive({});
  receiver.receive_cq().Arm();
  sender.Post(Send({}));
  EXPECT_FALSE(sender.send_cq().Poll());
  daemon.Signal(SIGCONT);
  EXPECT_THAT(sender.NextSend(), Succeeded());
}

TEST(OwnDaemon, KilledDaemonMakesCallsFailRatherThanHang) {
  if (DelegatedToNewProcess()) return;
  OwnDaemon daemon;
  const Device device;
  const Channel channel(device);
  const Region region = device.RegisterNoise(64 * kPage);
  const Bytes original = region.bytes();

  daemon.Signal(SIGKILL);
  daemon.Wait();
  EXPECT_EQ(Refusal(ibv_alloc_pd(device.context())), EIO);
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  ASSERT_TRUE(channel.HasEventSoon());
  EXPECT_EQ(ibv_get_cq_event(channel.get(), &cq, &cq_context), -1);
  EXPECT_THAT(region, Holds(original));
}

TEST(OwnDaemon, WithNoDaemonThereIsNoDeviceAndOneLineOfAdvice) {
  SKIP_UNLESS(Feature::kDiscovery);
  if (DelegatedToNewProcess()) return;
  testing::internal::CaptureStderr();
  EXPECT_EQ(Device::Count(), 0);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::MatchesRegex("vrnic[^\n]*\n"));
}

// Registers and deregisters varied ranges, some of them overlapping, and watches both processes.
void ExpectFlatFootprintOver(int registrations) {
  constexpr uint32_t kSize = 256 * kPage;
  const OwnDaemon daemon;
  const Device device;
  Region memory = device.RegisterNoise(kSize);
  memory.Deregister();
  const Bytes original = memory.bytes();
  std::mt19937 random(registrations);
  const auto churn = [&](int count) {
    Owned<ibv_mr> live[4];
    for (int i = 0; i < count; ++i) {
      const uint32_t length = 1 + random() % (2 << random() % 18);
      uint8_t* const start = memory.data() + random() % (kSize - length);
      live[random() % 4] = Own(ibv_reg_mr(device.pd(), start, length, kFullAccess), "ibv_reg_mr");
    }
  };

  churn(200);
  const Footprint before[] = {FootprintOf(getpid()), FootprintOf(daemon.pid())};
  churn(registrations);
  const Footprint after[] = {FootprintOf(getpid()), FootprintOf(daemon.pid())};
  for (int process : {0, 1}) {
    SCOPED_TRACE(process == 0 ? "the client" : "the daemon");
    // Allocators and thread pools map a little as they warm up.
    EXPECT_LE(after[process].mappings, before[process].mappings + 32);
    EXPECT_LE(after[process].descriptors, before[process].descriptors + 2);
  }
  EXPECT_THAT(memory, Holds(original));
}

TEST(OwnDaemon, RegistrationsLeaveNothingBehind) {
  if (DelegatedToNewProcess()) return;
  ExpectFlatFootprintOver(1000);
}

TEST(Churn, HundredThousandRegistrationsLeaveNothingBehind) {
  if (DelegatedToNewProcess()) return;
  ExpectFlatFootprintOver(100'000);
}

TEST(OwnDaemon, ContextsAndQueuesLeaveNothingBehind) {
  if (DelegatedToNewProcess()) return;
  const OwnDaemon daemon;
  const auto use_a_context = [] {
    const Device device;
    const Channel channel(device);
    const Endpoint sender(device, {.cq = {.channel = channel.get()}});
    const Endpoint receiver(device);
    Connect(sender, receiver);
    EXPECT_THAT(sender.Run(Write({}, Remote{})), Succeeded());
  };

  for (int i = 0; i < 5; ++i) use_a_context();
  const Footprint before[] = {FootprintOf(getpid()), FootprintOf(daemon.pid())};
  for (int i = 0; i < 40; ++i) use_a_context();
  const Footprint after[] = {FootprintOf(getpid()), FootprintOf(daemon.pid())};
  for (int process : {0, 1}) {
    SCOPED_TRACE(process == 0 ? "the client" : "the daemon");
    EXPECT_LE(after[process].mappings, before[process].mappings + 32);
    EXPECT_LE(after[process].descriptors, before[process].descriptors + 2);
  }
}

}  // namespace
}  // namespace vrnic::test
