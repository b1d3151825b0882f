// Programs that fail on a card too, which then gives only a number, or nothing.
#include <infiniband/mlx5dv.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "tests/lab/buggy/pair.h"

namespace buggy {
namespace {

constexpr uint32_t kNoKey = 0xbad00;
constexpr Options kImpatient{.timeout = 10};
constexpr Options kDatagrams{.type = IBV_QPT_UD};
constexpr Options kWindows{.mr_access = kEverything | IBV_ACCESS_MW_BIND};

// An iWARP send may succeed before the peer has looked at it, so this waits for the QP instead.
void Fail(End& end, const ibv_send_wr& request, const ibv_sge& piece) {
  end.Post(request, piece);
  end.AwaitError();
}

template <typename Spoil>
void FailWith(const Options& near, const Options& far, ibv_wr_opcode opcode, uint32_t length,
              Spoil spoil) {
  Pair pair(near, far);
  ibv_send_wr request = pair.a.Request(opcode, pair.b);
  ibv_sge piece = pair.a.Piece(length);
  spoil(pair, request, piece);
  if (near.type == IBV_QPT_RC) return Fail(pair.a, request, piece);
  // It succeeds if only the receiver minds.
  pair.a.Run(request, piece);
}

void FailWith(const Options& near, const Options& far, ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE,
              uint32_t length = 64) {
  FailWith(near, far, opcode, length, [](Pair&, ibv_send_wr&, ibv_sge&) {});
}

#define SPOIL(...)                                                       \
  []([[maybe_unused]] Pair& pair, [[maybe_unused]] ibv_send_wr& request, \
     [[maybe_unused]] ibv_sge& piece) { __VA_ARGS__; }

ibv_send_wr Bind(ibv_mw* window, ibv_mr* mr, uint64_t length = 64) {
  ibv_send_wr request{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
  request.bind_mw = {window,
                     ibv_inc_rkey(window->rkey),
                     {mr, reinterpret_cast<uintptr_t>(mr->addr), length, IBV_ACCESS_REMOTE_WRITE}};
  return request;
}

// Writes the mlx5 rings itself.
template <typename Spoil>
void SpoilRings(Spoil spoil) {
  Pair pair({.cq_entries = 1}, {});
  mlx5dv_qp qp{};
  mlx5dv_cq cq{};
  mlx5dv_obj objects{.qp = {pair.a.qp, &qp}, .cq = {pair.a.cq, &cq}};
  Must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ) == 0, "mlx5dv_init_obj");
  spoil(pair, qp, cq);
  pair.a.AwaitError();
}

void Overflow(Pair& pair) {
  for (int sent = 0; sent < 4; ++sent)
    pair.a.Post(pair.a.Request(IBV_WR_RDMA_WRITE, pair.b), pair.a.Piece(8));
}

// clang-format off
constexpr Program kFailingPrograms[] = {
    {"corrupt_ring", [] { SpoilRings([](Pair&, mlx5dv_qp& qp, mlx5dv_cq&) { qp.dbrec[MLX5_SND_DBR] = htobe32(30000); }); }},
    {"empty_descriptor", [] { SpoilRings([](Pair&, mlx5dv_qp& qp, mlx5dv_cq&) { qp.dbrec[MLX5_SND_DBR] = htobe32(1); }); }},
    {"corrupt_cq_record", [] { SpoilRings([](Pair& pair, mlx5dv_qp&, mlx5dv_cq& cq) {
       cq.dbrec[0] = htobe32(30000);
       Overflow(pair);
     }); }},
    {"cq_overrun", [] { SpoilRings([](Pair& pair, mlx5dv_qp&, mlx5dv_cq&) { Overflow(pair); }); }},
    {"read_on_uc", [] { FailWith({.type = IBV_QPT_UC}, {.type = IBV_QPT_UC}, IBV_WR_RDMA_READ); }},
    {"long_datagram", [] { FailWith(kDatagrams, kDatagrams, IBV_WR_SEND, 5000); }},
    {"long_atomic", [] { FailWith({}, {}, IBV_WR_ATOMIC_FETCH_AND_ADD, 16); }},

    {"wrong_lkey", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(piece.lkey = kNoKey)); }},
    {"foreign_lkey", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(piece.lkey = pair.a.Register(0, true)->lkey)); }},
    {"send_past_mr", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(piece.addr += kBytes - 60)); }},
    {"read_into_read_only", [] { FailWith({.mr_access = 0}, {}, IBV_WR_RDMA_READ); }},
    {"send_unmapped", [] { FailWith({.mapping = MAP_SHARED}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(munmap(pair.a.bytes, kBytes))); }},
    {"receive_past_mr", [] { FailWith({}, {}, IBV_WR_SEND, 64, SPOIL(pair.b.Receive(pair.b.Piece(64, kBytes - 10)))); }},
    {"short_receive", [] { FailWith({}, {}, IBV_WR_SEND, 64, SPOIL(pair.b.Receive(pair.b.Piece(60)))); }},
    {"no_room_for_header", [] { FailWith(kDatagrams, kDatagrams, IBV_WR_SEND, 64, SPOIL(pair.b.Receive(pair.b.Piece(64)))); }},

    {"bind_to_nothing", [] { FailWith(kWindows, {}, IBV_WR_SEND, 0, SPOIL(
       static ibv_mr gone = *pair.a.mr;
       pair.a.Deregister();
       request = Bind(pair.a.Window(), &gone))); }},
    {"bind_foreign", [] { FailWith(kWindows, {}, IBV_WR_SEND, 0, SPOIL(
       request = Bind(pair.a.Window(true), pair.a.Register(kWindows.mr_access, true)))); }},
    {"bind_unbindable", [] { FailWith({}, {}, IBV_WR_SEND, 0, SPOIL(request = Bind(pair.a.Window(), pair.a.mr))); }},
    {"bind_past_mr", [] { FailWith(kWindows, {}, IBV_WR_SEND, 0, SPOIL(request = Bind(pair.a.Window(), pair.a.mr, kBytes + 1))); }},
    {"bind_twice", [] { FailWith(kWindows, {}, IBV_WR_SEND, 0, SPOIL(
       request = Bind(pair.a.Window(), pair.a.mr);
       pair.a.Run(request, piece))); }},
    {"invalidate_mr", [] { FailWith({}, {}, IBV_WR_LOCAL_INV, 0, SPOIL(request.invalidate_rkey = pair.a.mr->rkey)); }},

    {"wrong_rkey", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(request.wr.rdma.rkey = kNoKey)); }},
    {"unbound_window", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(request.wr.rdma.rkey = pair.b.Window()->rkey)); }},
    {"foreign_rkey", [] { FailWith({}, {}, IBV_WR_RDMA_READ, 64, SPOIL(request.wr.rdma.rkey = pair.b.Register(kEverything, true)->rkey)); }},
    {"write_before_mr", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(request.wr.rdma.remote_addr -= 16)); }},
    {"write_past_mr", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 4096, SPOIL(request.wr.rdma.remote_addr += kBytes - 256)); }},
    {"write_read_only", [] { FailWith({}, {.mr_access = IBV_ACCESS_REMOTE_READ}); }},
    {"read_unmapped", [] { FailWith({}, {.mapping = MAP_SHARED}, IBV_WR_RDMA_READ, 64, SPOIL(munmap(pair.b.bytes, kBytes))); }},
    {"invalidate_peers_mr", [] { FailWith({}, {}, IBV_WR_SEND_WITH_INV, 64, SPOIL(
       pair.b.Receive(pair.b.Piece(64));
       request.invalidate_rkey = pair.b.mr->rkey)); }},
    {"writes_disabled", [] { FailWith({}, {.qp_access = IBV_ACCESS_REMOTE_READ}); }},
    {"misaligned_atomic", [] { FailWith({}, {}, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, SPOIL(request.wr.atomic.remote_addr += 4)); }},
    {"too_many_reads", [] { FailWith({}, {.responder_resources = 1}, IBV_WR_RDMA_READ, 64, SPOIL(
       static ibv_send_wr second = request;
       second.sg_list = &piece;
       request.next = &second)); }},
    {"other_mtu", [] { FailWith({.mtu = IBV_MTU_4096}, {}, IBV_WR_RDMA_WRITE, 8192); }},
    {"read_with_other_mtu", [] { FailWith({.mtu = IBV_MTU_4096}, {}, IBV_WR_RDMA_READ, 8192); }},
    {"no_receive", [] { FailWith({.rnr_retry = 1}, {}, IBV_WR_SEND); }},
    {"read_without_depth", [] { FailWith({.initiator_depth = 0}, {}, IBV_WR_RDMA_READ); }},
    {"read_into_local_only", [] { FailWith({.mr_access = IBV_ACCESS_LOCAL_WRITE}, {}, IBV_WR_RDMA_READ); }},

    {"peer_in_init", [] { FailWith(kImpatient, {.state = IBV_QPS_INIT}); }},
    {"psn_ahead", [] { FailWith({.send_psn = 5000, .timeout = 10}, {}); }},
    {"psn_behind", [] { FailWith({.send_psn = 3, .timeout = 10}, {}); }},
    {"wrong_qp_number", [] { FailWith({.timeout = 10, .peer_qp = 0xabcdef}, {}); }},
    {"wrong_gid", [] { FailWith({.timeout = 10, .peer_gid_flips = 0x80, .gid = 0}, {.gid = 0}); }},
    {"peer_has_wrong_gid", [] { FailWith({.timeout = 10, .gid = 0}, {.peer_gid_flips = 0x80, .gid = 0}); }},
    {"rc_to_uc", [] { FailWith(kImpatient, {.type = IBV_QPT_UC}); }},
    {"datagram_without_receive", [] { FailWith(kDatagrams, kDatagrams, IBV_WR_SEND, 64, SPOIL(
       pair.a.Run(request, piece);
       pair.a.Run(request, piece))); }},
    {"wrong_qkey", [] { FailWith(kDatagrams, kDatagrams, IBV_WR_SEND, 64, SPOIL(request.wr.ud.remote_qkey = 0x2222)); }},
    {"uc_write_past_mr", [] { FailWith({.type = IBV_QPT_UC}, {.type = IBV_QPT_UC}, IBV_WR_RDMA_WRITE, 64, SPOIL(
       request.wr.rdma.remote_addr += kBytes - 1)); }},
    {"fail_and_stay", [] { FailWith({}, {}, IBV_WR_RDMA_WRITE, 64, SPOIL(
       request.wr.rdma.rkey = kNoKey;
       for (int posted = 0; posted < 3; ++posted) pair.a.Run(request, piece);
       dprintf(STDOUT_FILENO, "failed\n");
       pause())); }},

    {"missing_attribute", [] {
       const Pair pair({.state = IBV_QPS_INIT});
       ibv_qp_attr rtr{.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .ah_attr = {.is_global = 1, .port_num = 1}};
       constexpr int kMask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
       Must(ibv_modify_qp(pair.a.qp, &rtr, kMask | IBV_QP_MAX_DEST_RD_ATOMIC) == EINVAL, "ibv_modify_qp");
     }},
    {"register_nothing", [] {
       const End end({});
       Must(ibv_reg_mr(end.pd, reinterpret_cast<void*>(0x1000), 64, 0) == nullptr, "ibv_reg_mr");
     }},
    {"overfill_send_queue", [] {
       Pair pair({.cq_entries = 1000});
       while (pair.a.TryPost(pair.a.Request(IBV_WR_RDMA_WRITE, pair.b), pair.a.Piece(8)) == 0) {}
     }},
};
// clang-format on

#undef SPOIL

}  // namespace

std::span<const Program> FailingPrograms() { return kFailingPrograms; }

}  // namespace buggy
