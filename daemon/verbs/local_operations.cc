#include "daemon/verbs/local_operations.h"

#include "daemon/verbs/device.h"
#include "daemon/verbs/fast_region.h"
#include "daemon/verbs/indirect_key.h"
#include "daemon/verbs/memory_window.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {
namespace {

// Null unless `qp` may invalidate the key.
const Grant* FindInvalidatable(const QueuePair& qp, Key key) {
  const Grant* grant = qp.device().keys().FindByIndex(key);
  if (grant == nullptr || grant->key != key || grant->domain != &qp.domain()) return nullptr;
  const bool allowed = grant->owner->kind() == MemoryRegion::kKind
                           ? static_cast<const MemoryRegion*>(grant->owner)->CanInvalidate()
                           : MemoryWindow::CanInvalidate(qp, key);
  return allowed ? grant : nullptr;
}

Fault InvalidateKey(const QueuePair& qp, Key key) {
  const Grant* grant = FindInvalidatable(qp, key);
  if (grant == nullptr) return Fault::kLocalInvalidate;
  if (grant->owner->kind() == MemoryRegion::kKind) {
    static_cast<MemoryRegion*>(grant->owner)->Invalidate();
  } else {
    MemoryWindow::Invalidate(qp, key);
  }
  return Fault::kNone;
}

Fault ConfigureKey(const QueuePair& qp, const WorkRequest& request) {
  KeyConfiguration configuration;
  const Fault fault = qp.send_ring()->DecodeConfiguration(request, configuration);
  if (fault != Fault::kNone) return fault;
  return IndirectKey::Configure(qp.device().keys(), qp.domain(), std::move(configuration));
}

}  // namespace

Fault PerformLocally(const QueuePair& qp, const WorkRequest& request) {
  switch (request.opcode) {
    case Opcode::kBindWindow:
      if (qp.switches().no_bind) return Fault::kSwitchedOff;
      // On mlx5 only the key tells a bind from a list of one entry.
      if (IndirectKey::Find(qp.device().keys(), request.binding.window) == nullptr) {
        return MemoryWindow::Bind(qp, request.binding);
      }
      return ConfigureKey(qp, request);
    case Opcode::kConfigureKey:
      return ConfigureKey(qp, request);
    case Opcode::kRegister:
      if (qp.switches().no_fast_registration) return Fault::kSwitchedOff;
      return FastRegion::Register(qp.device().keys(), qp.domain(), request.binding);
    case Opcode::kLocalInvalidate:
      return InvalidateKey(qp, request.invalidate);
    case Opcode::kWait:
    case Opcode::kEnableSends:
    case Opcode::kEnableReceives:
      return PerformAcrossChannels(qp, request);
    default:
      return Fault::kNone;
  }
}

Fault CheckRemoteInvalidation(const QueuePair& qp, Key key) {
  const Grant* grant = FindInvalidatable(qp, key);
  if (grant == nullptr) return Fault::kRemoteInvalidate;
  return Includes(grant->access, Access::kShielded) ? Fault::kRemoteShielded : Fault::kNone;
}

void InvalidateRemotely(const QueuePair& qp, Key key) {
  if (CheckRemoteInvalidation(qp, key) == Fault::kNone) InvalidateKey(qp, key);
}

}  // namespace vrnic::daemon
