// A fault that has been added: whom it touches, when it fires, and how often it has.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "daemon/lab/fault_spec.h"
#include "daemon/verbs/client_identity.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

// A packet, a call, a work request or an object, as selectors see it. A selector never chooses what
// is missing here.
struct FaultSubject {
  static FaultSubject Of(const QueuePair& qp, std::optional<FaultOpcode> opcode = std::nullopt);

  const ClientIdentity* client = nullptr;
  std::optional<Qpn> qp;
  uint32_t port = 0;
  std::optional<FaultOpcode> opcode;
  const Gid* peer = nullptr;
};

// Safe to use from any thread. The devices of all shards share its counts.
class InjectedFault {
 public:
  enum class State : uint8_t { kScheduled, kActive, kEnded };

  struct Terms {
    uint64_t run = 0;    // That it is confined to.
    uint32_t owner = 0;  // The client that it ends with.
    Instant begins = Instant::min();
    Instant ends = kNever;
  };

  InjectedFault(uint32_t id, FaultSpec spec, const Terms& terms);

  bool Concerns(const DeviceDescription& device) const;
  bool Covers(const ClientIdentity* client) const;
  // Its device aside.
  bool Covers(const FaultSubject& subject) const;

  // Counts a subject that it covers, and says whether it fires on that.
  bool Draw(Instant now);
  // From 0 to 1, and the same for the same seed and hit.
  double Chance() const;
  bool CanFire(Instant now) const;
  void End() { ends_ = Instant::min(); }

  // A fault of a device or a context fires either by itself, or on a work request.
  bool awaits_work() const { return awaits_work_; }
  void AwaitWork() { awaits_work_ = true; }
  // It has taken a port or an address, or given one back.
  void CountHeld(int change) { held_ += change; }

  uint32_t id() const { return id_; }
  const FaultSpec& spec() const { return spec_; }
  uint64_t run() const { return run_; }
  uint32_t owner() const { return owner_; }
  Instant ready_at() const { return ready_at_; }
  Instant ends() const { return ends_; }
  uint64_t seen() const { return seen_; }
  uint64_t hits() const { return hits_; }
  State StateAt(Instant now) const;

 private:
  double ChanceAt(uint64_t ordinal) const;

  const uint32_t id_;
  const FaultSpec spec_;
  const uint64_t run_;
  const uint32_t owner_;
  const Instant begins_;
  std::atomic<Instant> ready_at_;  // When it begins, or when a flap is over.
  std::atomic<Instant> ends_;
  std::atomic<uint64_t> seen_ = 0;
  std::atomic<uint64_t> hits_ = 0;
  std::atomic<int> held_ = 0;
  std::atomic<bool> awaits_work_;
};

using InjectedFaults = std::vector<std::shared_ptr<InjectedFault>>;

// Whether `word` is the name or the decimal id.
inline bool IsNameOrId(const std::string& word, const std::string& name, uint32_t id) {
  return word == name || word == std::to_string(id);
}

}  // namespace vrnic::daemon
