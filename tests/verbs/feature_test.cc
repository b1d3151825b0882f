// `vrnic model list`, which docs/models.md quotes, against what a stock program finds. What each
// feature then does has tests of its own.
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sstream>

#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx4_rings.h"
#include "tests/verbs/fixture/mlx5_rings.h"
#include "tests/verbs/fixture/variable.h"

namespace vrnic::test {
namespace {

// Whether a call has made something, which is destroyed again.
template <typename Object>
bool Makes(Object* made, int (*destroy)(Object*)) {
  if (made == nullptr) return false;
  EXPECT_EQ(destroy(made), 0);
  return true;
}

// Has what is needed to try out each feature on one device.
class Prober {
 public:
  explicit Prober(const Device& device)
      : device_(device),
        context_(device.context()),
        pd_(device.pd()),
        cq_(device),
        region_(device.Register(kPage)) {}

  // Nothing for a word that it does not know.
  std::optional<bool> Finds(const std::string& feature) const {
    const ibv_device_attr_ex& offered = device_.attributes();
    const bool mlx5 = mlx5dv_is_supported(context_->device);
    const bool mlx4 = TheCard().Has(Feature::kMlx4Rings);
    mlx5dv_context vendor = {.comp_mask = MLX5DV_CONTEXT_MASK_CQE_COMPRESION |
                                          MLX5DV_CONTEXT_MASK_STRIDING_RQ};
    if (mlx5) Must(mlx5dv_query_device(context_, &vendor), "mlx5dv_query_device");

    if (feature == "uc") return Qp(IBV_QPT_UC) != nullptr;
    if (feature == "ud") return Qp(IBV_QPT_UD) != nullptr;
    if (feature == "srq") return Srq() != nullptr;
    if (feature == "atomics") return offered.orig_attr.atomic_cap != IBV_ATOMIC_NONE;
    if (feature == "memory_windows") return Refusal(ibv_alloc_mw(pd_, IBV_MW_TYPE_1)) == 0;
    if (feature == "multicast") return JoinsAGroup();
    if (feature == "timestamps") return offered.completion_timestamp_mask != 0;
    if (feature == "reregistration") return Reregisters();
    if (feature == "path_migration")
      return (offered.device_cap_flags_ex & IBV_DEVICE_AUTO_PATH_MIG) != 0;
    if (feature == "xrc") return OpensAnXrcDomain();
    if (feature == "dc") return mlx5 && MakesADcTarget();
    if (feature == "on_demand_paging") return RegistersOnDemand();
    if (feature == "indirect_keys") return mlx5 && MakesAKey(0);
    if (feature == "block_signatures")
      return mlx5 && MakesAKey(MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE);
    if (feature == "dmabuf") return RegistersADescriptor();
    if (feature == "cqe_compression") return vendor.cqe_comp_caps.max_num != 0;
    if (feature == "real_time_timestamps")
      return (vendor.flags & MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS) != 0;
    if (feature == "raw_packet") return Qp(IBV_QPT_RAW_PACKET) != nullptr;
    if (feature == "flow_steering") return MakesAFlow();
    if (feature == "rss") return offered.rss_caps.supported_qpts != 0 && MakesAWorkQueue();
    if (feature == "checksum_offload")
      return (offered.device_cap_flags_ex & IBV_DEVICE_RAW_IP_CSUM) != 0;
    // mlx4 only inserts tags, which no capability tells.
    if (feature == "vlan_offload")
      return mlx4 || (offered.raw_packet_caps & IBV_RAW_PACKET_CAP_CVLAN_STRIPPING) != 0;
    if (feature == "tso") return offered.tso_caps.max_tso != 0;
    if (feature == "multi_packet_wqes")
      return (vendor.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW) != 0;
    if (feature == "striding_receives") return vendor.striding_rq_caps.supported_qpts != 0;

    // libibverbs has no way to these. tests/native tries each on every model.
    if (feature == "fast_registration" || feature == "stag_rules" ||
        feature == "congestion_choice" || feature == "calc")
      return false;
    return std::nullopt;
  }

 private:
  Owned<ibv_qp> Qp(ibv_qp_type type) const {
    ibv_qp_init_attr wanted = {
        .send_cq = cq_.get(), .recv_cq = cq_.get(), .cap = {1, 1, 1, 1}, .qp_type = type};
    return Owned<ibv_qp>(ibv_create_qp(pd_, &wanted));
  }

  Owned<ibv_srq> Srq() const {
    ibv_srq_init_attr wanted = {.attr = {1, 1}};
    return Owned<ibv_srq>(ibv_create_srq(pd_, &wanted));
  }

  bool JoinsAGroup() const {
    const Owned<ibv_qp> qp = Qp(IBV_QPT_UD);
    const ibv_gid group = ParseGid("ff0e::7");
    return qp != nullptr && ibv_attach_mcast(qp.get(), &group, 0) == 0 &&
           ibv_detach_mcast(qp.get(), &group, 0) == 0;
  }

  bool Reregisters() const {
    return ibv_rereg_mr(region_.mr(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0,
                        IBV_ACCESS_LOCAL_WRITE) == 0;
  }

  bool OpensAnXrcDomain() const {
    ibv_xrcd_init_attr wanted = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    return Makes(ibv_open_xrcd(context_, &wanted), ibv_close_xrcd);
  }

  bool MakesADcTarget() const {
    const Owned<ibv_srq> srq = Srq();
    ibv_qp_init_attr_ex wanted = {.send_cq = cq_.get(),
                                  .recv_cq = cq_.get(),
                                  .srq = srq.get(),
                                  .qp_type = IBV_QPT_DRIVER,
                                  .comp_mask = IBV_QP_INIT_ATTR_PD,
                                  .pd = pd_};
    mlx5dv_qp_init_attr target = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
                                  .dc_init_attr = {.dc_type = MLX5DV_DCTYPE_DCT}};
    return Refusal(mlx5dv_create_qp(context_, &wanted, &target)) == 0;
  }

  bool RegistersOnDemand() const {
    constexpr unsigned kOnDemand = IBV_ACCESS_ON_DEMAND;
    return Refusal(ibv_reg_mr(pd_, region_.data(), kPage, kOnDemand)) == 0;
  }

  bool MakesAKey(uint32_t flags) const {
    mlx5dv_mkey_init_attr wanted = {pd_, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT | flags, 1};
    return Makes(mlx5dv_create_mkey(&wanted), mlx5dv_destroy_mkey);
  }

  bool RegistersADescriptor() const {
    const int file = memfd_create("probe", MFD_CLOEXEC);
    Must(ftruncate(file, kPage), "ftruncate");
    const bool made = Refusal(ibv_reg_dmabuf_mr(pd_, 0, kPage, 0, file, 0)) == 0;
    close(file);
    return made;
  }

  bool MakesAFlow() const {
    const Owned<ibv_qp> qp = Qp(IBV_QPT_RAW_PACKET);
    ibv_flow_attr rule = {.type = IBV_FLOW_ATTR_ALL_DEFAULT, .size = sizeof rule, .port = kPort};
    return qp != nullptr && Makes(ibv_create_flow(qp.get(), &rule), ibv_destroy_flow);
  }

  bool MakesAWorkQueue() const {
    ibv_wq_init_attr wanted = {
        .wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1, .pd = pd_, .cq = cq_.get()};
    return Makes(ibv_create_wq(context_, &wanted), ibv_destroy_wq);
  }

  const Device& device_;
  ibv_context* context_;
  ibv_pd* pd_;
  CompletionQueue cq_;
  Region region_;
};

// Nothing advertises these features, so it takes a connection to find them.
class TrafficProber {
 public:
  TrafficProber(const Device& near, const Device& far)
      : near_(near), far_(far), local_(near.RegisterNoise(kPage)), remote_(far.Register(kPage)) {}

  // Nothing for a word that it does not know.
  std::optional<bool> Finds(const std::string& feature) const {
    if (feature == "immediates") return CarriesAnImmediate();
    if (feature == "scatter_to_cqe") return HoldsBackASmallMessage();
    if (feature == "masked_atomics") {
      return RunsByHand(MLX5_OPCODE_ATOMIC_MASKED_FA, RemoteSegment(remote_.At(0)) + Bytes(16) +
                                                          PointerSegment(local_.Piece(0, 8)));
    }
    if (feature == "cross_channel") return RunsByHand(kMlx5Wait, {});
    if (feature == "wqe_signatures") return RefusesUnsignedDescriptors();
    return std::nullopt;
  }

 private:
  Pair Connected() const {
    Pair pair{Endpoint(near_), Endpoint(far_)};
    Connect(pair.near, pair.far);
    return pair;
  }

  bool CarriesAnImmediate() const {
    const Pair pair = Connected();
    pair.far.PostReceive({});
    return pair.near.TryPost({Write({}, {}).WithImmediate(1)}) == 0 &&
           pair.near.NextSend().status == IBV_WC_SUCCESS;
  }

  // Whether its buffer is still empty when a later and longer message has arrived.
  bool HoldsBackASmallMessage() const {
    const Pair pair = Connected();
    const Region inbox = far_.Register(kPage);
    for (const uint32_t bytes : {8, 200}) {
      pair.far.PostReceive({inbox.Piece(bytes, bytes)});
      pair.near.Post(Send({local_.Piece(kPage / 2, bytes)}));
    }
    EXPECT_TRUE(Eventually([&] { return std::atomic_ref(inbox.word(200)).load() != 0; }));
    return inbox.word(8) == 0;
  }

  // Both Mellanox cards have the same opcodes, and no other library shows its rings. With no
  // `segments`, an mlx5 descriptor names the first completion of the QP's own CQ.
  bool RunsByHand(uint8_t opcode, const Bytes& segments) const {
    const Pair pair = Connected();
    if (TheCard().Has(Feature::kMlx4Rings)) {
      PostEdited(pair.near, {FetchAdd(local_.Piece(0, 8), remote_.At(0), 0)},
                 [&](mlx4_wqe_ctrl_seg& control) {
                   control.owner_opcode ^= htobe32(MLX4_OPCODE_ATOMIC_FA ^ opcode);
                 });
      return pair.near.NextSend().status == IBV_WC_SUCCESS;
    }
    if (!TheCard().Has(Feature::kMlx5Rings)) return false;
    DirectQueue queue(pair.near);
    queue.Post(MLX5_OPCODE_NOP, {});
    queue.Post(opcode, segments.empty() ? Bytes(12) + BytesOf(htobe32(queue.cq().cqn)) : segments);
    return queue.NextSyndrome() == 0 && queue.NextSyndrome() == 0;
  }

  bool RefusesUnsignedDescriptors() const {
    if (!TheCard().Has(Feature::kMlx5Rings)) return false;
    const Variable signing("MLX5_QP_SIGNATURE", "1");
    const Pair pair = Connected();
    DirectQueue queue(pair.near);
    // A blank signature may be right by chance, but not for two descriptors in a row.
    queue.Post(MLX5_OPCODE_NOP, {});
    queue.Post(MLX5_OPCODE_NOP, {});
    return queue.NextSyndrome() != 0 || queue.NextSyndrome() != 0;
  }

  const Device& near_;
  const Device& far_;
  Region local_;
  Region remote_;
};

TEST_F(OneDevice, EachFeatureIsThereJustIfTheModelSaysSo) {
  if (TheCard().library() == "libvrnic") GTEST_SKIP() << "it asks what the stock library reaches";
  const Prober prober(near());
  const TrafficProber traffic(near(), far());

  std::istringstream lines(TheCard().description());
  int features = 0;
  for (std::string name, value; lines >> name >> std::ws && std::getline(lines, value);) {
    if (value != "yes" && value != "no" && value != "libvrnic") continue;
    ++features;
    const std::optional<bool> found = prober.Finds(name);
    EXPECT_EQ(found ? found : traffic.Finds(name), value == "yes") << name;
  }
  EXPECT_GT(features, 0);
}

}  // namespace
}  // namespace vrnic::test
