#include "daemon/control/fault_host.h"

#include <spdlog/spdlog.h>

#include "daemon/control/device_manager.h"
#include "daemon/control/fault_checks.h"
#include "daemon/lab/device_faults.h"
#include "daemon/lab/fault_effects.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kMostFaults = 1024;
// An owner that leaves in order clears its faults itself.
constexpr Duration kOwnerLookInterval = std::chrono::milliseconds(100);

bool FiresByItself(const InjectedFault& fault) {
  return fault.spec().family() >= FaultFamily::kContext && !fault.awaits_work();
}

}  // namespace

FaultHost::FaultHost(Inventory& inventory, ClientRegistry& clients, CmHost& cm)
    : inventory_(inventory), clients_(clients), cm_(cm), thread_(&FaultHost::Run, this) {}

FaultHost::~FaultHost() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    Remove(All());
  }
  inbox_->Interrupt();
  thread_.join();
}

absl::StatusOr<InjectedFaults> FaultHost::Add(const std::vector<Order>& orders, uint64_t run,
                                              uint32_t owner) {
  const std::lock_guard lock(mutex_);
  if (faults_.size() + orders.size() > kMostFaults) {
    return Error(ENOSPC, "vrnicd holds %d faults at most; clear some", kMostFaults);
  }
  const Devices devices = inventory_.AllDevices();
  const Instant now = Clock::now();
  InjectedFaults added;
  for (const Order& order : orders) {
    absl::StatusOr<FaultSpec> spec = FaultSpec::Parse(order.spec);
    absl::Status status = spec.status();
    if (spec.ok()) {
      InjectedFault::Terms terms{run, owner};
      if (order.at != Duration()) terms.begins = now + order.at;
      if (order.until) terms.ends = now + *order.until;
      added.push_back(
          std::make_shared<InjectedFault>(added_ + added.size() + 1, *std::move(spec), terms));
      status = CheckFaultCanFire(*added.back(), devices);
    }
    if (status.ok()) continue;
    return Error(ErrnoOf(status), "%s: %s",
                 order.origin.empty() ? order.spec.substr(0, 100) : order.origin, status.message());
  }

  added_ += added.size();
  for (const auto& fault : added) spdlog::info("fault {} is {}", fault->id(), fault->spec().text);
  InjectedFaults faults = faults_;
  faults.insert(faults.end(), added.begin(), added.end());
  Arm(faults);
  Advance();
  inbox_->Interrupt();
  return added;
}

absl::StatusOr<InjectedFaults> FaultHost::Clear(const std::vector<uint32_t>& ids) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t id : ids) {
    if (std::ranges::find(faults_, id, &InjectedFault::id) != faults_.end()) continue;
    return Error(ENOENT, "there is no fault %d; `vrnic fault list` has the ids", id);
  }
  InjectedFaults cleared = faults_;
  std::erase_if(cleared, [&](const auto& fault) {
    return !ids.empty() && std::ranges::count(ids, fault->id()) == 0;
  });
  Remove(cleared);
  return cleared;
}

InjectedFaults FaultHost::All() const {
  const std::lock_guard lock(list_mutex_);
  return faults_;
}

void FaultHost::ArmNewDevices() {
  const std::lock_guard lock(mutex_);
  const auto is_armed = [this](const auto& device) {
    return armed_.contains(device->description().id);
  };
  if (!std::ranges::all_of(inventory_.AllDevices(), is_armed)) Arm(All());
}

void FaultHost::Arm(const InjectedFaults& faults) {
  {
    const std::lock_guard lock(list_mutex_);
    faults_ = faults;
  }
  std::erase_if(armed_, [](const auto& device) { return device.second.expired(); });
  for (const auto& device : inventory_.AllDevices()) armed_[device->description().id] = device;
  for (const auto& [id, known] : armed_) {
    if (const std::shared_ptr<HostedDevice> device = known.lock()) {
      const Shard::Hold hold(device->shard());
      device->faults().Arm(faults, inbox_);
    }
  }
}

void FaultHost::Remove(const InjectedFaults& cleared) {
  if (cleared.empty()) return;
  InjectedFaults left = faults_;
  for (const std::shared_ptr<InjectedFault>& fault : cleared) {
    fault->End();
    std::erase(left, fault);
    if (fault->hits() == 0) {
      spdlog::warn("fault {} never fired: {}", fault->id(), fault->spec().text);
    }
  }
  Arm(left);
  outages_.Mend(Clock::now());
}

void FaultHost::RemoveOrphans() {
  InjectedFaults orphans = faults_;
  std::erase_if(orphans, [](const auto& fault) { return fault->owner() == 0; });
  if (orphans.empty()) return;
  for (const auto& client : clients_.All()) {
    std::erase_if(orphans,
                  [&](const auto& fault) { return fault->owner() == client->identity().id; });
  }
  Remove(orphans);
}

void FaultHost::Run() {
  for (Instant deadline = kNever;;) {
    const std::vector<FiredFault> waiting = inbox_->Await(deadline);
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    outages_.Mend(Clock::now());
    for (const FiredFault& fired : waiting) TakeEffect(fired);
    RemoveOrphans();
    deadline = Advance();
  }
}

Instant FaultHost::Advance() {
  Instant next = kNever;
  const Instant now = Clock::now();
  outages_.Mend(now);
  for (const std::shared_ptr<InjectedFault>& fault : faults_) {
    if (FiresByItself(*fault) && fault->CanFire(now)) FireByItself(fault);
    if (FiresByItself(*fault) && fault->ready_at() > now) next = std::min(next, fault->ready_at());
    if (fault->owner() != 0) next = std::min(next, now + kOwnerLookInterval);
  }
  return std::min(next, outages_.deadline());
}

// All that it strikes at once is one hit. Only a flap goes on by itself.
void FaultHost::FireByItself(const std::shared_ptr<InjectedFault>& fault) {
  bool struck = false;
  for (const auto& device : inventory_.AllDevices()) {
    if (!fault->Concerns(device->description())) continue;
    struck = Strike(fault, device, std::nullopt) || struck;
  }
  // It counts even if its time has run out meanwhile.
  if (struck) fault->Draw(std::min(Clock::now(), fault->ends() - Duration(1)));
  if (!struck || fault->spec().kind() != FaultKind::kPortFlap) fault->AwaitWork();
}

void FaultHost::TakeEffect(const FiredFault& fired) {
  if (fired.fault->spec().kind() == FaultKind::kCompletion) {
    for (const auto& device : inventory_.AllDevices()) {
      const Shard::Hold hold(device->shard());
      StrikePeer(device->device(), fired);
    }
    return;
  }
  const auto known = armed_.find(fired.device);
  const auto device = known != armed_.end() ? known->second.lock() : nullptr;
  if (device == nullptr) return;
  if (!device->removed()) Strike(fired.fault, device, fired.qp);
  const Shard::Hold hold(device->shard());
  device->faults().Resume(fired.qp);
}

bool FaultHost::Strike(const std::shared_ptr<InjectedFault>& fault,
                       const std::shared_ptr<HostedDevice>& hosted, std::optional<Qpn> trigger) {
  if (fault->spec().kind() == FaultKind::kRemove) {
    PullOut(*hosted, cm_);
    return true;
  }
  const Shard::Hold hold(hosted->shard());
  Device& device = hosted->device();
  QueuePair* qp = trigger ? device.qps().Find(static_cast<uint32_t>(*trigger)) : nullptr;
  if (trigger && qp == nullptr) return false;
  if (fault->spec().family() == FaultFamily::kContext) return StrikeObjects(device, *fault, qp);
  return outages_.Begin(fault, hosted, qp != nullptr ? qp->attributes().port : fault->spec().port);
}

}  // namespace vrnic::daemon
