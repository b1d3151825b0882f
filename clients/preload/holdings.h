// The memory that each verbs object holds: the range of an MR, or the ring and record of a queue.
// A page stays in its segment for as long as any holding has it.
#pragma once

#include "proto/abi/agent.h"

namespace vrnic::preload {

struct File;
struct Holding;

// Memory that was prepared for a command. It is released again unless the command succeeds.
class PendingMemory {
 public:
  explicit PendingMemory(File& file) : file_(file) {}
  PendingMemory(const PendingMemory&) = delete;
  PendingMemory& operator=(const PendingMemory&) = delete;
  ~PendingMemory();

  // Checks the range of one of `answer`'s needs, moves what must or may be moved, and adds its
  // extents to `call`. Returns an errno, or 0.
  int Acquire(const abi::AgentAnswer& answer, const abi::MemoryNeed& need, abi::AgentCall& call);

  // Each range replaces what the object held in the same role.
  void GiveTo(abi::ObjectId object);

 private:
  File& file_;
  Holding* holdings_[abi::MemoryNeed::kRoles] = {};
};

void ReleaseObject(const File& file, abi::ObjectId object);
void ReleaseAll(const File& file);

// For the child of a fork, whose pages have all become private.
void ForgetHoldings();

}  // namespace vrnic::preload
