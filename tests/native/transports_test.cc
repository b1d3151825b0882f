// XRC and DC through libvrnic, and what the lists and explanations say of them.
#include <sys/mman.h>

#include "proto/ipc/unique_fd.h"
#include "tests/native/every_model.h"

namespace vrnic::test {
namespace {

class Transports : public EveryModel {
 protected:
  static constexpr uint64_t kKey = 0x1122'3344'5566'7788;

  v1::Qp Listed(const Node& node, const QueuePair& qp) const {
    v1::ListRequest request;
    request.set_device(node.name());
    request.set_number(qp.number());
    return Check(admin.QpPage(request)).qps().at(0);
  }

  // The latest, about one of a's QPs.
  std::string Explanation(const QueuePair& qp) const {
    v1::Scope scope;
    scope.set_client(a.client.id());
    scope.set_qp(qp.number());
    const std::vector<v1::Explanation> found = Check(Observe(admin).Explanations(scope));
    return found.empty() ? "" : found.back().text();
  }
};
ON_EVERY_MODEL(Transports);

TEST_P(Transports, XrcQpPassesToTheClientThatStillHasIt) {
  if (!Has(v1::FEATURE_XRC)) {
    EXPECT_THAT(XrcDomain::Open(a.context), FailsWith(EOPNOTSUPP));
    return;
  }
  const ipc::UniqueFd file(memfd_create("xrc", MFD_CLOEXEC));
  auto maker = std::make_unique<Node>(daemon.runtime_dir(), b.name());
  EXPECT_THAT(XrcDomain::Open(b.context, {.file = file.get(), .create = false}), FailsWith(EAGAIN));
  const XrcDomain domain = Check(XrcDomain::Open(b.context, {.file = file.get()}));
  const QueuePair sender = a.Qp({.type = QpType::kXrcSend});
  QueuePair receiver;
  {
    const XrcDomain same = Check(XrcDomain::Open(maker->context, {.file = file.get()}));
    const QueuePair made = Check(QueuePair::CreateXrcReceive(same));
    Check(Connect(sender, made));
    receiver = Check(QueuePair::OpenXrcReceive(domain, made.number(), /*cookie=*/5));
    EXPECT_EQ(Listed(b, receiver).owner().client(), maker->client.id());
  }
  maker.reset();
  EXPECT_EQ(Listed(b, receiver).owner().client(), b.client.id());
  EXPECT_EQ(Listed(b, receiver).xrc_domain(), domain.number());

  const SharedReceiveQueue srq = Check(
      SharedReceiveQueue::Create(b.domain, {.max_wr = 1, .xrc_domain = &domain, .cq = &b.cq}));
  const MemoryRegion inbox = b.Region(8);
  const MemoryRegion source = a.RegionWith("abc");
  for (uint32_t round = 0; round < 3; ++round) {
    Check(srq.PostReceive({.id = round, .local = {inbox.Slice(round, 1)}}));
    ASSERT_THAT(a.Run(sender, {.local = {source.Slice(round, 1)},
                               .destination = {.srq_number = srq.number()}}),
                Succeeded(0));
    const Completion arrival = b.Next();
    EXPECT_THAT(arrival, Succeeded(round));
    EXPECT_EQ(arrival.srq_number, srq.number());
  }
  EXPECT_EQ(Text(inbox, 0, 3), "abc");

  EXPECT_THAT(a.Run(sender, {.destination = {.srq_number = 77777}}),
              Ended(0, Status::kRemoteInvalidRequest));
  EXPECT_THAT(b.NextEvent(), IsEvent(EventType::kQpAccessError, 5));
  EXPECT_THAT(Explanation(sender), testing::HasSubstr("SEND of 0 bytes is for SRQ 77777, and"));
}

TEST_F(TwoDevices, AClientCanHaveTheDaemonHoldOnlySoManyFiles) {
  const ipc::UniqueFd file(memfd_create("xrc", MFD_CLOEXEC));
  std::vector<XrcDomain> handles(256);
  for (XrcDomain& handle : handles) handle = Check(XrcDomain::Open(a.context, {file.get()}));
  EXPECT_THAT(XrcDomain::Open(a.context, {file.get()}), FailsWith(ENOMEM));
  EXPECT_TRUE(XrcDomain::Open(b.context, {file.get()}).ok());
  handles.pop_back();
  EXPECT_TRUE(XrcDomain::Open(a.context, {file.get()}).ok());
}

TEST_P(Transports, DcInitiatorIsToldWhyItFailed) {
  if (!Has(v1::FEATURE_DC)) {
    EXPECT_THAT(QueuePair::Create(a.domain, {.type = QpType::kDci, .send_cq = &a.cq}),
                FailsWith(EOPNOTSUPP));
    return;
  }
  const SharedReceiveQueue srq = Check(SharedReceiveQueue::Create(b.domain));
  const QueuePair target = b.Qp({.type = QpType::kDct, .srq = &srq, .dc_key = kKey});
  Check(ActivateDc(target));
  const AddressHandle route = Check(AddressHandle::Create(a.domain, a.RouteTo(b)));
  const MemoryRegion source = a.RegionWith("hello");
  const MemoryRegion region = b.Region(8);
  const auto write = [&](uint64_t key, uint32_t offset, const ConnectOptions& options) {
    const QueuePair initiator = a.Qp({.type = QpType::kDci});
    Check(ActivateDc(initiator, options));
    a.Run(initiator, {.opcode = Opcode::kWrite,
                      .local = {source.All()},
                      .remote = region.At(offset),
                      .destination = route.ToDct(target.number(), key)});
    return Explanation(initiator);
  };
  EXPECT_THAT(write(0xbad, 0, kImpatient),
              testing::AllOf(testing::HasSubstr("got no answer from DCT"),
                             testing::HasSubstr("sent DC key 0xbad")));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(write(kKey, 4, {}), testing::HasSubstr("ends 1 bytes past MR"));
  }
  EXPECT_EQ(write(kKey, 0, {}), "");
  EXPECT_EQ(Text(region, 0, 5), "hello");
  EXPECT_TRUE(Eventually([&] { return Listed(b, target).dc_connections() == 0; }));
}

}  // namespace
}  // namespace vrnic::test
