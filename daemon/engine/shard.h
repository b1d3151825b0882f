// Some devices, and everything that runs them. One thread at a time holds a shard: a worker, to
// move messages, or a gRPC thread, for a control verb.
#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/backstop.h"
#include "daemon/engine/cores.h"
#include "daemon/engine/errand_box.h"
#include "daemon/engine/shard_lock.h"
#include "daemon/engine/thread_group.h"
#include "daemon/engine/worker.h"
#include "daemon/fabric/poller.h"
#include "daemon/fabric/switchboard.h"
#include "daemon/verbs/observer.h"

namespace vrnic::daemon {

class Shard final : public Poller {
 public:
  // Holds the shard for a control verb, and then sees that a worker does what that left to do.
  class Hold {
   public:
    explicit Hold(Shard& shard);
    Hold(Hold&& other) noexcept : shard_(std::exchange(other.shard_, nullptr)) {}
    ~Hold();

    // Lets go of the shard while `blocking` runs.
    void StepAside(absl::FunctionRef<void()> blocking) const;

   private:
    Shard* shard_;
  };

  static absl::StatusOr<std::unique_ptr<Shard>> Create(uint32_t index,
                                                       const std::vector<uint32_t>& cpus,
                                                       Observer& observer);
  Shard(uint32_t index, size_t cores, Observer& observer);

  absl::Status Start();
  // Returns false if a thread is stuck in a client's memory. The shard must then not be destroyed.
  bool Stop();

  // The roaming one comes first.
  const std::vector<std::unique_ptr<Worker>>& workers() const { return workers_; }

  // As ErrandBox::Run, for a thread that holds no shard.
  bool RunErrand(ErrandBox::Step step, Instant deadline) {
    return errands_.Run(step, deadline, [this] { workers_.front()->Wake(); });
  }

  // The rest needs the shard held.

  // Returns the name by which workers report the doorbell's eventfds.
  uint64_t Add(Doorbell& doorbell);
  void Remove(uint64_t name);

  absl::Status Watch(int socket, Interest interest, Task& task) override;
  void Ignore(int socket) override;

  Scheduler& scheduler() { return scheduler_; }
  CopyQueue& copies() { return copies_; }
  Switchboard& switchboard() { return switchboard_; }
  Observer& observer() { return observer_; }

 private:
  friend class Worker;

  enum class Progress : uint8_t {
    kIdle,
    kWorked,
    kSeized,  // The caller holds the shard again, but another thread has taken its place.
  };

  void OnRung(uint64_t name);
  void Activate(Doorbell& doorbell);
  Progress Turn(Instant now, abi::Attention attention);
  bool RunCopies();
  // Makes sure that new work or a deadline will wake a worker. Returns false if there is work now.
  bool Rest(Instant now);
  void ArmTimer(Instant now);
  void OnSeized();
  void Acquire();
  void Release();

  Scheduler scheduler_;
  CopyQueue copies_;
  Switchboard switchboard_;
  Observer& observer_;
  Backstop backstop_;
  SpareCoreGauge gauge_;
  ErrandBox errands_;

  absl::flat_hash_map<uint64_t, Doorbell*> doorbells_;
  uint64_t next_name_ = Worker::kFirstDoorbell;
  std::vector<Doorbell*> active_;  // Those that each turn looks at.
  absl::flat_hash_map<int, Task*> sockets_;
  Instant nap_until_ = kNever;

  ipc::UniqueFd timer_;
  Instant timer_set_for_ = kNever;
  Worker* driver_ = nullptr;  // The worker that will take the next turn without being woken.
  bool handed_over_ = false;  // The roaming worker has been woken to spin.
  Instant last_worked_{};

  std::vector<std::unique_ptr<Worker>> workers_;
  ThreadGroup threads_;
  std::atomic<bool> stopping_ = false;
  ShardLock lock_;
};

}  // namespace vrnic::daemon
