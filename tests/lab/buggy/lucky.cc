// Programs with bugs that a card lets pass, and some that only look like them.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "tests/lab/buggy/pair.h"

namespace buggy {
namespace {

// Does `meanwhile` between a WRITE's post and its completion.
template <typename Meanwhile>
void During(const Options& options, Meanwhile meanwhile, int times = 1) {
  Pair pair(options);
  for (int time = 0; time < times; ++time) {
    pair.a.Post(pair.a.Request(IBV_WR_RDMA_WRITE, pair.b, 70 + time), pair.a.Piece(4096));
    meanwhile(pair.a);
    pair.a.Next();
  }
}

void Deregister(End& end) { end.Deregister(); }
void Unmap(End& end) { munmap(end.bytes, kBytes); }
void Scribble(End& end) { ++end.bytes[4095]; }

void NeverSignal(const Options& options) {
  Pair pair(options);
  ibv_send_wr request = pair.a.Request(IBV_WR_RDMA_WRITE, pair.b, 0);
  request.send_flags = 0;
  int error = 0;
  for (; error == 0; ++request.wr_id) error = pair.a.TryPost(request, pair.a.Piece(8));
  Must(error == ENOMEM, "filling the send queue");
}

void ReceiveTwice(const Options& options) {
  const Pair pair(options);
  pair.b.Receive(pair.b.Piece(64), 1);
  pair.b.Receive(pair.b.Piece(64, 64), 2);
  pair.b.Receive(pair.b.Piece(32, 96), 3);
  pair.b.Receive(pair.b.Piece(64), 4);
}

void ReceiveAtAnIova(const Options& options) {
  constexpr uint64_t kIova = 0x10'0000;
  Pair pair(options);
  ibv_mr* alias = ibv_reg_mr_iova(pair.b.pd, pair.b.bytes, kBytes, kIova, kEverything);
  Must(alias != nullptr, "ibv_reg_mr_iova");
  pair.b.Receive({kIova, 8, alias->lkey});
  pair.a.Run(pair.a.Request(IBV_WR_SEND, pair.b), pair.a.Piece(8));
  pair.b.Next();
  ibv_dereg_mr(alias);
}

// Everything that the checks look for, each at the moment when it has become right.
void BeCareful(const Options& options) {
  Pair pair(options);
  End& a = pair.a;
  for (uint64_t round = 0; round < 3; ++round) {
    ibv_send_wr write = a.Request(IBV_WR_RDMA_WRITE, pair.b, round);
    write.send_flags = 0;
    for (uint32_t posted = 1; posted < options.depth; ++posted) a.Post(write, a.Piece(4096));
    a.Run(a.Request(IBV_WR_RDMA_WRITE, pair.b, round), a.Piece(kBytes));
    Scribble(a);
    // The device itself changes the buffer of a READ.
    a.Run(a.Request(IBV_WR_RDMA_READ, pair.b, round), a.Piece(4096));
    if (options.extended) continue;
    pair.b.Receive(pair.b.Piece(64));
    a.Run(a.Request(IBV_WR_SEND, pair.b), a.Piece(64));
    pair.b.Next();
  }
  Deregister(a);
  Unmap(a);
}

void OvercommitXrcCq() {
  const End end({.cq_entries = 100});
  ibv_xrcd_init_attr unshared{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  ibv_srq_init_attr_ex wanted{.attr = {.max_wr = 256, .max_sge = 1},
                              .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                           IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                              .srq_type = IBV_SRQT_XRC,
                              .pd = end.pd,
                              .xrcd = Made(ibv_open_xrcd(end.context, &unshared), "ibv_open_xrcd"),
                              .cq = end.cq};
  ibv_destroy_srq(Made(ibv_create_srq_ex(end.context, &wanted), "ibv_create_srq_ex"));
  ibv_close_xrcd(wanted.xrcd);
}

constexpr Options kExtended{.extended = true};

constexpr Program kLuckyPrograms[] = {
    {"careful", [] { BeCareful({}); }},
    {"careful_extended", [] { BeCareful(kExtended); }},
    {"careful_srq", [] { BeCareful({.srq = true}); }},
    {"deregister_early", [] { During({}, Deregister); }},
    {"deregister_early_extended", [] { During(kExtended, Deregister); }},
    {"unmap_early", [] { During({}, Unmap); }},
    {"never_signal", [] { NeverSignal({}); }},
    {"never_signal_extended", [] { NeverSignal(kExtended); }},
    {"mtus_differ", [] { const Pair pair({.mtu = IBV_MTU_512}, {}); }},
    {"receive_at_an_iova", [] { ReceiveAtAnIova({}); }},
    {"reuse_early", [] { During({}, Scribble, 3); }},
    {"reuse_early_extended", [] { During(kExtended, Scribble, 3); }},
    {"receive_twice", [] { ReceiveTwice({}); }},
    {"receive_twice_srq", [] { ReceiveTwice({.srq = true}); }},
    {"small_cq", [] { const End end({.depth = 256, .cq_entries = 100}); }},
    {"snug_cq_srq", [] { const End end({.depth = 15, .cq_entries = 30, .srq = true}); }},
    {"small_cq_srq", [] { const End end({.depth = 100, .cq_entries = 100, .srq = true}); }},
    {"small_cq_xrc", OvercommitXrcCq},
    {"depths_differ", [] { const Pair pair({}, {.responder_resources = 2}); }},
    {"leak",
     [] {
       const End end({});
       _exit(0);
     }},
};

}  // namespace

std::span<const Program> LuckyPrograms() { return kLuckyPrograms; }

}  // namespace buggy
