// A corrupt ring fails its own queue, and nobody else's.
#include <sys/socket.h>

#include <random>

#include "tests/native/node.h"
#include "tests/native/raw_client.h"

namespace vrnic::test {
namespace {

// An RC QP that is connected to itself, with a CQ of its own, and whose rings the test writes.
class RawQp {
 public:
  explicit RawQp(RawClient& raw)
      : cq(raw.CqRequest()),
        rings(raw.QpRequest(Check(raw.Call(&Verbs::CreateCq, cq)).handle())),
        raw_(raw),
        made_(Check(raw.Call(&Verbs::CreateQp, rings))) {
    const v1::Device device = Check(raw.Call(&Verbs::QueryDevice, raw.ContextRequest()));
    const GidBytes own = BytesOf(device.ports(0).gids(kDefaultGidIndex));
    v1::QpAttributes rtr = With(v1::QpAttributes(),
                                "state: QP_STATE_RTR path_mtu: 1024 receive_psn: 0 "
                                "responder_resources: 1 min_rnr_timer: 1");
    *rtr.mutable_address() = ToAddressVector({.destination = own});
    rtr.set_destination_qp(made_.number());
    Modify(With(v1::QpAttributes(), "state: QP_STATE_INIT port: 1 pkey_index: 0 access {}"));
    Modify(rtr);
    Modify(With(v1::QpAttributes(),
                "state: QP_STATE_RTS send_psn: 0 timeout: 14 retry_count: 1 rnr_retry: 1 "
                "initiator_depth: 1"));
  }

  // Each posts the first entry of its ring, or claims to have posted more.
  void Send(const abi::NativeSend& entry, uint32_t posted = 1) {
    Publish(rings.send_ring(), entry, posted);
  }
  void Receive(const abi::NativeReceive& entry, uint32_t posted = 1) {
    Publish(rings.receive_ring(), entry, posted);
  }

  bool Fails() {
    return Eventually([&] {
      return Check(raw_.Call(&Verbs::QueryQp, raw_.ObjectRequest(made_.handle())))
                 .attributes()
                 .state() == v1::QP_STATE_ERROR;
    });
  }

  Status FirstStatus() {
    auto& entry = raw_.At<abi::NativeCompletion>(cq.ring().entries());
    EXPECT_TRUE(Eventually([&] { return std::atomic_ref(entry.sequence).load() == 1; }));
    return entry.status;
  }

  const v1::CreateCqRequest cq;
  const v1::CreateQpRequest rings;

 private:
  void Modify(const v1::QpAttributes& attributes) {
    v1::ModifyQpRequest request;
    request.set_context(raw_.context);
    request.set_handle(made_.handle());
    *request.mutable_attributes() = attributes;
    Check(raw_.Call(&Verbs::ModifyQp, request));
  }

  template <typename Entry>
  void Publish(const v1::Ring& ring, const Entry& entry, uint32_t posted) {
    raw_.At<Entry>(ring.entries()) = entry;
    std::atomic_ref(raw_.At<abi::NativeQueueRecord>(ring.record()).posted).store(posted);
    raw_.doorbell.RingNow(made_.handle());
  }

  RawClient& raw_;
  v1::CreateQpResponse made_;
};

class CorruptRing : public TwoDevices {
 protected:
  // A QP of the same context goes on, and so does another client's on the same device.
  void TearDown() override {
    sibling.Receive({});
    sibling.Send(kSound);
    EXPECT_EQ(sibling.FirstStatus(), Status::kSuccess);
    EXPECT_THAT(a.Run(neighbour.a, {.opcode = Opcode::kWrite}), Succeeded(0));
  }

  static constexpr abi::NativeSend kSound{.opcode = Opcode::kSend, .flags = abi::kNativeSignalled};

  Link neighbour = Connected(a, b);
  RawClient raw{daemon};
  RawQp sibling{raw};
  RawQp qp{raw};
};

TEST_F(CorruptRing, UnknownOpcode) {
  qp.Send({.opcode = static_cast<Opcode>(77)});
  EXPECT_EQ(qp.FirstStatus(), Status::kLocalQpOperationError);
  EXPECT_TRUE(qp.Fails());
}

TEST_F(CorruptRing, MoreSgesThanTheEntryHolds) {
  qp.Send({.opcode = Opcode::kSend, .count = 0xffff});
  EXPECT_NE(qp.FirstStatus(), Status::kSuccess);
  EXPECT_TRUE(qp.Fails());
}

TEST_F(CorruptRing, MoreInlineBytesThanTheEntryHolds) {
  qp.Send({.opcode = Opcode::kSend, .flags = abi::kNativeInline, .count = 49});
  EXPECT_NE(qp.FirstStatus(), Status::kSuccess);
  EXPECT_TRUE(qp.Fails());
}

TEST_F(CorruptRing, SendCounterFarAhead) {
  qp.Send({.opcode = Opcode::kNop}, /*posted=*/0x7fff'ffff);
  EXPECT_TRUE(qp.Fails());
  for (const EventType wanted : {EventType::kQpFatal, EventType::kDoorbellOverflow}) {
    AsyncEvent event{};
    ASSERT_EQ(recv(raw.async_events.get(), &event, sizeof event, MSG_DONTWAIT), sizeof event);
    EXPECT_EQ(event.type, wanted);
  }
}

TEST_F(CorruptRing, ReceiveWithTooManySges) {
  qp.Receive({.count = UINT32_MAX});
  qp.Send(kSound);
  EXPECT_TRUE(qp.Fails());
}

TEST_F(CorruptRing, ReceiveCounterFarAhead) {
  qp.Receive({}, /*posted=*/0x8000'0000);
  qp.Send(kSound);
  EXPECT_TRUE(qp.Fails());
}

TEST_F(CorruptRing, CqConsumedWhatWasNeverWritten) {
  raw.At<abi::NativeCqRecord>(qp.cq.ring().record()) = {0x4000'0000,
                                                        static_cast<abi::NativeArm>(9)};
  // More completions than the CQ holds, so that the daemon has to look at the record.
  const abi::NativeSend nop{.opcode = Opcode::kNop, .flags = abi::kNativeSignalled};
  const v1::Ring& ring = qp.rings.send_ring();
  for (size_t at = 0; at < ring.entries().length(); at += ring.stride()) {
    memcpy(&raw.At<std::byte>(ring.entries()) + at, &nop, sizeof nop);
  }
  qp.Send(nop, /*posted=*/16);
  EXPECT_TRUE(qp.Fails());
}

TEST_F(CorruptRing, RandomEntries) {
  std::mt19937 random(1);
  for (int i = 0; i < 20; ++i) {
    RawQp noisy(raw);
    const v1::SharedRange& entries = noisy.rings.send_ring().entries();
    std::generate_n(&raw.At<uint8_t>(entries), entries.length(), std::ref(random));
    abi::NativeSend first = raw.At<abi::NativeSend>(entries);
    first.opcode = static_cast<Opcode>(i % 10);
    first.count %= 3;
    noisy.Send(first, /*posted=*/16);
    ASSERT_TRUE(noisy.Fails()) << i;
  }
}

TEST_F(CorruptRing, EveryDoorbellRungForQueuesThatDoNotExist) {
  for (uint32_t slot = 0; slot < abi::kDoorbellSlots; slot += 7) raw.doorbell.RingNow(slot);
  qp.Send({.opcode = Opcode::kNop, .flags = abi::kNativeSignalled});
  EXPECT_EQ(qp.FirstStatus(), Status::kSuccess);
}

}  // namespace
}  // namespace vrnic::test
