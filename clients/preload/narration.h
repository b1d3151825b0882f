// What the wrappers tell the daemon of posts and polls (proto/abi/notes.h). Each call takes the
// lock by itself, and never holds it while it calls the provider.
#pragma once

#include <infiniband/verbs.h>

#include <span>

#include "proto/abi/notes.h"

namespace vrnic::preload {

struct File;

// What is known of an extended QP's requests since wr_start.
struct NarratedQp {
  ibv_qp_ex provider;  // For its functions.
  uint64_t first_wr_id;
  uint32_t requests;
  uint32_t untold;
  abi::Note notes[abi::kMostNotes];
};

// For a client that is being checked. They come before the provider's own function, since another
// thread may poll the completion at once. `queue` is as in a Note.
void NarrateSends(const File& file, const ibv_qp& qp, const ibv_send_wr* requests);
void NarrateReceives(const File& file, abi::Note::Kind kind, uint32_t queue,
                     const ibv_recv_wr* requests);
// These two call the provider's function themselves.
int NarrateBind(const File& file, ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind);
int NarrateBuiltSends(const File& file, ibv_qp_ex* qp);

void NarratePolled(const File& file, std::span<const ibv_wc> completions);
// The completion at which the CQ's poll stands.
void NarratePolled(const File& file, ibv_cq_ex* cq);

// Wraps the functions that build what NarrateBuiltSends tells.
void NarrateExtended(NarratedQp& narrated, ibv_qp_ex& qp);

// For any client. The provider has refused the requests from `refused` on.
void NarrateRefusal(const File& file, const ibv_qp& qp, const ibv_send_wr* requests,
                    const ibv_send_wr* refused, int error);
// `qp` is null for an SRQ.
void NarrateRefusal(const File& file, const ibv_qp* qp, uint32_t queue, const ibv_recv_wr* requests,
                    const ibv_recv_wr* refused, int error);

}  // namespace vrnic::preload
