// Raw packet QPs, work queues and flow rules, for the tests of raw Ethernet.
#pragma once

#include "tests/frames.h"
#include "tests/verbs/fixture/links.h"
#include "tests/verbs/fixture/mlx5_rings.h"

namespace vrnic::test {

struct EthernetDestroyer {
  void operator()(ibv_flow* flow) const { EXPECT_EQ(ibv_destroy_flow(flow), 0); }
  void operator()(ibv_wq* wq) const { EXPECT_EQ(ibv_destroy_wq(wq), 0); }
  void operator()(ibv_rwq_ind_table* table) const {
    EXPECT_EQ(ibv_destroy_rwq_ind_table(table), 0);
  }
};

template <typename Object>
using Kept = std::unique_ptr<Object, EthernetDestroyer>;

template <typename Object>
Kept<Object> Keep(Object* made, const char* step) {
  Must(made == nullptr ? -1 : 0, step);
  return Kept<Object>(made);
}

struct Rule {
  // Null, with errno, if it is refused.
  ibv_flow* TryOn(ibv_qp* qp) const;
  Kept<ibv_flow> On(ibv_qp* qp) const { return Keep(TryOn(qp), "ibv_create_flow"); }

  std::vector<Bytes> specs;
  ibv_flow_attr_type type = IBV_FLOW_ATTR_NORMAL;
  uint16_t priority = 0;
  uint32_t flags = 0;
  uint8_t port = kPort;
};

Bytes MacSpec(uint64_t destination, uint16_t vlan = 0, uint16_t vlan_mask = 0);
Bytes Ipv4Spec(const char* destination, const char* mask);
Bytes PortSpec(ibv_flow_spec_type protocol, uint16_t destination);

// Moves a raw packet QP, with the one attribute that may be needed.
void Step(ibv_qp* qp, ibv_qp_state state);

// A QP in RTS, with receives posted.
class RawPort {
 public:
  static constexpr uint32_t kDepth = 64;
  static constexpr uint32_t kReceiveBytes = 2048;

  explicit RawPort(const Device& device, uint32_t create_flags = 0, const CqOptions& cq = {});

  ibv_qp* qp() const { return qp_.get(); }
  const CompletionQueue& send_cq() const { return send_cq_; }
  const CompletionQueue& receive_cq() const { return receive_cq_; }
  void MoveTo(ibv_qp_state state) const;

  // The bytes stay in registered memory, until the next call.
  ibv_sge Stage(const Bytes& bytes);
  void Post(ibv_send_wr request) const;
  ibv_wc Run(const ibv_send_wr& request) const;
  void Send(const Bytes& frame, unsigned flags = 0);
  void Send(const Packet& packet, unsigned flags = 0) { Send(packet.Frame(), flags); }

  Bytes NextFrame();
  // That of the frame which NextFrame last gave.
  const ibv_wc& completion() const { return completion_; }
  testing::AssertionResult HearsNothing() const { return receive_cq_.StaysEmpty(); }

 private:
  void PostReceive(uint64_t slot) const;

  CompletionQueue send_cq_;
  CompletionQueue receive_cq_;
  Region outbox_;
  Region inbox_;
  Owned<ibv_qp> qp_;
  ibv_wc completion_ = {};
};

void MakeReady(ibv_wq* wq, ibv_wq_state state = IBV_WQS_RDY);

// Null, with errno, if it is refused.
ibv_qp* TryMakeRssQp(const Device& device, ibv_rwq_ind_table* table, uint64_t fields);

// A QP that spreads frames over work queues, ready to receive.
struct Spreader {
  Spreader(const Device& device, std::vector<ibv_wq*> queues, uint64_t fields);

  Kept<ibv_rwq_ind_table> table;
  Owned<ibv_qp> qp;
};

// Runs on two devices of different shards, if the model has raw packet QPs.
class Ethernet : public TwoEnds {
 protected:
  void SetUp() override { OpenIfRaw({Link::kTwoShards}); }
  void OpenIfRaw(const Arrangement& arrangement);
};

}  // namespace vrnic::test
