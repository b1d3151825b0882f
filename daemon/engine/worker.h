// A thread that runs a shard when it is woken. docs/architecture.md says why there are several.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "daemon/verbs/scheduler.h"
#include "proto/ipc/unique_fd.h"

namespace vrnic::daemon {

class Shard;

// A pinned worker serves the clients that ring from its core, and sleeps as soon as it is done. The
// roaming worker has the timer, and spins while traffic is dense and a core is spare.
class Worker {
 public:
  // Names of what a worker listens to.
  static constexpr uint64_t kNobody = 0;
  static constexpr uint64_t kFirstDoorbell = 1;
  static constexpr uint64_t kFirstSocket = uint64_t{1} << 63;

  static absl::StatusOr<std::unique_ptr<Worker>> Create(Shard& shard, std::optional<uint32_t> cpu);
  Worker(Shard& shard, std::optional<uint32_t> cpu) : shard_(shard), cpu_(cpu) {}

  bool Start();
  // Starts another thread in place of the one that is stuck. Needs the shard held.
  void Replace() { threads_ += Start() ? 1 : 0; }
  void Wake();

  // Each write to `fd` wakes the worker. It is never read, so a client cannot make the worker wait.
  absl::Status Listen(int fd, uint64_t name, bool for_room_too = false);
  void Ignore(int fd);

  std::optional<uint32_t> cpu() const { return cpu_; }

 private:
  void Run();
  // Takes turns until there is nothing to do. Returns false if the shard was seized from it.
  bool Drive();
  void CollectRings();
  bool HandOver(Instant now);

  Shard& shard_;
  std::optional<uint32_t> cpu_;
  ipc::UniqueFd epoll_;
  ipc::UniqueFd alarm_;
  uint32_t threads_ = 1;  // Counting those that are stuck.
};

}  // namespace vrnic::daemon
