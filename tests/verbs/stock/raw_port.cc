#include "tests/verbs/stock/raw_port.h"

#include <bit>

namespace vrnic::test {

void Step(ibv_qp* qp, ibv_qp_state state) {
  ibv_qp_attr attributes = {.qp_state = state, .port_num = kPort};
  Must(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0)),
       "ibv_modify_qp");
}

ibv_flow* Rule::TryOn(ibv_qp* qp) const {
  Bytes all = BytesOf(ibv_flow_attr{.type = type,
                                    .priority = priority,
                                    .num_of_specs = static_cast<uint8_t>(specs.size()),
                                    .port = port,
                                    .flags = flags});
  for (const Bytes& spec : specs) all = all + spec;
  return ibv_create_flow(qp, reinterpret_cast<ibv_flow_attr*>(all.data()));
}

Bytes MacSpec(uint64_t destination, uint16_t vlan, uint16_t vlan_mask) {
  ibv_flow_spec_eth spec = {.type = IBV_FLOW_SPEC_ETH,
                            .size = sizeof spec,
                            .val = {.vlan_tag = htons(vlan)},
                            .mask = {.vlan_tag = htons(vlan_mask)}};
  std::ranges::copy(Number(destination, 6), spec.val.dst_mac);
  std::ranges::fill(spec.mask.dst_mac, 0xff);
  return BytesOf(spec);
}

Bytes Ipv4Spec(const char* destination, const char* mask) {
  return BytesOf(ibv_flow_spec_ipv4{.type = IBV_FLOW_SPEC_IPV4,
                                    .size = sizeof(ibv_flow_spec_ipv4),
                                    .val = {.dst_ip = inet_addr(destination)},
                                    .mask = {.dst_ip = inet_addr(mask)}});
}

Bytes PortSpec(ibv_flow_spec_type protocol, uint16_t destination) {
  return BytesOf(ibv_flow_spec_tcp_udp{.type = protocol,
                                       .size = sizeof(ibv_flow_spec_tcp_udp),
                                       .val = {.dst_port = htons(destination)},
                                       .mask = {.dst_port = 0xffff}});
}

RawPort::RawPort(const Device& device, uint32_t create_flags, const CqOptions& cq)
    : send_cq_(device),
      receive_cq_(device, cq),
      outbox_(device.Register(300'000)),
      inbox_(device.Register(kDepth * kReceiveBytes)) {
  ibv_qp_init_attr_ex wanted = {.send_cq = send_cq_.get(),
                                .recv_cq = receive_cq_.get(),
                                .cap = {kDepth, kDepth, 4, 1, 128},
                                .qp_type = IBV_QPT_RAW_PACKET,
                                .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                                             IBV_QP_INIT_ATTR_MAX_TSO_HEADER,
                                .pd = device.pd(),
                                .create_flags = create_flags,
                                .max_tso_header = 128};
  qp_ = Own(ibv_create_qp_ex(device.context(), &wanted), "ibv_create_qp_ex");
  MoveTo(IBV_QPS_INIT);
  for (uint32_t slot = 0; slot < kDepth; ++slot) PostReceive(slot);
  MoveTo(IBV_QPS_RTR);
  MoveTo(IBV_QPS_RTS);
}

void RawPort::MoveTo(ibv_qp_state state) const { Step(qp(), state); }

void RawPort::PostReceive(uint64_t slot) const {
  ibv_sge piece = inbox_.Piece(slot * kReceiveBytes, kReceiveBytes);
  ibv_recv_wr request = {.wr_id = slot, .sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  Must(ibv_post_recv(qp(), &request, &refused), "ibv_post_recv");
}

ibv_sge RawPort::Stage(const Bytes& bytes) {
  outbox_.Store(bytes);
  return outbox_.Piece(0, bytes.size());
}

void RawPort::Post(ibv_send_wr request) const {
  request.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  Must(ibv_post_send(qp(), &request, &refused), "ibv_post_send");
}

ibv_wc RawPort::Run(const ibv_send_wr& request) const {
  Post(request);
  return send_cq_.Next();
}

void RawPort::Send(const Bytes& frame, unsigned flags) {
  ibv_sge piece = Stage(frame);
  EXPECT_THAT(Run({.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags}),
              Succeeded(IBV_WC_SEND));
}

Bytes RawPort::NextFrame() {
  completion_ = receive_cq_.Next();
  EXPECT_THAT(completion_, Succeeded(IBV_WC_RECV));
  const uint8_t* start = inbox_.data() + completion_.wr_id * kReceiveBytes;
  Bytes frame(start, start + completion_.byte_len);
  PostReceive(completion_.wr_id);
  return frame;
}

void MakeReady(ibv_wq* wq, ibv_wq_state state) {
  ibv_wq_attr change = {.attr_mask = IBV_WQ_ATTR_STATE, .wq_state = state};
  Must(ibv_modify_wq(wq, &change), "ibv_modify_wq");
}

ibv_qp* TryMakeRssQp(const Device& device, ibv_rwq_ind_table* table, uint64_t fields) {
  Bytes key = BytesOf(kMicrosoftKey);
  ibv_qp_init_attr_ex wanted = {
      .qp_type = IBV_QPT_RAW_PACKET,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
      .pd = device.pd(),
      .rwq_ind_tbl = table,
      .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, sizeof kMicrosoftKey, key.data(), fields}};
  return ibv_create_qp_ex(device.context(), &wanted);
}

Spreader::Spreader(const Device& device, std::vector<ibv_wq*> queues, uint64_t fields) {
  ibv_rwq_ind_table_init_attr entries = {
      .log_ind_tbl_size = static_cast<uint32_t>(std::countr_zero(queues.size())),
      .ind_tbl = queues.data()};
  table = Keep(ibv_create_rwq_ind_table(device.context(), &entries), "ibv_create_rwq_ind_table");
  qp = Own(TryMakeRssQp(device, table.get(), fields), "ibv_create_qp_ex");
  if (TheCard().IsModel("mlx5")) return;
  Step(qp.get(), IBV_QPS_INIT);
  Step(qp.get(), IBV_QPS_RTR);
}

void Ethernet::OpenIfRaw(const Arrangement& arrangement) {
  if (!TheCard().Offers("raw_packet")) GTEST_SKIP() << TheCard().spec() << " has no raw packet QPs";
  Open(arrangement);
}

}  // namespace vrnic::test
