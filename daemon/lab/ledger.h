// The work requests that one client has posted, from the post until it polls their completions.
// So a check depends on the order of the program's own calls, and not on the daemon's speed.
#pragma once

#include <deque>
#include <map>
#include <span>

#include "absl/container/inlined_vector.h"
#include "daemon/lab/checks.h"
#include "daemon/verbs/memory_region.h"
#include "proto/abi/notes.h"

namespace vrnic::daemon {

// For one thread at a time.
class Ledger {
 public:
  // A buffer's note has this in place of an address if its key is wrong, or names a page list.
  static constexpr uint64_t kNowhere = UINT64_MAX;

  Ledger(Checks& checks, std::shared_ptr<ClientMemory> memory)
      : checks_(checks), memory_(std::move(memory)) {}

  // These need the shard held. `depth` is the max_send_wr that the program asked for.
  void Open(const QueuePair& qp, uint32_t depth);
  void Open(const SharedReceiveQueue& srq);
  void Clear(const QueuePair& qp);
  // For a QP or an SRQ.
  void Close(const Object& queue);
  void CheckUnused(const MemoryRegion& mr);

  // It reads the client's memory, which can block, so no shard may be held. `context` is only a
  // name, and the addresses are the client's own.
  void Enter(const Context* context, std::span<const abi::Note> notes);

 private:
  struct Buffer {
    uint64_t address;
    uint32_t length;
    Key key;
    std::optional<size_t> fingerprint;  // Nothing if it could not be read.
  };

  struct Request {
    uint64_t wr_id;
    bool signalled;
    bool fetches;
    absl::InlinedVector<Buffer, 1> buffers;
  };

  struct Queue {
    Subject subject;
    std::string name;
    uint32_t depth = 0;
    bool signal_all = false;
    bool datagrams = false;
    bool anonymous = false;  // The completions of its receives may not name it.
    uint32_t send_cq = 0;    // Handles.
    uint32_t receive_cq = 0;
    std::optional<uint32_t> srq;
    std::deque<Request> sends;
    std::deque<Request> receives;
  };

  // The context, the kind, and a QP's number or an SRQ's handle.
  using QueueName = std::tuple<const Context*, ObjectKind, uint32_t>;

  struct Posted {
    uint64_t end;
    uint64_t wr_id;
    uint32_t count;
  };

  Queue* Find(const Context* context, ObjectKind kind, uint32_t number);
  // The queue that has the receives of `qp`.
  Queue& ReceiverOf(const Context* context, Queue& qp);
  Queue* FindCompleted(const Context* context, const abi::Note& note);

  void PostSend(Queue& queue, const abi::Note& note, std::span<const abi::Note> buffers);
  void PostReceive(Queue& queue, const abi::Note& note, std::span<const abi::Note> buffers);
  void Withdraw(Queue& queue, const abi::Note& note);
  void Complete(const Context* context, const abi::Note& note);
  void CompleteAnonymous(const Context* context, const abi::Note& note);
  void CompleteSends(Queue& queue, uint64_t wr_id);
  void CompleteReceive(Queue& queue, uint64_t wr_id);
  void Release(const Request& receive);
  void Forget(Queue& queue);

  // `refused` requests have just found no room.
  void CheckSignalling(const Queue& queue, size_t refused);
  void CheckBuffers(const Queue& queue, const Request& send);
  std::optional<size_t> Fingerprint(const Buffer& buffer) const;
  void Report(Check check, const Queue& queue, uint64_t wr_id, std::string text);

  Checks& checks_;
  const std::shared_ptr<ClientMemory> memory_;
  std::map<QueueName, Queue> queues_;
  std::map<uint64_t, Posted> receive_buffers_;  // By address.
  size_t entries_ = 0;                          // Requests and their buffers.
};

}  // namespace vrnic::daemon
