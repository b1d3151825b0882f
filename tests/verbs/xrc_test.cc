// XRC: domains, the SRQs that messages name, and receive QPs that several processes share.
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "tests/verbs/fixture/process.h"
#include "tests/verbs/fixture/transports.h"

namespace vrnic::test {
namespace {

struct XrcLink {
  XrcLink(const Device& near, const Device& far, ibv_xrcd* domain, Calls calls = Calls::kClassic,
          const Path& path = {})
      : sender(near, calls), receiver(NewXrcReceiver(domain)) {
    ConnectXrc(sender.qp(), {RouteBetween(near, far), receiver->qp_num}, path);
    ConnectXrc(receiver.get(), {RouteBetween(far, near), sender.qp()->qp_num}, path);
  }

  XrcSender sender;
  Owned<ibv_qp> receiver;
};

// A handle from ibv_open_qp, in a context of its own.
struct OpenedQp {
  OpenedQp(int device_index, int file, uint32_t number)
      : device(device_index),
        domain(Own(TryOpenXrcDomain(device, file, 0), "ibv_open_xrcd")),
        qp(Own(TryOpenXrcReceiver(domain.get(), number), "ibv_open_qp")) {}
  // libmlx5 crashes in destroying one: it frees a doorbell record that it never had. So there the
  // handle goes with its context.
  ~OpenedQp() {
    static auto* const abandoned = std::make_unique<std::vector<void*>>().release();
    if (TheCard().library() != "libmlx5") return;
    abandoned->insert(abandoned->end(), {qp.release(), domain.release()});
  }

  testing::AssertionResult HearsOfAnAccessError() const {
    return testing::AssertionResult(device.NextEvent() == Event{IBV_EVENT_QP_ACCESS_ERR, qp.get()});
  }

  Device device;
  Owned<ibv_xrcd> domain;
  Owned<ibv_qp> qp;
};

TEST_P(EveryPath, XrcMessagesReachTheSrqsThatTheyName) {
  SKIP_UNLESS(Feature::kXrc);
  constexpr uint32_t kLength = 3 * kPage + 5;
  const ScratchFile file;
  const Device other(static_cast<int>(GetParam().link), GetParam().memory);
  const Owned<ibv_xrcd> domain = OpenXrcDomain(far(), file.fd());
  const Owned<ibv_xrcd> same_domain = OpenXrcDomain(other, file.fd());
  const XrcSrq first(far(), domain.get());
  const XrcSrq second(other, same_domain.get());
  const XrcLink link(near(), far(), domain.get(), GetParam().calls);
  const Region source = near().RegisterNoise(kLength);
  const Region first_inbox = far().Register(kLength);
  const Region second_inbox = other.Register(kLength);

  PostTo(first.srq.get(), {first_inbox.All()}, 1);
  link.sender.Post(Send({source.All()}).Id(1), first.number);
  link.sender.Post(Send({source.Piece(7, 2000)}).WithImmediate(9).Id(2), second.number);
  const ibv_wc arrival = first.cq.Next();
  EXPECT_THAT(arrival, testing::AllOf(Completes(1), Received(kLength)));
  EXPECT_EQ(arrival.qp_num, link.receiver->qp_num);
  EXPECT_THAT(link.sender.Next(), Completes(1));
  // Until now the second has been told that the receiver is not ready.
  PostTo(second.srq.get(), {second_inbox.All()}, 2);
  const ibv_wc with_immediate = second.cq.Next();
  EXPECT_THAT(with_immediate, testing::AllOf(Completes(2), Received(2000)));
  EXPECT_EQ(ntohl(with_immediate.imm_data), 9U);
  EXPECT_THAT(link.sender.Next(), Completes(2));
  EXPECT_THAT(first_inbox, Holds(source.bytes()));
  EXPECT_THAT(second_inbox, Holds(Slice(source.bytes(), 7, 2000)));

  // A READ is answered in its own SRQ's protection domain, whatever has come since.
  const Region copy = near().Register(kLength);
  const Region old = near().Register(8);
  const Region word = other.Register(8);
  word.word(0) = 40;
  link.sender.Post(Read({copy.All()}, first_inbox.At(0)), first.number);
  link.sender.Post(Write({source.All()}, second_inbox.At(0)), second.number);
  link.sender.Post(FetchAdd(old.All(), word.At(0), 2), second.number);
  for (int i = 0; i < 3; ++i) EXPECT_THAT(link.sender.Next(), Succeeded());
  EXPECT_THAT(copy, Holds(source.bytes()));
  EXPECT_THAT(second_inbox, Holds(source.bytes()));
  EXPECT_EQ(std::pair(old.word(0), word.word(0)), std::pair(uint64_t{40}, uint64_t{42}));
}

TEST_P(EveryLink, XrcRequestForAnSrqOutsideTheDomainChangesNothing) {
  SKIP_UNLESS(Feature::kXrc);
  const Owned<ibv_xrcd> domain = OpenXrcDomain(far());
  const Owned<ibv_xrcd> another = OpenXrcDomain(far());
  const XrcSrq foreign(far(), another.get());
  const uint32_t gone = XrcSrq(far(), domain.get()).number;
  const SharedReceiveQueue basic(far().pd());  // It has the next number.
  const Region source = near().RegisterNoise(100);
  const Region target = far().Register(100);
  PostTo(foreign.srq.get(), {target.All()});
  basic.Post({target.All()});
  for (const uint32_t number : {foreign.number, gone, gone + 1, 0U, 0xff'ffffU}) {
    for (const Work& work : {Send({source.All()}), Write({source.All()}, target.At(0))}) {
      const XrcLink link(near(), far(), domain.get(), GetParam().calls);
      EXPECT_THAT(link.sender.Run(work, number), HasStatus(IBV_WC_REM_INV_REQ_ERR)) << number;
      EXPECT_EQ(far().NextEvent(), (Event{IBV_EVENT_QP_ACCESS_ERR, link.receiver.get()}));
    }
  }
  EXPECT_THAT(target, IsUntouched());
  EXPECT_FALSE(foreign.cq.Poll());
}

TEST_F(OneDevice, XrcKeysMustBeInTheProtectionDomainOfTheSrq) {
  SKIP_UNLESS(Feature::kXrc);
  const Owned<ibv_xrcd> domain = OpenXrcDomain(far());
  const Owned<ibv_pd> pd = far().NewPd();
  const XrcSrq right(far(), domain.get());
  const XrcSrq wrong(far(), domain.get(), pd.get());
  const XrcLink link(near(), far(), domain.get());
  const Region source = near().RegisterNoise(8);
  const Region target = far().Register(16);
  EXPECT_THAT(link.sender.Run(Write({source.All()}, target.At(0)), right.number), Succeeded());
  EXPECT_THAT(link.sender.Run(Write({source.All()}, target.At(8)), wrong.number),
              HasStatus(IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_F(OneDevice, XrcDomainIsFoundByItsFile) {
  SKIP_UNLESS(Feature::kXrc);
  EXPECT_NE(near().limits().device_cap_flags & IBV_DEVICE_XRC, 0U);
  const ScratchFile file;
  const std::string path = "/proc/self/fd/" + std::to_string(file.fd());
  EXPECT_EQ(Refusal(TryOpenXrcDomain(near(), file.fd(), 0)), EAGAIN);
  Owned<ibv_xrcd> made = Own(TryOpenXrcDomain(near(), file.fd(), O_CREAT | O_EXCL), "making it");
  EXPECT_EQ(Refusal(TryOpenXrcDomain(far(), file.fd(), O_CREAT | O_EXCL)), EINVAL);
  EXPECT_EQ(Refusal(TryOpenXrcDomain(far(), ScratchFile().fd(), 0)), EAGAIN);
  EXPECT_EQ(Refusal(TryOpenXrcDomain(Device(1), file.fd(), 0)), EAGAIN) << "on another device";

  const int only_a_name = open(path.c_str(), O_PATH);
  EXPECT_EQ(Refusal(TryOpenXrcDomain(far(), only_a_name, 0)), EBADF);
  close(only_a_name);
  for (const int fd : {only_a_name, -2}) EXPECT_EQ(Refusal(TryOpenXrcDomain(far(), fd)), EBADF);

  const int reopened = open(path.c_str(), O_RDONLY);
  Owned<ibv_xrcd> joined = Own(TryOpenXrcDomain(far(), reopened, 0), "joining it");
  close(reopened);
  made.reset();
  EXPECT_EQ(Refusal(TryOpenXrcDomain(near(), file.fd(), 0)), 0);
  joined.reset();
  EXPECT_EQ(Refusal(TryOpenXrcDomain(near(), file.fd(), 0)), EAGAIN);
}

TEST_F(OneDevice, XrcObjectsKeepWhatTheyUse) {
  SKIP_UNLESS(Feature::kXrc);
  const Owned<ibv_xrcd> domain = OpenXrcDomain(near());
  {
    const XrcSrq srq(near(), domain.get());
    ASSERT_EQ(ibv_close_xrcd(domain.get()), EBUSY);
    ASSERT_EQ(ibv_destroy_cq(srq.cq.get()), EBUSY);
    ibv_qp_init_attr wanted = {.send_cq = srq.cq.get(),
                               .recv_cq = srq.cq.get(),
                               .srq = srq.srq.get(),
                               .cap = {1, 0, 1},
                               .qp_type = IBV_QPT_RC};
    EXPECT_EQ(Refusal(ibv_create_qp(near().pd(), &wanted)), EINVAL);
  }
  const Owned<ibv_qp> qp = NewXrcReceiver(domain.get());
  ASSERT_EQ(ibv_close_xrcd(domain.get()), EBUSY);
}

TEST_F(OneDevice, XrcReceiveQpLivesUntilItsLastHandleAndTellsEach) {
  SKIP_UNLESS(Feature::kXrc);
  const ScratchFile file;
  const Owned<ibv_xrcd> domain = OpenXrcDomain(far(), file.fd());
  XrcLink link(near(), far(), domain.get());
  const uint32_t number = link.receiver->qp_num;
  EXPECT_EQ(Refusal(TryOpenXrcReceiver(OpenXrcDomain(near()).get(), number)), EINVAL);
  EXPECT_EQ(Refusal(TryOpenXrcReceiver(domain.get(), link.sender.qp()->qp_num)), EINVAL);
  auto second = std::make_unique<OpenedQp>(0, file.fd(), number);
  auto last = std::make_unique<OpenedQp>(0, file.fd(), number);
  link.receiver.reset();

  const XrcSrq srq(far(), domain.get());
  const Region source = near().RegisterNoise(100);
  const Region inbox = far().Register(50);
  for (const uint64_t id : {1, 2}) PostTo(srq.srq.get(), {inbox.All()}, id);
  EXPECT_THAT(link.sender.Run(Send({source.Piece(0, 50)}), srq.number), Succeeded());
  EXPECT_THAT(srq.cq.Next(), Completes(1));
  EXPECT_THAT(link.sender.Run(Send({source.All()}), srq.number), HasStatus(IBV_WC_REM_INV_REQ_ERR));
  EXPECT_THAT(srq.cq.Next(), Ends(2, IBV_WC_LOC_LEN_ERR));
  EXPECT_TRUE(second->HearsOfAnAccessError());
  EXPECT_TRUE(last->HearsOfAnAccessError());
  EXPECT_TRUE(far().RaisesNoEvent());

  second.reset();
  EXPECT_EQ(StateOf(last->qp.get()), IBV_QPS_ERR);
  last.reset();
  EXPECT_EQ(Refusal(TryOpenXrcReceiver(domain.get(), number)), EINVAL);
}

TEST_F(OneDevice, XrcQpsIgnoreTheAttributesOfTheHalfThatTheyLack) {
  SKIP_UNLESS(Feature::kXrc);
  const Owned<ibv_xrcd> domain = OpenXrcDomain(near());
  const XrcSender sender(near());
  const Owned<ibv_qp> receiver = NewXrcReceiver(domain.get());
  constexpr int kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  ibv_qp_attr attributes = AttributesFor({RouteBetween(near(), near()), 1}, {});
  for (ibv_qp* qp : {sender.qp(), receiver.get()}) {
    constexpr int kInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    ASSERT_EQ(TryStep(qp, IBV_QPS_INIT, kInit, attributes), 0);
  }
  EXPECT_EQ(TryStep(receiver.get(), IBV_QPS_RTR, kPeer, attributes), EINVAL);
  attributes.max_dest_rd_atomic = 255;
  EXPECT_EQ(TryStep(sender.qp(), IBV_QPS_RTR, kPeer | IBV_QP_MAX_DEST_RD_ATOMIC, attributes), 0);
  EXPECT_EQ(TryStep(sender.qp(), IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT, attributes), EINVAL);
}

// The victim makes the domain and the QP, and is killed while messages stream through the QP.
TEST_P(EveryLink, XrcDomainAndQpOutliveTheProcessThatMadeThem) {
  SKIP_UNLESS(Feature::kXrc, Feature::kFork);
  const ScratchFile file;
  const XrcSender sender(near());
  const Peer to_sender{RouteBetween(far(), near()), sender.qp()->qp_num};
  const Region source = near().RegisterNoise(64 * kPage);
  struct Introduction {
    uint32_t srq;
    std::atomic<uint32_t> qp;
  };
  const Pages shared(sizeof(Introduction), Memory::kShared);
  auto& introduction = *reinterpret_cast<Introduction*>(shared.data());
  Process victim([&] {
    const Device own(static_cast<int>(GetParam().link));
    const Owned<ibv_xrcd> domain = OpenXrcDomain(own, file.fd());
    const XrcSrq srq(own, domain.get());
    const Owned<ibv_qp> qp = NewXrcReceiver(domain.get());
    ConnectXrc(qp.get(), to_sender);
    introduction.srq = srq.number;
    introduction.qp = qp->qp_num;
    return pause();
  });
  ASSERT_TRUE(Eventually([&] { return introduction.qp != 0; }));
  const Owned<ibv_xrcd> domain = Own(TryOpenXrcDomain(far(), file.fd(), 0), "ibv_open_xrcd");
  const OpenedQp opened(static_cast<int>(GetParam().link), file.fd(), introduction.qp);
  const XrcSrq srq(far(), domain.get());
  const Region inbox = far().Register(source.size());
  ConnectXrc(sender.qp(), {RouteBetween(near(), far()), introduction.qp});
  const auto victim_has_srq = [&] {
    return RunVrnic({"srq", "show", far().name(), std::to_string(introduction.srq)}) == 0;
  };
  ASSERT_TRUE(victim_has_srq());

  const auto stream = [&](const std::function<void()>& meanwhile) {
    for (int i = 0; i < 8; ++i) PostTo(srq.srq.get(), {inbox.All()});
    for (int i = 0; i < 8; ++i) sender.Post(Send({source.All()}), srq.number);
    meanwhile();
    for (int i = 0; i < 8; ++i) {
      ASSERT_THAT(sender.Next(), Succeeded());
      ASSERT_THAT(srq.cq.Next(), Received(source.size()));
    }
  };
  stream([&] { victim.Signal(SIGKILL); });
  stream([&] { victim.Wait(); });
  ASSERT_TRUE(Eventually([&] { return !victim_has_srq(); }));
  stream([] {});
  EXPECT_THAT(inbox, Holds(source.bytes()));

  EXPECT_THAT(sender.Run(Send({}), introduction.srq), HasStatus(IBV_WC_REM_INV_REQ_ERR));
  EXPECT_TRUE(opened.HearsOfAnAccessError());
}

}  // namespace
}  // namespace vrnic::test
