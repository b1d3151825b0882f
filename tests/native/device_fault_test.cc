// Injected faults of verbs, work requests and devices.
#include "tests/native/fault_fixture.h"

namespace vrnic::test {
namespace {

constexpr uint64_t kQpCookie = 0x51;

class DeviceFaults : public WithFaults {
 protected:
  bool PortIsActive() const { return Check(a.context.QueryPort(1)).active(); }
};

ON_EVERY_MODEL(DeviceFaults);

TEST_P(DeviceFaults, VerbFailsWithItsErrnoAndHasNoEffect) {
  const uint32_t fault = Inject(a, "verb:name=alloc_pd,errno=EDQUOT,after=1,count=1");
  EXPECT_TRUE(ProtectionDomain::Create(a.context).ok());
  EXPECT_TRUE(ProtectionDomain::Create(b.context).ok());
  EXPECT_THAT(ProtectionDomain::Create(a.context), FailsWith(EDQUOT));
  EXPECT_TRUE(ProtectionDomain::Create(a.context).ok());
  EXPECT_EQ(Hits(fault), 1);

  const Link struck = Connected(a, b);
  Inject(a, "verb:name=modify_qp,qp=" + std::to_string(struck.a.number()));
  Inject(b, "verb:name=open_device,errno=EPERM");
  EXPECT_THAT(struck.a.MoveTo(QpState::kError), FailsWith(EIO));
  Ping(struck);
  EXPECT_TRUE(a.Qp().MoveTo(QpState::kReset).ok());
  EXPECT_TRUE(Context::Open(a.client, a.name()).ok());
  EXPECT_THAT(Context::Open(a.client, b.name()), FailsWith(EPERM));
}

TEST_P(DeviceFaults, FailedRequestMovesNoByteAndFlushesThoseBehindIt) {
  const MemoryRegion source = a.RegionWith("abcd");
  const MemoryRegion target = b.Region(4);
  const Link link = Connected(a, b);
  Inject(a, "completion:status=REM_ACCESS_ERR,opcode=write,after=2");
  Ping(link, 3);
  std::vector<SendRequest> writes;
  for (uint64_t i = 0; i < 4; ++i) {
    writes.push_back({.id = i,
                      .opcode = Opcode::kWrite,
                      .local = {source.Slice(i, 1)},
                      .remote = target.At(i),
                      .signalled = i == 1});
  }
  Check(link.b.PostReceive({.id = 9}));
  Check(link.a.PostSends(writes));

  const std::vector<Completion> completions = {a.Next(), a.Next(), a.Next()};
  EXPECT_THAT(completions, testing::ElementsAre(Succeeded(1), Ended(2, Status::kRemoteAccessError),
                                                Ended(3, Status::kFlushed)));
  EXPECT_EQ(StateOf(link.a), QpState::kError);
  EXPECT_THAT(b.Next(), Ended(9, Status::kFlushed));
  EXPECT_EQ(Text(target, 0, 4), std::string("ab\0\0", 4));
  if (iwarp()) {
    EXPECT_TRUE(Check(link.a.Query()).iwarp->has_terminate());
  } else {
    EXPECT_EQ(b.NextEvent().type, EventType::kQpAccessError);
  }
}

TEST_P(DeviceFaults, FailedReceiveFailsItsSenderToo) {
  const Link link = Connected(a, b);
  Inject(b, "completion:status=GENERAL_ERR,opcode=recv,after=1");
  Ping(link);
  for (const uint64_t id : {1, 2}) Check(link.b.PostReceive({.id = id}));
  Check(link.a.PostSend({.id = 3}));
  EXPECT_THAT(b.Next(), Ended(1, Status::kGeneralError));
  EXPECT_THAT(b.Next(), Ended(2, Status::kFlushed));
  EXPECT_THAT(a.Next(), Ended(3, iwarp() ? Status::kSuccess : Status::kRemoteOperationError));
  EXPECT_TRUE(Eventually([&] { return StateOf(link.a) == QpState::kError; }));
}

TEST_P(DeviceFaults, EachEventOfAQpIsRaisedAndTheErrorsFailIt) {
  const std::tuple<std::string, EventType, QpState> events[] = {
      {"COMM_EST", EventType::kCommunicationEstablished, QpState::kRts},
      {"SQ_DRAINED", EventType::kSendQueueDrained, QpState::kRts},
      {"PATH_MIG", EventType::kPathMigrated, QpState::kRts},
      {"PATH_MIG_ERR", EventType::kPathMigrationError, QpState::kRts},
      {"QP_LAST_WQE_REACHED", EventType::kLastWqeReached, QpState::kRts},
      {"QP_FATAL", EventType::kQpFatal, QpState::kError},
      {"QP_REQ_ERR", EventType::kQpRequestError, QpState::kError},
      {"QP_ACCESS_ERR", EventType::kQpAccessError, QpState::kError}};
  const Link spared = Connected(a, b);
  for (const auto& [word, type, state] : events) {
    const Link link = Connected(a, b, {.cookie = kQpCookie});
    Inject(a, absl::StrFormat("event:type=%s,qp=%d", word, link.a.number()));
    EXPECT_THAT(a.NextEvent(), IsEvent(type, kQpCookie)) << word;
    EXPECT_EQ(StateOf(link.a), state) << word;
  }
  Ping(spared);
}

TEST_P(DeviceFaults, EachEventOfAPortOrTheDeviceIsRaised) {
  const std::tuple<std::string, EventType, int> events[] = {
      {"PORT_ERR", EventType::kPortError, 1},
      {"PORT_ACTIVE", EventType::kPortActive, 1},
      {"GID_CHANGE", EventType::kGidChange, 1},
      {"DOORBELL_OVERFLOW", EventType::kDoorbellOverflow, 0},
      {"EVENT_QUEUE_OVERFLOW", EventType::kEventQueueOverflow, 0},
      {"DEVICE_FATAL", EventType::kDeviceFatal, 0}};
  for (const auto& [word, type, element] : events) {
    EXPECT_EQ(Hits(Inject(a, "event:type=" + word)), 1);
    EXPECT_THAT(a.NextEvent(), IsEvent(type, element)) << word;
  }
}

TEST_P(DeviceFaults, CqErrorFailsTheQpsOfThatCq) {
  const auto cq = Check(CompletionQueue::Create(a.context, {.cookie = 7}));
  const Link spared = Connected(a, b);
  const Link link{a.Qp({.send_cq = &cq, .cookie = kQpCookie}), b.Qp()};
  Check(Connect(link.a, link.b));
  Inject(a, "event:type=CQ_ERR,after=1");
  Ping(spared);
  Check(link.a.PostSend({}));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kCqError, 7));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kQpFatal, kQpCookie));
  Ping(spared);
}

TEST_P(DeviceFaults, SrqEventsDisarmItOrFailItsQps) {
  SKIP_WITHOUT(FEATURE_SRQ);
  const auto srq = Check(SharedReceiveQueue::Create(a.domain, {.cookie = 7}));
  const Link link{a.Qp({.srq = &srq, .cookie = kQpCookie}), b.Qp()};
  Check(Connect(link.a, link.b));
  Check(srq.ArmLimit(4));
  Inject(a, "event:type=SRQ_LIMIT_REACHED");
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kSrqLimitReached, 7));
  EXPECT_EQ(Check(srq.Query()).limit, 0);

  Inject(a, "event:type=SRQ_ERR");
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kSrqError, 7));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kQpFatal, kQpCookie));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kLastWqeReached, kQpCookie));
}

TEST_P(DeviceFaults, FatalErrorStrikesOnlyItsClient) {
  const Node other(daemon.runtime_dir(), a.name());
  const Link struck = Connected(other, b);
  const Link spared = Connected(a, b);
  Inject(a, "fatal:after=0,client=" + std::to_string(other.client.id()));
  Ping(spared);
  EXPECT_THAT(other.Run(struck.a, {.id = 1}), Ended(1, Status::kFlushed));
  EXPECT_THAT(other.NextEvent(), IsEvent(EventType::kDeviceFatal, 0));
  Ping(spared);
  EXPECT_THAT(a.context.WaitForEvent(absl::ZeroDuration()), FailsWith(ETIMEDOUT));
}

TEST_P(DeviceFaults, PortStaysDownUntilTheLastFaultOnItIsCleared) {
  const uint32_t first = Inject(a, "port_down");
  Inject(a, "port_down");
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kPortError, 1));
  Check(admin.ClearFaults({first}));
  EXPECT_FALSE(PortIsActive());
  EXPECT_EQ(Check(admin.ListFaults()).at(0).state(), v1::FAULT_STATE_ACTIVE);
  Check(admin.ClearFaults());
  EXPECT_TRUE(PortIsActive());
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kPortActive, 1));
}

TEST_P(DeviceFaults, ShortOutageOnlyDelaysTheRequestThatSetItOff) {
  const Link link = Connected(a, b);
  Inject(a, "port_down:after=2,for=30ms");
  Ping(link, 2);
  EXPECT_TRUE(PortIsActive());
  const absl::Time began = absl::Now();
  Ping(link);
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kPortError, 1));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kPortActive, 1));
  EXPECT_GE(absl::Now() - began, absl::Milliseconds(25));
}

TEST_P(DeviceFaults, PortFlapsAsOftenAsItIsTold) {
  const uint32_t fault = Inject(a, "port_flap:down=2ms,up=2ms,count=3");
  for (int flap = 0; flap < 3; ++flap) {
    EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kPortError, 1));
    EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kPortActive, 1));
  }
  EXPECT_THAT(a.context.WaitForEvent(kQuiet), FailsWith(ETIMEDOUT));
  EXPECT_EQ(Hits(fault), 3);
}

class FaultsOfADaemon : public TwoDevices {};

TEST_F(FaultsOfADaemon, GidChangeCutsConnectionsUntilItIsCleared) {
  constexpr uint8_t kIpv4 = 3;
  const Link link = Connected(a, b, {}, {.gid_index = kIpv4, .timeout = 12, .retry_count = 1});
  const GidBytes before = b.Gid(kIpv4);
  Check(admin.AddFault("gid_change:device=mlx5_1,to=198.51.100.7"));
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kGidChange, 1));
  EXPECT_EQ(Check(b.context.QueryGid(1, kIpv4)).address(), "198.51.100.7");
  EXPECT_THAT(a.Run(link.a, {.opcode = Opcode::kWrite}), Ended(0, Status::kRetryExceeded));
  Check(admin.ClearFaults());
  EXPECT_EQ(b.Gid(kIpv4), before);
}

TEST_F(FaultsOfADaemon, DeviceIsRemovedUnderItsProgram) {
  const Link link = Connected(a, b);
  Check(admin.AddFault("remove:after=1"));
  EXPECT_THAT(a.Run(link.a, {.id = 1, .opcode = Opcode::kWrite}), Succeeded(1));
  EXPECT_THAT(a.Run(link.a, {.id = 2, .opcode = Opcode::kWrite}), Ended(2, Status::kFlushed));
  EXPECT_THAT(a.NextEvent(), IsEvent(EventType::kDeviceFatal, 0));
  EXPECT_THAT(ProtectionDomain::Create(a.context), FailsWith(EIO));
  EXPECT_THAT(Check(admin.ListDevices()), testing::SizeIs(1));
}

TEST_F(FaultsOfADaemon, OneWrongFaultRefusesAll) {
  v1::AddFaultsRequest request;
  request.add_faults()->set_spec("port_down");
  v1::NewFault& wrong = *request.add_faults();
  wrong.set_spec("drop:device=mlx5_2");
  EXPECT_THAT(admin.AddFaults(request), FailsWith(ENODEV));
  wrong.set_spec("drop:port=2");
  EXPECT_THAT(admin.AddFaults(request), FailsWith(EINVAL));
  wrong.set_spec("drop");
  wrong.mutable_at()->set_seconds(INT64_MAX);
  EXPECT_THAT(admin.AddFaults(request), FailsWith(EINVAL));
  EXPECT_THAT(admin.ClearFaults({1}), FailsWith(ENOENT));
  EXPECT_THAT(Check(admin.ListFaults()), testing::IsEmpty());
  EXPECT_TRUE(Check(a.context.QueryPort(1)).active());
}

}  // namespace
}  // namespace vrnic::test
