// What a card advertises: each limit holds exactly, and what it lacks is refused. The tests of
// read depths, ports, P_Keys, GIDs and moderation are with their subjects.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/verbs/fixture/library.h"
#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/process.h"

namespace vrnic::test {
namespace {

// liberdma turns every refusal of a CQ into EIO.
int CqRefusal(int error) { return TheCard().library() == "liberdma" ? EIO : error; }

int TryQp(const Device& device, ibv_qp_cap sizes, ibv_qp_type type = IBV_QPT_RC) {
  const CompletionQueue cq(device);
  ibv_qp_init_attr wanted = {
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = sizes, .qp_type = type};
  const int error = Refusal(ibv_create_qp(device.pd(), &wanted));
  EXPECT_GE(wanted.cap.max_send_wr, sizes.max_send_wr);
  EXPECT_GE(wanted.cap.max_recv_wr, sizes.max_recv_wr);
  EXPECT_GE(wanted.cap.max_send_sge, sizes.max_send_sge);
  EXPECT_GE(wanted.cap.max_recv_sge, sizes.max_recv_sge);
  return error;
}

int TrySrq(const Device& device, uint32_t depth, uint32_t sges) {
  ibv_srq_init_attr wanted = {.attr = {depth, sges}};
  return Refusal(ibv_create_srq(device.pd(), &wanted));
}

TEST_F(OneDevice, AdvertisesTheLimitsOfItsModel) {
  SKIP_UNLESS(Feature::kDiscovery);
  const Card& card = TheCard();
  const ibv_device_attr& limits = near().limits();
  const std::pair<const char*, uint32_t> shown[] = {
      {"max_pd", limits.max_pd},
      {"max_mr", limits.max_mr},
      {"max_cq", limits.max_cq},
      {"max_cqe", limits.max_cqe},
      {"max_qp", limits.max_qp},
      {"max_qp_wr", limits.max_qp_wr},
      {"max_recv_sge", limits.max_sge},
      {"max_sge_rd", limits.max_sge_rd},
      {"max_qp_rd_atom", limits.max_qp_rd_atom},
      {"max_qp_init_rd_atom", limits.max_qp_init_rd_atom},
      {"max_srq", limits.max_srq},
      {"max_srq_wr", limits.max_srq_wr},
      {"max_srq_sge", limits.max_srq_sge},
      {"max_mcast_grp", limits.max_mcast_grp},
      {"max_mcast_qp_attach", limits.max_mcast_qp_attach},
      {"max_message_bytes", near().QueryPort().max_msg_sz},
      {"gid_table_length", near().QueryPort().gid_tbl_len},
      {"completion_vectors", near().context()->num_comp_vectors},
      {"max_cq_moderation_count", near().attributes().cq_mod_caps.max_cq_count},
      {"max_cq_moderation_period", near().attributes().cq_mod_caps.max_cq_period},
  };
  for (const auto& [name, value] : shown) EXPECT_EQ(value, card.Limit(name)) << name;
  const bool windows = card.Has(Feature::kType1Windows);
  EXPECT_EQ(limits.max_mw, windows ? card.Limit("max_mw") : 0);
  EXPECT_EQ((limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW) != 0, windows);
  EXPECT_EQ(limits.max_ah, card.Has(Feature::kUd) ? card.Limit("max_ah") : 0);
  EXPECT_EQ(limits.atomic_cap != IBV_ATOMIC_NONE, card.Has(Feature::kAtomics));
  EXPECT_EQ(near().attributes().completion_timestamp_mask != 0, card.Has(Feature::kTimestamps));
  EXPECT_EQ((limits.device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG) != 0,
            card.Offers("path_migration"));
}

TEST_F(OneDevice, ObjectsThatTheCardLacksAreRefusedAndOthersMade) {
  const auto outcome = [](Feature feature) { return TheCard().Has(feature) ? 0 : EOPNOTSUPP; };
  EXPECT_EQ(TryQp(near(), {1, 1, 1, 1}, IBV_QPT_UC), outcome(Feature::kUc));
  EXPECT_EQ(TryQp(near(), {1, 1, 1, 1}, IBV_QPT_UD), outcome(Feature::kUd));
  EXPECT_EQ(TrySrq(near(), 1, 1), outcome(Feature::kSrq));
  EXPECT_EQ(Refusal(ibv_alloc_mw(near().pd(), IBV_MW_TYPE_1)), outcome(Feature::kType1Windows));
  constexpr auto kReliableDatagram = static_cast<ibv_qp_type>(IBV_QPT_UD + 1);
  EXPECT_NE(TryQp(near(), {1, 1, 1, 1}, kReliableDatagram), 0);

  const Region region = near().Register(kPage);
  const int changed = ibv_rereg_mr(region.mr(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0);
  EXPECT_EQ(changed == 0 ? 0 : errno, outcome(Feature::kReregistration));
  if (!TheCard().Has(Feature::kUd)) return;
  const Endpoint endpoint(near(), {.type = IBV_QPT_UD});
  const ibv_gid group = ParseGid("ff01::123");
  EXPECT_EQ(ibv_attach_mcast(endpoint.qp(), &group, 0), outcome(Feature::kMulticast));
  ibv_detach_mcast(endpoint.qp(), &group, 0);
}

TEST_F(OneDevice, AlternatePathIsTakenOnlyByACardThatCanMigrate) {
  SKIP_UNLESS(Feature::kQpSteps);
  auto [endpoint, other] = ConnectedPair();
  const Change alternate = {{.alt_ah_attr = endpoint.PeerFor(other).route, .alt_port_num = kPort},
                            IBV_QP_ALT_PATH};
  EXPECT_EQ(endpoint.TryModify(alternate), TheCard().Offers("path_migration") ? 0 : EINVAL);
}

// Either the library refuses to post it, or the card fails it.
bool IsCarriedOut(const Endpoint& sender, const Work& work) {
  return sender.TryPost({work}) == 0 && sender.NextSend().status == IBV_WC_SUCCESS;
}

TEST_F(OneDevice, OperationsThatTheCardLacksAreRefusedAndOthersCarriedOut) {
  const Region local = near().RegisterNoise(8);
  const Region remote = far().Register(8);
  for (const auto& [feature, work] :
       {std::pair(Feature::kAtomics, FetchAdd(local.All(), remote.At(0), 1)),
        std::pair(Feature::kImmediates, Send({}).WithImmediate(1))}) {
    auto [sender, receiver] = ConnectedPair();
    receiver.PostReceive({});
    EXPECT_EQ(IsCarriedOut(sender, work), TheCard().Has(feature));
  }
  EXPECT_EQ(remote.word(0), TheCard().Has(Feature::kAtomics) ? 1 : 0);
}

TEST_F(OneDevice, QpSizesAreGrantedUpToTheLimits) {
  const Card& card = TheCard();
  const uint32_t depth = card.Limit("max_qp_wr");
  const uint32_t gather = card.Limit("max_sge");
  const uint32_t scatter = card.Limit("max_recv_sge");
  // libmlx5's limit counts 64-byte blocks, of which an RC request may take four.
  EXPECT_EQ(TryQp(near(), {card.library() == "libmlx5" ? depth / 4 : depth, depth, 1, 1}), 0);
  EXPECT_EQ(TryQp(near(), {1, 1, gather, scatter}), 0);

  EXPECT_EQ(TryQp(near(), {depth + 1, 1, 1, 1}), EINVAL);
  EXPECT_EQ(TryQp(near(), {1, depth + 1, 1, 1}), EINVAL);
  EXPECT_EQ(TryQp(near(), {1, 1, gather + 1, 1}), EINVAL);
  EXPECT_EQ(TryQp(near(), {1, 1, 1, scatter + 1}), EINVAL);
}

TEST_F(OneDevice, QpMayLackAQueueUnlessItsDriverNeedsIt) {
  const std::string& library = TheCard().library();
  EXPECT_EQ(TryQp(near(), {0, 1, 0, 1}), library == "libhns" || library == "liberdma" ? EINVAL : 0);
  EXPECT_EQ(TryQp(near(), {1, 0, 1, 0}), library == "liberdma" ? EINVAL : 0);
}

TEST_F(OneDevice, InlineLimitIsGrantedAndNotAByteMore) {
  const uint32_t most = TheCard().Limit("max_inline_data");
  // libmlx5 leaves the most room in a UD descriptor.
  const ibv_qp_type type = TheCard().library() == "libmlx5" ? IBV_QPT_UD : IBV_QPT_RC;
  EXPECT_EQ(TryQp(near(), {1, 1, 1, 1, most}, type), 0);
  EXPECT_EQ(TryQp(near(), {1, 1, 1, 1, most + 1}, type), EINVAL);
}

TEST_F(OneDevice, RequestWithOneSgeTooManyMovesNoByte) {
  const Card& card = TheCard();
  const Region local = near().Register(kPage);
  const Region remote = far().RegisterNoise(kPage);
  const Bytes original = remote.bytes();
  const QpOptions widest = {.sges = card.Limit("max_sge")};
  const Pieces gather(card.Limit("max_sge") + 1, local.Piece(0, 1));
  EXPECT_FALSE(IsCarriedOut(ConnectedPair(widest).near, Write(gather, remote.At(0))));
  EXPECT_THAT(remote, Holds(original));

  // liberdma passes on only the first SGE of a READ, and says nothing.
  if (card.library() == "liberdma") return;
  const Pieces scatter(card.Limit("max_sge_rd") + 1, local.Piece(0, 1));
  EXPECT_FALSE(IsCarriedOut(ConnectedPair(widest).near, Read(scatter, remote.At(0))));
  EXPECT_THAT(local, IsUntouched());
}

TEST_F(OneDevice, DeepestQueuesFillAndDrain) {
  const uint32_t depth = TheCard().Limit("max_qp_wr") / (TheCard().library() == "libmlx5" ? 4 : 1);
  auto [sender, receiver] = ConnectedPair(
      {.depth = depth, .sges = 1, .inline_bytes = 0, .cq = {.depth = static_cast<int>(depth)}});
  for (uint32_t id = 0; id < depth; ++id) receiver.PostReceive({}, id);
  std::vector<Work> sends(depth, Send({}).Unsignalled());
  sends.back() = Send({}).Id(1);
  sender.PostAll(sends);
  EXPECT_THAT(sender.NextSend(), Completes(1));
  for (uint32_t id = 0; id < depth; ++id) ASSERT_EQ(receiver.NextReceive().wr_id, id);
}

TEST_F(OneDevice, DeepestReadsAreGranted) {
  const uint8_t depth =
      std::min(TheCard().Limit("max_qp_rd_atom"), TheCard().Limit("max_qp_init_rd_atom"));
  auto [reader, owner] =
      ConnectedPair({.depth = depth}, {.initiator_depth = depth, .responder_resources = depth});
  EXPECT_EQ(reader.Query().max_rd_atomic, depth);
  EXPECT_EQ(owner.Query().max_dest_rd_atomic, depth);
  const Region source = far().RegisterNoise(64);
  const Region target = near().Register(64);
  reader.PostAll(std::vector(depth, Read({target.All()}, source.At(0))));
  for (int i = 0; i < depth; ++i) ASSERT_THAT(reader.NextSend(), Succeeded());
  EXPECT_THAT(target, Holds(source.bytes()));
}

TEST_F(OneDevice, CqSizeAndVectorAreChecked) {
  ibv_context* const context = near().context();
  const int vectors = context->num_comp_vectors;
  const int most = near().limits().max_cqe;
  EXPECT_EQ(Refusal(ibv_create_cq(context, 1, nullptr, nullptr, vectors - 1)), 0);
  EXPECT_EQ(Refusal(ibv_create_cq(context, 1, nullptr, nullptr, vectors)), CqRefusal(EINVAL));
  if (most > 1 << 16) return;  // The Large tests have those.
  EXPECT_EQ(Refusal(ibv_create_cq(context, most, nullptr, nullptr, 0)), 0);
  EXPECT_EQ(Refusal(ibv_create_cq(context, most + 1, nullptr, nullptr, 0)), EINVAL);
}

TEST_F(OneDevice, CqOfNoEntriesIsRefusedUnlessItsLibraryRoundsThatUp) {
  const bool rounds = TheCard().library() == "liberdma";
  EXPECT_EQ(Refusal(ibv_create_cq(near().context(), 0, nullptr, nullptr, 0)), rounds ? 0 : EINVAL);
}

TEST_F(OneDevice, SrqSizesAreGrantedUpToTheLimits) {
  SKIP_UNLESS(Feature::kSrq);
  const ibv_device_attr& limits = near().limits();
  EXPECT_EQ(TrySrq(near(), limits.max_srq_wr, 1), 0);
  EXPECT_EQ(TrySrq(near(), 1, limits.max_srq_sge), 0);
  EXPECT_EQ(TrySrq(near(), limits.max_srq_wr + 1, 1), EINVAL);
  EXPECT_EQ(TrySrq(near(), 1, limits.max_srq_sge + 1), EINVAL);
  if (TheCard().IsModel("mlx5") && !kThroughLibvrnic) {
    EXPECT_EQ(TrySrq(near(), 0, 0), 0);
  }
}

// Makes objects until the device refuses, and expects that after `room` of them.
template <typename Make>
void ExpectRoomFor(int room, Make make, int refusal = ENOMEM) {
  std::vector<Owned<std::remove_pointer_t<decltype(make())>>> objects(room);
  for (auto& object : objects) object = Own(make(), "making an object within the limit");
  EXPECT_EQ(Refusal(make()), refusal);
  objects.pop_back();
  EXPECT_EQ(Refusal(make()), 0);
}

void ExpectRoomInGroups(const Device& device) {
  const ibv_gid groups[] = {ParseGid("ff01::1"), ParseGid("ff01::2"), ParseGid("ff01::3")};
  const QpOptions datagrams = {.type = IBV_QPT_UD, .cq = {.depth = 1}};
  const Endpoint members[] = {Endpoint(device, datagrams), Endpoint(device, datagrams),
                              Endpoint(device, datagrams)};
  // Two QPs in the first group, and one in the second.
  const std::pair<int, int> fitting[] = {{0, 0}, {1, 0}, {0, 1}};
  for (const auto& [qp, group] : fitting) {
    EXPECT_EQ(ibv_attach_mcast(members[qp].qp(), &groups[group], 0), 0);
  }
  EXPECT_EQ(ibv_attach_mcast(members[2].qp(), &groups[0], 0), ENOMEM);
  EXPECT_EQ(ibv_attach_mcast(members[2].qp(), &groups[2], 0), ENOMEM);
  for (const auto& [qp, group] : fitting) ibv_detach_mcast(members[qp].qp(), &groups[group], 0);
}

TEST(OwnDaemon, EachLoweredCountIsReportedAndEnforced) {
  if (DelegatedToNewProcess()) return;
  const Card& card = TheCard();
  std::string options = ":max_contexts=3,max_pd=3,max_mr=5,max_cq=8,max_qp=4,max_cqe=200";
  if (card.Has(Feature::kType1Windows)) options += ",max_mw=2";
  if (card.Has(Feature::kSrq)) options += ",max_srq=2";
  if (card.Has(Feature::kUd)) options += ",max_ah=2";
  if (card.Has(Feature::kMulticast)) options += ",max_mcast_grp=2,max_mcast_qp_attach=2";
  const OwnDaemon daemon(options);
  const Device device;
  const ibv_device_attr& limits = device.limits();
  EXPECT_THAT((std::vector{limits.max_pd, limits.max_mr, limits.max_cq, limits.max_qp}),
              testing::ElementsAre(3, 5, 8, 4));
  ibv_context* const context = device.context();
  const CompletionQueue cq(device, {.depth = limits.max_cqe});
  uint64_t word = 0;

  // libmlx5 tries again in ever older forms, and reports how the last was refused.
  const int no_context = card.library() == "libmlx5" ? EOPNOTSUPP : ENOMEM;
  ExpectRoomFor(
      2, [&] { return ibv_open_device(context->device); }, no_context);
  ExpectRoomFor(2, [&] { return ibv_alloc_pd(context); });
  ExpectRoomFor(5, [&] { return ibv_reg_mr(device.pd(), &word, sizeof word, 0); });
  ExpectRoomFor(
      7, [&] { return ibv_create_cq(context, 1, nullptr, nullptr, 0); }, CqRefusal(ENOMEM));
  ExpectRoomFor(4, [&] {
    ibv_qp_init_attr wanted = {
        .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    return ibv_create_qp(device.pd(), &wanted);
  });
  // Libraries round a size up to a power of two before they ask.
  EXPECT_EQ(Refusal(ibv_create_cq(context, 257, nullptr, nullptr, 0)), CqRefusal(EINVAL));
  if (card.Has(Feature::kCqResize)) {
    EXPECT_EQ(ibv_resize_cq(cq.get(), 256), EINVAL);
  }
  if (card.Has(Feature::kType1Windows)) {
    ExpectRoomFor(2, [&] { return ibv_alloc_mw(device.pd(), IBV_MW_TYPE_1); });
  }
  ibv_srq_init_attr srq = {.attr = {1, 1}};
  if (card.Has(Feature::kSrq)) ExpectRoomFor(2, [&] { return ibv_create_srq(device.pd(), &srq); });
  if (!card.Lacks({Feature::kUd, Feature::kCountedAddresses})) {
    const ibv_gid_entry gid = device.Gid(GidKind::kLoopbackIpv4);
    ibv_ah_attr route = Route(gid, gid.gid);
    ExpectRoomFor(2, [&] { return ibv_create_ah(device.pd(), &route); });
  }
  if (card.Has(Feature::kMulticast)) ExpectRoomInGroups(device);
}

// Address space in which one stretch of memory comes again and again.
class Mirrors {
 public:
  static constexpr size_t kStretch = 16 << 20;

  explicit Mirrors(size_t length) : pages_(length + kStretch, Memory::kShared) {
    const int file = memfd_create("mirrored", MFD_CLOEXEC);
    Must(ftruncate(file, kStretch), "ftruncate");
    for (size_t at = 0; at < length; at += kStretch) {
      void* mirror =
          mmap(data() + at, kStretch, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
      Must(mirror == MAP_FAILED ? -1 : 0, "mmap");
    }
    close(file);
  }

  uint8_t* data() const { return pages_.data(); }

 private:
  Pages pages_;
};

void ExpectLongestMessage(const Device& device) {
  const uint32_t most = device.QueryPort().max_msg_sz;
  const Endpoint sender(device);
  const Endpoint receiver(device);
  Connect(sender, receiver, {.mtu = IBV_MTU_4096});
  const Mirrors source(most);
  const Mirrors target(most);
  const size_t checked = std::min<size_t>(most, Mirrors::kStretch);
  const Bytes message = Noise(checked);
  std::ranges::copy(message, source.data());
  const auto from = Own(ibv_reg_mr(device.pd(), source.data(), most, 0), "ibv_reg_mr");
  const auto to = Own(ibv_reg_mr(device.pd(), target.data(), most, kFullAccess), "ibv_reg_mr");
  const Remote start = {reinterpret_cast<uintptr_t>(target.data()), to->rkey};
  // In halves, since Mellanox descriptors cannot say 2 GiB.
  const ibv_sge half = PieceOf(source.data(), most / 2, from->lkey);
  const ibv_sge rest = PieceOf(source.data() + most / 2, most / 2, from->lkey);
  const ibv_sge more = PieceOf(source.data(), most / 2 + 1, from->lkey);

  EXPECT_THAT(sender.Run(Write({half, rest}, start)), Succeeded());
  EXPECT_TRUE(std::equal(message.begin(), message.end(), target.data()));
  EXPECT_THAT(sender.Run(Write({half, more}, start)), HasStatus(IBV_WC_LOC_LEN_ERR));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  EXPECT_TRUE(receiver.Reaches(TheCard().StateAfterPeerFails()));
}

TEST(OwnDaemon, LoweredMessageLimitHolds) {
  if (DelegatedToNewProcess()) return;
  const OwnDaemon daemon(":max_message_bytes=100000");
  ExpectLongestMessage(Device());
}

// These take seconds, or much memory.
TEST(Large, LongestMessageArrivesAndALongerFails) { ExpectLongestMessage(Device()); }

TEST(Large, LargestCqIsMadeAndALargerRefused) {
  const Device device;
  const int most = device.limits().max_cqe;
  EXPECT_EQ(Refusal(ibv_create_cq(device.context(), most, nullptr, nullptr, 0)), 0);
  EXPECT_EQ(Refusal(ibv_create_cq(device.context(), most + 1, nullptr, nullptr, 0)),
            CqRefusal(EINVAL));
}

TEST(Large, LargestRegionIsRegisteredAndALargerRefused) {
  const Device device;
  const size_t pages = TheCard().Limit("max_mr_pages");
  const size_t most = pages != 0 ? pages * kPage : size_t{5} << 30;
  const Mirrors memory(most + 1);
  EXPECT_EQ(Refusal(ibv_reg_mr(device.pd(), memory.data(), most, 0)), 0);
  EXPECT_EQ(Refusal(ibv_reg_mr(device.pd(), memory.data(), most + 1, 0)), pages != 0 ? EINVAL : 0);
}

}  // namespace
}  // namespace vrnic::test
