#pragma once

#include "daemon/verbs/memory_region.h"

namespace vrnic::daemon {

class QueuePair;

// A type 1 window serves any QP of its domain, and is bound again at will. A type 2 window (2B in
// the specification) serves only the QP that bound it, and must be invalidated between binds.
class MemoryWindow final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kMw;

  static absl::StatusOr<MemoryWindow*> Create(Context& context, ProtectionDomain& domain,
                                              uint32_t type);

  // These carry out work requests that `qp` sent or received.
  static Fault Bind(const QueuePair& qp, const WindowBinding& binding);
  static bool Invalidate(const QueuePair& qp, Key key);
  static bool CanInvalidate(const QueuePair& qp, Key key) { return Invalidatable(qp, key); }

  MemoryWindow(Context& context, ProtectionDomain& domain, bool type_2);
  ~MemoryWindow() override;

  Key key() const { return grant_.key; }

 private:
  static MemoryWindow* Find(const QueuePair& qp, Key key);
  static MemoryWindow* Invalidatable(const QueuePair& qp, Key key);
  void Unbind();

  Use<ProtectionDomain> domain_;
  bool type_2_;
  Use<MemoryRegion> bound_to_;
  Grant grant_;
};

}  // namespace vrnic::daemon
