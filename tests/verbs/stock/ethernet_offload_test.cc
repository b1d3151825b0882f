// The Ethernet offloads that one card has, most of them through descriptors made by hand.
#include <endian.h>
#include <infiniband/mlx4dv.h>
#include <infiniband/mlx5dv.h>

#include "tests/verbs/stock/raw_port.h"

namespace vrnic::test {
namespace {

constexpr uint16_t kMss = 1400;

Packet LargeTcp(bool ipv6, size_t bytes) {
  return {.source = ipv6 ? "2001:db8::1" : "198.51.100.1",
          .destination = ipv6 ? "2001:db8::2" : "198.51.100.2",
          .protocol = IPPROTO_TCP,
          .tcp_flags = kTcpAck | kTcpPush | kTcpFin | kTcpWindowReduced,
          .payload = Noise(bytes),
          .checksums = false};
}

Bytes HeadersOf(const Packet& packet) {
  const Bytes frame = packet.Frame();
  return Slice(frame, 0, frame.size() - packet.payload.size());
}

Bytes InSegments(Bytes bytes) {
  bytes.resize((bytes.size() + 15) / 16 * 16);
  return bytes;
}

Bytes Tagged(const Bytes& frame, uint32_t tag) {
  return Join({Slice(frame, 0, 12), Number(tag, 4), Slice(frame, 12, frame.size() - 12)});
}

class Offloads : public Ethernet {
 protected:
  void Start(Feature rings) {
    SKIP_UNLESS(rings);
    OpenIfRaw({Link::kTwoShards});
    if (IsSkipped()) return;
    sender = std::make_unique<RawPort>(near());
    receiver = std::make_unique<RawPort>(far());
    flow_ = Rule{.priority = 5}.On(receiver->qp());
  }

  void ExpectFrames(const std::vector<Bytes>& frames) const {
    for (const Bytes& frame : frames) ASSERT_EQ(receiver->NextFrame(), frame);
  }

  std::unique_ptr<RawPort> sender;
  std::unique_ptr<RawPort> receiver;

 private:
  Kept<ibv_flow> flow_;
};

class Mlx5Ethernet : public Offloads {
 protected:
  static constexpr uint8_t kEnhancedMultiPacket = 0x29;

  void SetUp() override { Start(Feature::kMlx5Rings); }

  // `last` is the header's length and the header, or the word that inserts a tag and the tag.
  static Bytes EthernetSegment(const Bytes& last = {}, uint16_t mss = 0, uint8_t checksums = 0) {
    return InSegments(Join({Bytes(4), Bytes{checksums, 0}, Number(mss, 2), Bytes(4), last}));
  }

  // Returns the CQE's syndrome, which is 0 for a success.
  int RunByHand(uint8_t opcode, const Bytes& segments, uint8_t modifier = 0) {
    if (queue_ == nullptr) queue_ = std::make_unique<DirectQueue>(sender->qp());
    queue_->Post(opcode, segments, {.modifier = modifier});
    const int syndrome = queue_->NextSyndrome();
    if (syndrome != 0) sender->MoveTo(IBV_QPS_RTS);
    return syndrome;
  }

  ibv_wc RunTso(Bytes headers, const Bytes& payload, uint16_t mss) const {
    ibv_sge piece = sender->Stage(payload);
    ibv_send_wr request = {.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_TSO};
    request.tso = {headers.data(), static_cast<uint16_t>(headers.size()), mss};
    return sender->Run(request);
  }

 private:
  std::unique_ptr<DirectQueue> queue_;
};

TEST_F(Mlx5Ethernet, TsoCutsASendIntoSegments) {
  EXPECT_EQ(near().attributes().tso_caps.max_tso, 256 << 10);
  for (const bool ipv6 : {false, true}) {
    const Packet whole = LargeTcp(ipv6, ipv6 ? 3 * kMss : 70'011);
    EXPECT_THAT(RunTso(HeadersOf(whole), whole.payload, kMss), Succeeded(IBV_WC_TSO));
    ExpectFrames(SegmentsOf(whole, kMss));
  }
}

TEST_F(Mlx5Ethernet, TsoThatCannotBeDoneSendsNothing) {
  const Bytes tcp = HeadersOf(LargeTcp(false, 1));
  const std::tuple<Bytes, uint16_t, ibv_wc_status> wrong[] = {
      {tcp, 0, IBV_WC_LOC_QP_OP_ERR},
      {Slice(tcp, 0, 50), kMss, IBV_WC_LOC_QP_OP_ERR},
      {HeadersOf({}), kMss, IBV_WC_LOC_QP_OP_ERR},
      {tcp, 0xffff, IBV_WC_LOC_LEN_ERR}};
  for (const auto& [headers, mss, status] : wrong) {
    EXPECT_THAT(RunTso(headers, Noise(20'000), mss), HasStatus(status));
    sender->MoveTo(IBV_QPS_RTS);
  }
  EXPECT_TRUE(receiver->HearsNothing());
}

TEST_F(Mlx5Ethernet, InlineHeaderComesFirstAndATagIsInserted) {
  const Bytes frame = Packet().Frame();
  for (const size_t inlined : {1, 2, 18, 19, 42}) {
    const Bytes header = EthernetSegment(Number(inlined, 2) + Slice(frame, 0, inlined));
    const ibv_sge rest = sender->Stage(Slice(frame, inlined, frame.size() - inlined));
    EXPECT_EQ(RunByHand(MLX5_OPCODE_SEND, header + PointerSegment(rest)), 0);
    ExpectFrames({frame});
  }
  const Bytes blank = PointerSegment(sender->Stage(Packet{.checksums = false}.Frame()));
  const uint8_t both = MLX5_ETH_WQE_L3_CSUM | MLX5_ETH_WQE_L4_CSUM;
  EXPECT_EQ(RunByHand(MLX5_OPCODE_SEND, EthernetSegment(Number(0x8000'a123, 4), 0, both) + blank),
            0);
  EXPECT_EQ(RunByHand(MLX5_OPCODE_SEND, EthernetSegment(Number(0x8001'0005, 4), 0, both) + blank),
            0);
  ExpectFrames({Tagged(frame, 0x8100'a123), Tagged(frame, 0x88a8'0005)});
}

TEST_F(Mlx5Ethernet, MultiPacketWqesSendSeveralFrames) {
  mlx5dv_context offered = {};
  Must(mlx5dv_query_device(near().context(), &offered), "mlx5dv_query_device");
  EXPECT_TRUE(offered.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW);
  const Bytes first = Packet{.payload = Noise(100)}.Frame();
  const Bytes second = Packet{.payload = Noise(100)}.Frame();
  const Bytes small = Packet().Frame();
  const ibv_sge both = sender->Stage(first + second);
  const Bytes pointers[] = {PointerSegment({both.addr, both.length / 2, both.lkey}),
                            PointerSegment({both.addr + first.size(), both.length / 2, both.lkey})};
  const Bytes inlined = InlineSegment(small, small.size());

  EXPECT_EQ(
      RunByHand(kEnhancedMultiPacket, Join({EthernetSegment(), pointers[1], inlined, pointers[0]})),
      0);
  ExpectFrames({second, small, first});
  EXPECT_EQ(RunByHand(MLX5_OPCODE_TSO, EthernetSegment({}, first.size()) + PointerSegment(both), 1),
            0);
  ExpectFrames({first, second});
}

TEST_F(Mlx5Ethernet, LengthsThatOverflowFail) {
  const ibv_sge frame = sender->Stage(Packet().Frame());
  const Bytes huge = PointerSegment({frame.addr, 0x7fff'ffff, frame.lkey});
  const Bytes headers = Number(54, 2) + HeadersOf(LargeTcp(false, 1));
  EXPECT_EQ(RunByHand(MLX5_OPCODE_SEND, EthernetSegment(Number(0x7fff, 2))),
            MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  const Bytes wrapping = Join({huge, huge, PointerSegment(frame)});
  EXPECT_EQ(RunByHand(MLX5_OPCODE_SEND, EthernetSegment() + wrapping),
            MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  EXPECT_EQ(RunByHand(MLX5_OPCODE_TSO, EthernetSegment(headers, kMss) + wrapping),
            MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  EXPECT_EQ(RunByHand(kEnhancedMultiPacket, Join({EthernetSegment(), PointerSegment(frame), huge})),
            MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  EXPECT_EQ(RunByHand(kEnhancedMultiPacket, EthernetSegment()), MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  EXPECT_EQ(RunByHand(MLX5_OPCODE_RDMA_WRITE, Bytes(16) + PointerSegment(frame)),
            MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  EXPECT_TRUE(receiver->HearsNothing());
}

TEST_F(Mlx5Ethernet, StrippedTagAndFlowTagAreInTheCompletion) {
  RawPort stripping(
      far(), IBV_QP_CREATE_CVLAN_STRIPPING,
      {.calls = Calls::kExtended, .extra_fields = IBV_WC_EX_WITH_CVLAN | IBV_WC_EX_WITH_FLOW_TAG});
  const Bytes tag = BytesOf(ibv_flow_spec_action_tag{IBV_FLOW_SPEC_ACTION_TAG,
                                                     sizeof(ibv_flow_spec_action_tag), 0xabcdef});
  const Bytes drop = BytesOf(
      ibv_flow_spec_action_drop{IBV_FLOW_SPEC_ACTION_DROP, sizeof(ibv_flow_spec_action_drop)});
  const auto dropping = Rule{{PortSpec(IBV_FLOW_SPEC_UDP, 9), drop}}.On(stripping.qp());
  const auto copying =
      Rule{.specs = {tag}, .priority = 1, .flags = IBV_FLOW_ATTR_FLAGS_DONT_TRAP}.On(
          stripping.qp());
  const Packet tagged{.vlan = 0x6123};
  sender->Send(Packet{.destination_port = 9});
  sender->Send(tagged);
  ExpectFrames({tagged.Frame()});
  EXPECT_EQ(stripping.NextFrame(), Packet().Frame());
  EXPECT_EQ(ibv_wc_read_cvlan(stripping.receive_cq().extended()), 0x6123);
  EXPECT_EQ(ibv_wc_read_flow_tag(stripping.receive_cq().extended()), 0xabcdef);
}

TEST_F(Mlx5Ethernet, StridingQueuePacksFramesAndGivesTheirHashes) {
  constexpr uint32_t kStrides = 512;
  constexpr uint32_t kStride = 64;
  const CompletionQueue cq(far());
  const Region inbox = far().Register(2 * kStrides * kStride);
  ibv_wq_init_attr wanted = {.max_wr = 2, .max_sge = 1, .pd = far().pd(), .cq = cq.get()};
  mlx5dv_wq_init_attr striding = {MLX5DV_WQ_INIT_ATTR_MASK_STRIDING_RQ, {6, 9, 1}};
  const auto wq = Keep(mlx5dv_create_wq(far().context(), &wanted, &striding), "mlx5dv_create_wq");
  MakeReady(wq.get());
  mlx5dv_rwq ring = {};
  mlx5dv_obj objects = {.rwq = {wq.get(), &ring}};
  Must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_RWQ), "mlx5dv_init_obj");
  for (uint32_t index = 0; index < 2; ++index) {
    const ibv_sge half = inbox.Piece(index * kStrides * kStride, kStrides * kStride);
    std::ranges::copy(Bytes(16) + PointerSegment(half),
                      static_cast<uint8_t*>(ring.buf) + index * ring.stride);
  }
  Publish(*ring.dbrec, 2);
  const Spreader spreader(far(), {wq.get()}, IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4);
  const auto flow = Rule().On(spreader.qp.get());
  ibv_wq_attr strip = {.attr_mask = IBV_WQ_ATTR_FLAGS,
                       .flags = IBV_WQ_FLAGS_CVLAN_STRIPPING,
                       .flags_mask = IBV_WQ_FLAGS_CVLAN_STRIPPING};
  Must(ibv_modify_wq(wq.get(), &strip), "ibv_modify_wq");

  // With the shift each takes 126 strides, so 8 are left over for the fifth.
  DirectCq direct(cq.get());
  for (uint32_t index = 0; index < 5; ++index) {
    Packet packet = kMicrosoftVectors[index].As(IPPROTO_UDP);
    packet.payload = Noise(125 * kStride - 42);
    sender->Send(Tagged(packet.Frame(), 0x8100'0007));
    if (index == 4) {
      EXPECT_EQ(be32toh(direct.NextCqe().byte_cnt), 1U << 31 | 8 << 16);
    }
    const mlx5_cqe64 cqe = direct.NextCqe();
    const uint32_t first = index % 4 * 126;
    EXPECT_EQ(be32toh(cqe.byte_cnt), 126 << 16 | 125 * kStride);
    EXPECT_EQ(be16toh(cqe.wqe_id), index / 4);
    EXPECT_EQ(be16toh(cqe.wqe_counter), first);
    EXPECT_EQ(Slice(BytesOf(cqe), 12, 5),
              Number(kMicrosoftVectors[index].of_addresses, 4) + Bytes{4});
    EXPECT_EQ(cqe.hds_ip_ext, MLX5_CQE_L2_OK | MLX5_CQE_L3_OK | MLX5_CQE_L4_OK);
    EXPECT_EQ(cqe.l4_hdr_type_etc, 2 << 4 | MLX5_CQE_L3_HDR_TYPE_IPV4 << 2 | 1);
    EXPECT_EQ(Slice(inbox.bytes(), (index / 4 * kStrides + first) * kStride + 2, 125 * kStride),
              packet.Frame());
  }

  // With a record that points outside the ring, the next receive fails the queue.
  Publish(*ring.dbrec, 1000);
  for (int more = 0; more < 4; ++more) sender->Send(Packet{.payload = Noise(8000)});
  EXPECT_EQ(far().NextEvent(), (Event{IBV_EVENT_WQ_FATAL, wq.get()}));
}

TEST_F(Mlx5Ethernet, QpThatAllowsItHearsItsOwnContext) {
  const CompletionQueue cq(near());
  const Region inbox = near().Register(kPage);
  ibv_qp_init_attr_ex wanted = {.send_cq = cq.get(),
                                .recv_cq = cq.get(),
                                .cap = {1, 1, 1, 1},
                                .qp_type = IBV_QPT_RAW_PACKET,
                                .comp_mask = IBV_QP_INIT_ATTR_PD,
                                .pd = near().pd()};
  mlx5dv_qp_init_attr looping = {MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                 MLX5DV_QP_CREATE_TIR_ALLOW_SELF_LOOPBACK_MC};
  const auto qp = Own(mlx5dv_create_qp(near().context(), &wanted, &looping), "mlx5dv_create_qp");
  Step(qp.get(), IBV_QPS_INIT);
  Step(qp.get(), IBV_QPS_RTR);
  ibv_sge piece = inbox.All();
  ibv_recv_wr receive = {.sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  Must(ibv_post_recv(qp.get(), &receive, &refused), "ibv_post_recv");
  const auto flow = Rule().On(qp.get());
  const Packet broadcast{.destination_mac = 0xffff'ffff'ffff};
  sender->Send(Packet());
  sender->Send(broadcast);
  EXPECT_THAT(cq.Next(), Succeeded());
  EXPECT_THAT(inbox, Holds(broadcast.Frame()));
}

class Mlx4Ethernet : public Offloads {
 protected:
  void SetUp() override { Start(Feature::kMlx4Rings); }

  // The library posts a send, which is rewritten before the card sees it.
  ibv_wc RunByHand(uint8_t opcode, const Bytes& segments, uint32_t vlan = 0) {
    ibv_sge anything = sender->Stage({});
    sender->MoveTo(IBV_QPS_SQD);
    sender->Post({.sg_list = &anything, .num_sge = 1, .opcode = IBV_WR_SEND});
    mlx4dv_qp qp = {};
    mlx4dv_obj objects = {.qp = {sender->qp(), &qp}};
    Must(mlx4dv_init_obj(&objects, MLX4DV_OBJ_QP), "mlx4dv_init_obj");
    std::ranges::copy(
        Join({Number(opcode, 4), Number(vlan | (1 + segments.size() / 16), 4),
              Number(MLX4_WQE_CTRL_CQ_UPDATE, 4), Bytes(4), segments}),
        static_cast<uint8_t*>(qp.buf.buf) + qp.sq.offset + (posted_++ << qp.sq.wqe_shift));
    sender->MoveTo(IBV_QPS_RTS);
    return sender->send_cq().Next();
  }

 private:
  size_t posted_ = 0;
};

TEST_F(Mlx4Ethernet, LsoCutsASendIntoSegments) {
  for (const bool ipv6 : {false, true}) {
    const Packet whole = LargeTcp(ipv6, ipv6 ? 3 * kMss : 70'011);
    const Bytes headers = HeadersOf(whole);
    const Bytes lso = InSegments(Join({Number(kMss, 2), Number(headers.size(), 2), headers}));
    EXPECT_THAT(RunByHand(MLX4_OPCODE_LSO, lso + PointerSegment(sender->Stage(whole.payload))),
                Succeeded());
    ExpectFrames(SegmentsOf(whole, kMss));
  }
}

TEST_F(Mlx4Ethernet, TagIsInsertedAndAHeaderPastTheDescriptorFails) {
  const Bytes frame = Packet().Frame();
  EXPECT_THAT(RunByHand(MLX4_OPCODE_SEND, PointerSegment(sender->Stage(frame)), 0xa123'4000),
              Succeeded());
  ExpectFrames({Tagged(frame, 0x8100'a123)});
  EXPECT_THAT(RunByHand(MLX4_OPCODE_LSO, InSegments(Number(kMss << 16 | 0xffff, 4))),
              HasStatus(IBV_WC_LOC_QP_OP_ERR));
}

}  // namespace
}  // namespace vrnic::test
