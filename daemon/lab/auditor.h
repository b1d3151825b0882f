// Follows one client's verbs for the checks, while a reader is watching it.
#pragma once

#include "daemon/lab/ledger.h"

namespace vrnic::daemon {

// For one thread at a time. Each call needs the shard held, unless it says otherwise.
class Auditor {
 public:
  Auditor(Checks& checks, std::shared_ptr<ClientMemory> memory)
      : checks_(checks), ledger_(checks, std::move(memory)) {}

  // `asked` is what reached the daemon, before its own rounding.
  void OnCreated(const QueuePair& qp, const QpCapacity& asked);
  void OnCreated(const SharedReceiveQueue& srq);
  void OnModified(const QueuePair& qp);
  void OnDestroying(const Object& object);
  // `how` is such as "exited".
  void OnClosing(const Context& context, const char* how);

  // Turns the addresses of buffers into the client's own.
  static void Locate(const Context& context, std::span<abi::Note> notes);
  // No shard may be held.
  void Hear(const Context* context, std::span<const abi::Note> notes) {
    ledger_.Enter(context, notes);
  }

 private:
  // How many completions each queue can have waiting in a CQ.
  using Demands = absl::flat_hash_map<const Object*, uint64_t>;

  void Demand(const CompletionQueue& cq, const Object& queue, uint64_t completions);

  Checks& checks_;
  Ledger ledger_;
  absl::flat_hash_map<const Object*, Demands> demands_;  // By CQ.
};

}  // namespace vrnic::daemon
