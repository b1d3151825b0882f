#include "daemon/verbs/memory_window.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"
#include "daemon/verbs/queue_pair.h"

namespace vrnic::daemon {

absl::StatusOr<MemoryWindow*> MemoryWindow::Create(Context& context, ProtectionDomain& domain,
                                                   uint32_t type) {
  VRNIC_RETURN_IF_ERROR(context.Require(&Features::memory_windows, "memory windows"));
  if (type != 1 && type != 2) return Error(EINVAL, "a window's type is 1 or 2, not %d", type);
  return context.Make<MemoryWindow>(domain, type == 2);
}

MemoryWindow::MemoryWindow(Context& context, ProtectionDomain& domain, bool type_2)
    : Object(context, kKind),
      domain_(&domain),
      type_2_(type_2),
      grant_{.owner = this, .domain = &domain} {
  context.device().keys().Add(grant_);
}

MemoryWindow::~MemoryWindow() { context().device().keys().Remove(grant_); }

Fault MemoryWindow::Bind(const QueuePair& qp, const WindowBinding& binding) {
  MemoryWindow* window = Find(qp, binding.window);
  if (window == nullptr) return Fault::kBindUnknownKey;
  if (window->domain_.get() != &qp.domain()) return Fault::kBindForeign;
  if (window->type_2_ && window->bound_to_.get() != nullptr) return Fault::kBindState;
  if (binding.range.length == 0) {
    if (window->type_2_) return Fault::kBindNotPermitted;
    window->Unbind();
    window->grant_.key = binding.window;
    return Fault::kNone;
  }

  const Grant* region = qp.device().keys().FindByIndex(binding.range.key);
  if (region == nullptr || region->key != binding.range.key || region->region == nullptr ||
      region->owner->kind() != MemoryRegion::kKind) {
    return Fault::kBindUnknownKey;
  }
  if (region->domain != &qp.domain()) return Fault::kBindForeign;
  const bool writes =
      (binding.access & (Access::kRemoteWrite | Access::kRemoteAtomic)) != Access::kNone;
  const bool zero_based = Includes(binding.access, Access::kZeroBased);
  if (!Includes(region->access, Access::kBindWindow | (writes ? Access::kLocalWrite : Access{})) ||
      Includes(region->access, Access::kZeroBased) || (zero_based && !window->type_2_)) {
    return Fault::kBindNotPermitted;
  }
  if (Includes(binding.access, Access::kShielded) && !qp.context().Has(&Features::stag_rules)) {
    return Fault::kBindNotPermitted;
  }
  if (!region->Covers(binding.range.address, binding.range.length)) return Fault::kBindOutOfBounds;

  window->bound_to_ = Use(static_cast<MemoryRegion*>(region->owner));
  window->grant_ = {.owner = window,
                    .key = binding.window,
                    .domain = region->domain,
                    .only_qp = window->type_2_ ? qp.number() : Qpn{},
                    .access = binding.access,
                    .iova = zero_based ? 0 : binding.range.address,
                    .length = binding.range.length,
                    .region = region->region,
                    .region_offset = binding.range.address - region->iova};
  return Fault::kNone;
}

bool MemoryWindow::Invalidate(const QueuePair& qp, Key key) {
  MemoryWindow* window = Invalidatable(qp, key);
  if (window != nullptr) window->Unbind();
  return window != nullptr;
}

MemoryWindow* MemoryWindow::Find(const QueuePair& qp, Key key) {
  const Grant* grant = qp.device().keys().FindByIndex(key);
  if (grant == nullptr || grant->owner->kind() != kKind) return nullptr;
  return static_cast<MemoryWindow*>(grant->owner);
}

MemoryWindow* MemoryWindow::Invalidatable(const QueuePair& qp, Key key) {
  MemoryWindow* window = Find(qp, key);
  if (window == nullptr || !window->type_2_ || window->key() != key ||
      window->domain_.get() != &qp.domain()) {
    return nullptr;
  }
  const Qpn bound_by = window->grant_.only_qp;
  return bound_by == Qpn{} || bound_by == qp.number() ? window : nullptr;
}

void MemoryWindow::Unbind() {
  bound_to_ = {};
  grant_.region = nullptr;
  grant_.only_qp = {};
}

}  // namespace vrnic::daemon
