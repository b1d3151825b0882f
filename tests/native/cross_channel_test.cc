// Queues that wait for one another, and release one another's requests.
#include <endian.h>
#include <infiniband/mlx5dv.h>

#include "tests/native/every_model.h"
#include "tests/native/raw_client.h"

namespace vrnic::test {
namespace {

using testing::HasSubstr;

SendRequest WithId(SendRequest request, uint64_t id) {
  request.id = id;
  return request;
}

class CrossChannels : public TwoDevices {
 protected:
  // A QP of `a` with a CQ of its own, which only manages others.
  struct Manager {
    CompletionQueue cq;
    QueuePair qp;

    Completion Run(const SendRequest& request) const {
      Check(qp.PostSend(request));
      return Check(cq.Next(kPatience));
    }
  };

  Manager NewManager() const {
    Manager manager{Check(CompletionQueue::Create(a.context))};
    manager.qp = a.Qp({.send_cq = &manager.cq});
    Check(Connect(manager.qp, Check(EndpointOf(manager.qp))));
    return manager;
  }

  std::string StallOf(const QueuePair& qp) const {
    std::string text;
    Eventually([&] {
      for (const v1::Explanation& each : Check(Observe(admin).Explanations())) {
        if (each.kind() == v1::Explanation::KIND_STALL && each.subject().qp() == qp.number()) {
          text = each.text();
        }
      }
      return !text.empty();
    });
    return text;
  }
};

TEST_F(CrossChannels, CardReducesTwoArrivalsAndAnswersWithNoHelp) {
  const Manager manager = NewManager();
  const QueuePair worker = a.Qp({.managed_sends = true});
  const QueuePair client = b.Qp();
  Check(Connect(worker, client));
  const MemoryRegion operands = a.Region(16);
  const MemoryRegion numbers =
      b.RegionWith(std::string("\x28\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0", 16));
  const MemoryRegion answer = b.Region(8);
  for (const size_t offset : {0, 8})
    Check(worker.PostReceive({.local = {operands.Slice(offset, 8)}}));
  Check(worker.PostSend({.local = {operands.All()}, .calc = Calc::kAdd}));
  Check(manager.qp.PostSends({{a.cq.Wait(2), worker.EnableSends(1)}}));
  Check(client.PostReceive({.id = 9, .local = {answer.All()}}));

  EXPECT_THAT(b.Run(client, {.id = 1, .local = {numbers.Slice(0, 8)}}), Succeeded(1));
  EXPECT_TRUE(b.StaysQuiet());
  Check(client.PostSend({.local = {numbers.Slice(8, 8)}, .signalled = false}));
  EXPECT_THAT(b.Next(), Succeeded(9));
  EXPECT_EQ(answer.bytes()[0], std::byte{42});
  EXPECT_EQ(Check(manager.cq.Next(kPatience)).opcode, Opcode::kWait);
  EXPECT_EQ(Check(manager.cq.Next(kPatience)).opcode, Opcode::kEnableSends);
}

TEST_F(CrossChannels, ManagedSendsGoOnlyAsFarAsTheyAreEnabled) {
  const Manager manager = NewManager();
  const Link link = Connected(a, b, {.managed_sends = true});
  for (uint64_t id = 1; id <= 3; ++id) Check(link.a.PostSend({.id = id, .opcode = Opcode::kWrite}));
  EXPECT_TRUE(a.StaysQuiet());

  // A lower count takes nothing back, and a higher one covers requests that are yet to be posted.
  for (const uint64_t count : {2, 1})
    EXPECT_THAT(manager.Run(link.a.EnableSends(count)), Succeeded(0));
  for (const uint64_t id : {1, 2}) EXPECT_THAT(a.Next(), Succeeded(id));
  EXPECT_TRUE(a.StaysQuiet());
  EXPECT_THAT(manager.Run(link.a.EnableSends(4)), Succeeded(0));
  EXPECT_THAT(a.Next(), Succeeded(3));
  EXPECT_THAT(a.Run(link.a, {.id = 4, .opcode = Opcode::kWrite}), Succeeded(4));

  Check(link.a.PostSend({.id = 5, .opcode = Opcode::kWrite}));
  Check(link.a.MoveTo(QpState::kError));
  EXPECT_THAT(a.Next(), Ended(5, Status::kFlushed));
  for (const QueuePair* qp : {&link.a, &link.b}) Check(qp->MoveTo(QpState::kReset));
  Check(Connect(link.a, link.b));
  Check(link.a.PostSend({.opcode = Opcode::kWrite}));
  EXPECT_TRUE(a.StaysQuiet()) << "a reset takes back what was enabled";
}

TEST_F(CrossChannels, ManagedReceiveIsNotThereUntilItIsEnabled) {
  const Manager manager = NewManager();
  const QueuePair receiver = a.Qp({.managed_receives = true});
  const QueuePair sender = b.Qp();
  Check(Connect(sender, receiver));
  for (const uint64_t id : {1, 2}) Check(receiver.PostReceive({.id = id}));
  Check(sender.PostSends({{SendRequest{}, SendRequest{}}}));
  EXPECT_TRUE(a.StaysQuiet());
  EXPECT_THAT(manager.Run(receiver.EnableReceives(1)), Succeeded(0));
  EXPECT_THAT(a.Next(), Succeeded(1));
  EXPECT_TRUE(a.StaysQuiet());
  Check(receiver.MoveTo(QpState::kError));
  EXPECT_THAT(a.Next(), Ended(2, Status::kFlushed));
}

TEST_F(CrossChannels, WaitThatCannotEndHoldsOnlyItsQueueAndIsExplained) {
  const Manager for_itself = NewManager();
  const Manager for_unused = NewManager();
  std::optional<CompletionQueue> unused = Check(CompletionQueue::Create(a.context));
  const Link never_enabled = Connected(a, b, {.managed_sends = true});
  Check(for_itself.qp.PostSends(
      {{SendRequest{.opcode = Opcode::kNop}, WithId(for_itself.cq.Wait(2), 1)}}));
  Check(for_unused.qp.PostSend(WithId(unused->Wait(uint64_t{1} << 40), 2)));
  Check(never_enabled.a.PostSend({}));

  EXPECT_THAT(Check(for_itself.cq.Next(kPatience)), Succeeded(0));
  EXPECT_THAT(a.Run(Connected(a, b).a, {.opcode = Opcode::kWrite}), Succeeded(0));
  EXPECT_THAT(StallOf(for_itself.qp), HasSubstr("which has had 1, and where this QP's later"));
  EXPECT_THAT(StallOf(for_unused.qp), HasSubstr("which has had 0, and which no QP uses"));
  EXPECT_THAT(StallOf(never_enabled.a), HasSubstr("no SEND_ENABLE has reached"));

  Check(for_itself.qp.MoveTo(QpState::kError));
  EXPECT_THAT(Check(for_itself.cq.Next(kPatience)), Ended(1, Status::kFlushed));
  unused.reset();
  EXPECT_THAT(Check(for_unused.cq.Next(kPatience)), Ended(2, Status::kLocalQpOperationError));
}

TEST_F(CrossChannels, WaiterMayBeDestroyedBeforeItsCompletionComes) {
  {
    const Manager manager = NewManager();
    Check(manager.qp.PostSends({{SendRequest{.opcode = Opcode::kNop}, a.cq.Wait(1)}}));
    Check(manager.cq.Next(kPatience));
  }
  EXPECT_THAT(a.Run(Connected(a, b).a, {.opcode = Opcode::kWrite}), Succeeded(0));
  EXPECT_THAT(NewManager().Run(a.cq.Wait(1)), Succeeded(0));
}

TEST_F(CrossChannels, ReachNoQueueOfAnotherContext) {
  const Node stranger(daemon.runtime_dir(), a.name());
  const Link theirs = Connected(stranger, b, {.managed_sends = true, .managed_receives = true});
  Check(theirs.a.PostSend({.opcode = Opcode::kWrite}));
  const QueuePair unmanaged = a.Qp();
  for (const SendRequest& request : {stranger.cq.Wait(0), theirs.a.EnableSends(1),
                                     theirs.a.EnableReceives(1), unmanaged.EnableReceives(1)}) {
    EXPECT_THAT(NewManager().Run(request), Ended(0, Status::kLocalQpOperationError));
  }
  EXPECT_TRUE(stranger.StaysQuiet());
}

// libibverbs will not make a managed QP, so this asks the daemon for one with mlx5 rings.
TEST_F(CrossChannels, Mlx5DescriptorEnablesAManagedQueue) {
  RawClient raw(daemon);
  const auto open = With(v1::OpenContextRequest(), "device: 'mlx5_0' ring_format: 'mlx5'");
  raw.context = Check(raw.Call(&Verbs::OpenContext, open)).context();
  raw.domain = Check(raw.Call(&Verbs::AllocatePd, raw.ContextRequest())).handle();
  const v1::CreateCqRequest cq = raw.CqRequest();
  const uint32_t cq_handle = Check(raw.Call(&Verbs::CreateCq, cq)).handle();

  struct Block {
    mlx5_wqe_ctrl_seg control;
    std::array<__be32, 12> words;
  };
  // Makes a QP that has posted two blocks, and returns its number.
  const auto start = [&](const char* options, uint8_t opcode, uint32_t index, uint32_t target) {
    v1::CreateQpRequest request = With(raw.QpRequest(cq_handle), options);
    request.set_type(v1::QP_TYPE_UD);
    request.mutable_send_ring()->set_stride(sizeof(Block));
    request.mutable_send_ring()->mutable_record()->set_length(2 * sizeof(__be32));
    const v1::CreateQpResponse made = Check(raw.Call(&Verbs::CreateQp, request));
    auto& blocks = raw.At<std::array<Block, 2>>(request.send_ring().entries());
    for (uint16_t at = 0; at < 2; ++at) {
      mlx5dv_set_ctrl_seg(&blocks[at].control, at, opcode, 0, made.number(),
                          MLX5_WQE_CTRL_CQ_UPDATE, 2, 0, 0);
      blocks[at].words = {0, 0, htobe32(index), htobe32(target)};
    }
    raw.At<std::array<__be32, 2>>(request.send_ring().record())[MLX5_SND_DBR] = htobe32(2);
    for (const char* step : {"state: QP_STATE_INIT port: 1 pkey_index: 0 qkey: 1",
                             "state: QP_STATE_RTR", "state: QP_STATE_RTS send_psn: 0"}) {
      const std::string text = absl::StrFormat("context: %d handle: %d attributes { %s }",
                                               raw.context, made.handle(), step);
      Check(raw.Call(&Verbs::ModifyQp, With(v1::ModifyQpRequest(), text)));
    }
    return made.number();
  };
  const uint32_t managed = start("managed_sends: true", MLX5_OPCODE_NOP, 0, 0);
  constexpr uint32_t kSendEnable = 0x17;
  const uint32_t manager = start("", kSendEnable, 1, managed);

  auto& cqes = raw.At<std::array<mlx5_cqe64, 4>>(cq.ring().entries());
  const auto source = [&](int at) {
    return be32toh(std::atomic_ref(cqes[at].sop_drop_qpn).load());
  };
  ASSERT_TRUE(Eventually([&] { return source(2) != 0; }));
  absl::SleepFor(kQuiet);
  EXPECT_THAT(
      (std::vector{source(0), source(1), source(2), source(3)}),
      testing::ElementsAre(kSendEnable << 24 | manager, kSendEnable << 24 | manager, managed, 0));
}

using CrossChannelOnEachCard = EveryModel;
ON_EVERY_MODEL(CrossChannelOnEachCard);

TEST_P(CrossChannelOnEachCard, WorksWhereTheCardHasIt) {
  const bool has = Has(v1::FEATURE_CROSS_CHANNEL);
  const auto managed = QueuePair::Create(a.domain, {.send_cq = &a.cq, .managed_sends = true});
  EXPECT_EQ(ErrnoOf(managed.status()), has ? 0 : EOPNOTSUPP);
  EXPECT_THAT(a.Run(Connected(a, b).a, a.cq.Wait(0)),
              Ended(0, has ? Status::kSuccess : Status::kLocalQpOperationError));
}

}  // namespace
}  // namespace vrnic::test
