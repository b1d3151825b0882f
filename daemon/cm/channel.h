// An rdma_cm event channel: a queue, and a descriptor that is readable exactly while it has an
// event.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/cm/connector.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

// What the channels of one client share.
struct CmOwner {
  uint64_t namespace_id = 0;
  bool privileged = false;                      // It may bind the ports below 1024.
  size_t load = 0;                              // Its ids, memberships and waiting events.
  std::map<uint32_t, SocketAddress> listeners;  // By id, to be shown to people.
  CmCaller caller;
};

struct QueuedCmEvent {
  uint32_t id = 0;      // Whose event it is: for a request, the listener's.
  uint32_t handle = 0;  // What it names: that id, a request's new id, or a membership.
  uint64_t cookie = 0;
  QpType qp_type{};
  CmEvent event;
};

class CmChannel {
 public:
  // Sets `descriptor` to the client's.
  static absl::StatusOr<std::unique_ptr<CmChannel>> Create(CmOwner& owner,
                                                           ipc::UniqueFd& descriptor);
  explicit CmChannel(CmOwner& owner) : owner_(owner) {}

  CmOwner& owner() const { return owner_; }

  // None of these blocks.
  void Post(QueuedCmEvent event);
  std::optional<QueuedCmEvent> Take();
  std::vector<QueuedCmEvent> Withdraw(absl::FunctionRef<bool(const QueuedCmEvent&)> matches);

  // Ends each of the client's own calls on the channel, with no lock held that others need: it
  // blocks for as long as the client is inside a read of the descriptor into memory that is stuck.
  void Settle();

 private:
  CmOwner& owner_;
  std::deque<QueuedCmEvent> events_;
  // A socket pair, which holds one byte while there are events, and those that Settle has yet to
  // take out. The client shares `reader_`.
  ipc::UniqueFd writer_;
  ipc::UniqueFd reader_;
  std::atomic<uint32_t> spare_tokens_ = 0;
};

}  // namespace vrnic::daemon
