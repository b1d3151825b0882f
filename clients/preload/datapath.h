// The only part of the library on the datapath. A provider rings a card by storing to a register,
// which no other process can notice. So the functions that libibverbs calls through an ibv_context
// are wrapped, to ring the daemon's doorbell too. The wrappers take no lock and allocate nothing,
// except to tell the daemon of a call (narration.h).
#pragma once

#include <infiniband/verbs.h>

#include "clients/preload/narration.h"
#include "proto/abi/agent.h"
#include "proto/ipc/doorbell_ringer.h"

namespace vrnic::preload {

// What the wrappers need for one CQ or QP.
struct WrappedQueue {
  // The provider's functions, if the queue is an extended one.
  void (*start_sends)(ibv_qp_ex*);
  int (*complete_sends)(ibv_qp_ex*);
  int (*start_poll)(ibv_cq_ex*, ibv_poll_cq_attr*);
  int (*next_poll)(ibv_cq_ex*);

  void* to_wrap;  // The extended queue, until its functions have been wrapped.
  uint32_t* arm_record;
  bool told_refusal;
};

// What the wrappers need for one context.
struct Datapath {
  ipc::DoorbellRinger doorbell;
  WrappedQueue* queues = nullptr;    // By doorbell slot.
  uint32_t** srq_records = nullptr;  // By handle, if the provider keeps none.
  NarratedQp* narrated = nullptr;    // By doorbell slot. Null unless the client is being checked.
  ibv_context_ops provider{};
};

// Claims the doorbell of a new context. Returns an errno, or 0.
int OpenDatapath(Datapath& datapath, const abi::AgentAnswer& answer);
void CloseDatapath(Datapath& datapath);

// Wraps the functions of a context, if it is one of vrnic's.
void WrapContext(ibv_context* context);

// Wraps those of a queue that `file` has just made, and of its context. Does nothing for a program
// that speaks to the file without libibverbs.
void WrapQueue(File& file, abi::ObjectId id, const abi::NewQueue& queue);
// Does what WrapQueue had to leave until the provider had finished making the queue.
void WrapExtendedQueue(Datapath& datapath, abi::ObjectId id);
// The object has been destroyed.
void ForgetQueue(Datapath& datapath, abi::ObjectId id);

// Whether a write() is only a provider's way of ringing from within a wrapper, which will ring for
// it. Makes no system call.
bool IsDoorbellWrite(int fd, const void* bytes, size_t size);

}  // namespace vrnic::preload
