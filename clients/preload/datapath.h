// The only part of the library on the datapath. A provider rings a card by storing to a register,
// which no other process can notice. So the functions that libibverbs calls through an ibv_context
// are wrapped, to ring the daemon's doorbell too. The wrappers take no lock and allocate nothing.
#pragma once

#include <infiniband/verbs.h>

#include "proto/abi/agent.h"
#include "proto/ipc/doorbell_ringer.h"

namespace vrnic::preload {

struct File;

// The provider's functions for one extended queue.
union QueueFunctions {
  struct {
    void (*start)(ibv_qp_ex*);
    int (*complete)(ibv_qp_ex*);
  } send;
  int (*start_poll)(ibv_cq_ex*, ibv_poll_cq_attr*);
};

// What the wrappers need for one context.
struct Datapath {
  ipc::DoorbellRinger doorbell;
  QueueFunctions* queues = nullptr;  // By doorbell slot.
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

}  // namespace vrnic::preload
