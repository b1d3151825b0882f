// A client that lies to the daemon or ignores it, beside a neighbour whose transfers are checked.
// tests/reliability has those that are made of stock programs.
#include <future>

#include "proto/abi/runtime_dir.h"
#include "proto/ipc/attach_client.h"
#include "tests/native/node.h"
#include "tests/native/raw_client.h"

namespace vrnic::test {
namespace {

// WRITEs from mlx5_0 to mlx5_1 on a thread of its own, and checks each byte.
class Neighbour {
 public:
  explicit Neighbour(const Daemon& daemon)
      : near_(daemon.runtime_dir(), "mlx5_0"), far_(daemon.runtime_dir(), "mlx5_1") {}
  ~Neighbour() { stopping_ = true; }

  void ExpectProgress() {
    const int before = transfers_;
    const auto ended = [&] {
      return work_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    EXPECT_TRUE(Eventually([&] { return transfers_ > before + 1 || ended(); }));
    if (ended()) work_.get();
  }

  const MemoryRegion& target() const { return target_; }

 private:
  void Work() {
    while (!stopping_) {
      memset(source_.bytes().data(), 1 + transfers_ % 255, kBytes);
      const Completion done = near_.Run(
          link_.a, {.opcode = Opcode::kWrite, .local = {source_.All()}, .remote = target_.At(0)});
      if (done.status != Status::kSuccess ||
          memcmp(source_.bytes().data(), target_.bytes().data(), kBytes) != 0) {
        throw std::runtime_error("the neighbour's transfer failed, or has a wrong byte");
      }
      ++transfers_;
      absl::SleepFor(absl::Microseconds(200));
    }
  }

  static constexpr size_t kBytes = 100'000;
  Node near_;
  Node far_;
  const Link link_ = Connected(near_, far_);
  const MemoryRegion source_ = near_.Region(kBytes);
  const MemoryRegion target_ = far_.Region(kBytes, kFullAccess, MemoryPath::kPrivate);
  std::atomic<bool> stopping_ = false;
  std::atomic<int> transfers_ = 0;
  std::future<void> work_ = std::async(std::launch::async, &Neighbour::Work, this);
};

class Hostile : public TwoDevices {
 protected:
  void TearDown() override { neighbour.ExpectProgress(); }

  Neighbour neighbour{daemon};
};

TEST_F(Hostile, ForgesHandlesTokensAndKeys) {
  RawClient raw(daemon);
  const size_t qps = Check(admin.ListQps()).size();
  // The neighbour's handles are small numbers too.
  for (uint32_t guess = 0; guess < 12; ++guess) {
    v1::ObjectRef forged = raw.ObjectRequest(guess / 3);
    forged.set_context(guess % 3);
    EXPECT_FALSE(raw.Call(&Verbs::DestroyQp, forged).ok());
    EXPECT_FALSE(raw.Call(&Verbs::DestroyCq, forged).ok());
    EXPECT_FALSE(raw.Call(&Verbs::DeregisterMr, forged).ok());
    std::string token = raw.attachment->token();
    token[guess] = token[guess] == '0' ? '1' : '0';
    EXPECT_THAT(internal::Call(raw.stub, &Verbs::DestroyQp, forged, token), FailsWith(EACCES));
  }
  EXPECT_EQ(Check(admin.ListQps()).size(), qps);

  const MemoryRegion zeros = a.Region(4096);
  EXPECT_THAT(
      a.Run(Connected(a, b).a,
            {.opcode = Opcode::kWrite, .local = {zeros.All()}, .remote = neighbour.target().At(0)}),
      Ended(0, Status::kRemoteAccessError));
}

TEST_F(Hostile, PassesDescriptorsOfTheWrongKind) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
  const ipc::UniqueFd useless[] = {ipc::UniqueFd(ends[0]), ipc::UniqueFd(ends[1]),
                                   ipc::UniqueFd(memfd_create("unsealed", MFD_CLOEXEC))};
  const RawClient raw(daemon);
  for (const ipc::UniqueFd& descriptor : useless) {
    const int fd = descriptor.get();
    for (const auto verb : {abi::AttachVerb::kShareSegment, abi::AttachVerb::kLendSockets}) {
      EXPECT_EQ(ipc::AttachCall(raw.attachment->socket(), {.verb = verb}, {&fd, 1}).error, EINVAL);
    }
    const ipc::UniqueFd socket =
        ipc::Connect(daemon.runtime_dir().c_str(), abi::kAttachSocket, ipc::kPatienceSeconds);
    EXPECT_EQ(ipc::SayHello(socket.get(), fd).error, EINVAL);
  }
}

TEST_F(Hostile, NeverReadsItsChannel) {
  const auto channel = Check(CompletionChannel::Create(a.context));
  const auto cq = Check(CompletionQueue::Create(a.context, {.channel = &channel}));
  const QueuePair qp = a.Qp({.send_cq = &cq});
  const QueuePair peer = b.Qp();
  Check(Connect(qp, peer));
  // Several times what the channel's socket holds.
  for (int event = 0; event < 1500; ++event) {
    Check(cq.Arm());
    Check(qp.PostSend({.opcode = Opcode::kNop}));
    ASSERT_THAT(Check(cq.Next(kPatience)), Succeeded(0));
  }
  neighbour.ExpectProgress();
}

TEST_F(Hostile, ScattersAndGathersLongMessagesByteByByte) {
  constexpr uint32_t kEntries = 4;
  constexpr uint32_t kRepeats = 60'000;
  const Link link = Connected(a, b, {.max_send_sge = 2 * kEntries}, {.timeout = 20});
  const MemoryRegion source = a.Region(kEntries * kRepeats);
  const MemoryRegion target = b.Region(kEntries * kRepeats);
  const MemoryRegion returned = a.Region(kEntries * kRepeats);
  std::vector<IndirectKey::Strided> pattern(kEntries);
  for (uint32_t entry = 0; entry < kEntries; ++entry) {
    pattern[entry] = {target.Slice(entry * kRepeats, 1), 1};
  }
  const auto key = Check(IndirectKey::Create(b.domain, kEntries + 1));
  const Access access = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead;
  ASSERT_THAT(b.Run(link.b, Check(key.Pattern(pattern, kRepeats, access))), Succeeded(0));
  for (size_t at = 0; at < source.bytes().size(); ++at) {
    source.bytes()[at] = static_cast<std::byte>('a' + at % kEntries);
  }
  const auto run = [&](Opcode opcode, const MemoryRegion& local) {
    return a.Run(link.a, {.opcode = opcode, .local = {local.All()}, .remote = key.At(0)});
  };
  ASSERT_THAT(run(Opcode::kWrite, source), Succeeded(0));
  EXPECT_EQ(Text(target, 3 * kRepeats - 2, 4), "ccdd");
  ASSERT_THAT(run(Opcode::kRead, returned), Succeeded(0));
  EXPECT_TRUE(std::ranges::equal(returned.bytes(), source.bytes()));
}

TEST_F(Hostile, OpensContextsUntilItIsRefusedAndClaimsNoTicket) {
  RawClient raw(daemon);
  v1::OpenContextRequest open;
  open.set_device("mlx5_0");
  open.set_ring_format("native");
  const uint32_t first_ticket = Check(raw.Call(&Verbs::OpenContext, open)).async_events_ticket();
  for (int contexts = 2; contexts < 512; ++contexts) Check(raw.Call(&Verbs::OpenContext, open));
  EXPECT_THAT(raw.Call(&Verbs::OpenContext, open), FailsWith(ENOMEM));
  EXPECT_THAT(raw.attachment->Claim(first_ticket), FailsWith(ENOENT));
}

}  // namespace
}  // namespace vrnic::test
