#include "daemon/verbs/memory_region.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

absl::StatusOr<MemoryRegion*> MemoryRegion::Create(Context& context, const Spec& spec) {
  VRNIC_RETURN_IF_ERROR(Check(spec));
  return context.Make<MemoryRegion>(spec);
}

MemoryRegion::MemoryRegion(Context& context, const Spec& spec) : Object(context, kKind) {
  grant_.owner = this;
  Apply(spec);
  context.device().keys().Add(grant_);
}

MemoryRegion::~MemoryRegion() { context().device().keys().Remove(grant_); }

absl::Status MemoryRegion::Reregister(const Spec& spec) {
  if (in_use()) return Error(EBUSY, "a window is still bound to the memory region");
  VRNIC_RETURN_IF_ERROR(Check(spec));
  Apply(spec);
  return absl::OkStatus();
}

absl::Status MemoryRegion::Check(const Spec& spec) {
  if ((spec.access & (Access::kRemoteWrite | Access::kRemoteAtomic)) != Access::kNone &&
      !Includes(spec.access, Access::kLocalWrite)) {
    return Error(EINVAL, "remote write and remote atomic access need local write access too");
  }
  if ((spec.iova ^ static_cast<uint64_t>(spec.region->start())) % kPageBytes != 0) {
    return Error(EINVAL, "iova %#x must have the same offset in its page as address %#x", spec.iova,
                 static_cast<uint64_t>(spec.region->start()));
  }
  if (spec.iova + (spec.region->length() - 1) < spec.iova) {
    return Error(EINVAL, "a region at iova %#x would wrap round the address space", spec.iova);
  }
  return absl::OkStatus();
}

void MemoryRegion::Apply(const Spec& spec) {
  domain_ = Use(spec.domain);
  region_ = spec.region;
  iova_ = spec.iova;
  grant_.domain = spec.domain;
  grant_.access = spec.access;
  grant_.iova = Includes(spec.access, Access::kZeroBased) ? 0 : spec.iova;
  grant_.length = region_->length();
  grant_.region = region_.get();
}

}  // namespace vrnic::daemon
