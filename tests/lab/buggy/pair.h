// Two QPs on the first device, through the stock libraries, for programs that then go wrong.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include <cstdint>
#include <span>
#include <vector>

namespace buggy {

inline constexpr uint32_t kBytes = 1 << 16;
inline constexpr uint32_t kQkey = 0x1111;
inline constexpr unsigned kRemote =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr unsigned kEverything = IBV_ACCESS_LOCAL_WRITE | kRemote;

struct Program {
  const char* name;
  void (*run)();
};

std::span<const Program> FailingPrograms();
std::span<const Program> LuckyPrograms();

// Ends the process with status 2 unless `fine`.
void Must(bool fine, const char* what);

template <typename T>
T* Made(T* object, const char* what) {
  Must(object != nullptr, what);
  return object;
}

struct Options {
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_state state = IBV_QPS_RTS;
  ibv_mtu mtu = IBV_MTU_1024;
  unsigned qp_access = kRemote;
  unsigned mr_access = kEverything;
  int mapping = MAP_PRIVATE;  // The daemon reaches shared memory by its address alone.
  uint32_t depth = 16;
  int cq_entries = 255;
  uint32_t send_psn = 10;
  uint8_t initiator_depth = 4;
  uint8_t responder_resources = 4;
  uint8_t timeout = 18;
  uint8_t rnr_retry = 7;
  bool srq = false;
  bool extended = false;  // It uses ibv_wr_* and ibv_start_poll.
  // What it is told of its peer, in place of the truth.
  uint32_t peer_qp = 0;
  uint8_t peer_gid_flips = 0;
  int gid = -1;
};

class End {
 public:
  explicit End(const Options& options);
  End(const End&) = delete;
  ~End();

  void Connect(const End& peer) const;

  uint64_t address() const { return reinterpret_cast<uintptr_t>(bytes); }
  ibv_sge Piece(uint32_t length, uint32_t offset = 0) const {
    return {address() + offset, length, mr->lkey};
  }
  // Signalled, and for the start of the peer's memory.
  ibv_send_wr Request(ibv_wr_opcode opcode, const End& peer, uint64_t wr_id = 7);
  int TryPost(ibv_send_wr request, ibv_sge piece) const;
  void Post(const ibv_send_wr& request, const ibv_sge& piece) const;
  void Receive(ibv_sge piece, uint64_t wr_id = 8) const;
  ibv_wc_status Next() const;
  // Posts, and waits for the completion.
  ibv_wc_status Run(const ibv_send_wr& request, const ibv_sge& piece) const;
  void AwaitError() const;

  ibv_mr* Register(unsigned access, bool in_other_domain = false);
  ibv_mw* Window(bool in_other_domain = false);
  void Deregister();

  const Options options;
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_cq* cq = nullptr;
  ibv_srq* srq = nullptr;
  ibv_qp* qp = nullptr;
  char* bytes = nullptr;
  ibv_mr* mr = nullptr;

 private:
  ibv_ah_attr RouteTo(const End& peer) const;
  uint32_t GidIndex() const;

  ibv_cq_ex* extended_cq_ = nullptr;
  ibv_pd* other_pd_ = nullptr;
  ibv_ah* ah_ = nullptr;
  std::vector<ibv_mr*> regions_;
  std::vector<ibv_mw*> windows_;
};

class Pair {
 public:
  explicit Pair(const Options& both = {}) : Pair(both, both) {}
  Pair(const Options& near, const Options& far);
  ~Pair();

  End a;
  End b;

 private:
  void ConnectIwarp();
  rdma_cm_id* Await(rdma_cm_event_type type) const;

  rdma_event_channel* channel_ = nullptr;
  std::vector<rdma_cm_id*> ids_;
};

}  // namespace buggy
