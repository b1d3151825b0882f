#include "daemon/verbs/memory_region.h"

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

absl::StatusOr<MemoryRegion*> MemoryRegion::Create(Context& context, const Spec& spec) {
  VRNIC_RETURN_IF_ERROR(Check(context, spec));
  return context.Make<MemoryRegion>(spec);
}

MemoryRegion::MemoryRegion(Context& context, const Spec& spec) : Object(context, kKind) {
  grant_.owner = this;
  Apply(spec);
  context.device().keys().Add(grant_);
}

MemoryRegion::~MemoryRegion() {
  Charge(0);
  context().device().keys().Remove(grant_);
}

void MemoryRegion::Charge(uint64_t bytes) {
  context().identity().account->Add(Quota::kRegisteredBytes,
                                    bytes - std::exchange(charged_, bytes));
}

absl::Status MemoryRegion::Reregister(const Spec& spec) {
  VRNIC_RETURN_IF_ERROR(context().Require(&Features::reregistration, "re-registration"));
  if (source_ != Source::kRange && source_ != Source::kPageList) {
    return Error(EINVAL, "only a region of a range or of a page list can be re-registered");
  }
  if (in_use()) return Error(EBUSY, "a window is still bound to the memory region");
  VRNIC_RETURN_IF_ERROR(Check(context(), spec));
  Apply(spec);
  return absl::OkStatus();
}

bool MemoryRegion::CanInvalidate() const {
  if (in_use() || source_ == Source::kAddressSpace) return false;
  return source_ == Source::kWorkRequest || source_ == Source::kOtherKeys ||
         context().Has(&Features::stag_rules);
}

std::vector<std::shared_ptr<Region>> MemoryRegion::Regions() const {
  if (region_ == nullptr) return {};
  return {region_};
}

absl::Status MemoryRegion::Check(const Context& context, const Spec& spec) {
  const Device& device = context.device();
  if (spec.source == Source::kAddressSpace) {
    if (!context.format().is_native()) {
      return Error(EOPNOTSUPP, "%s offers the DMA region only through libvrnic", device.name());
    }
    if (Includes(Access::kLocalWrite, spec.access)) return absl::OkStatus();
    return Error(EINVAL, "a region of the whole address space is for local access alone");
  }
  if (spec.source == Source::kPageList) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::stag_rules, "registration from a page list"));
  }
  if (spec.source == Source::kDescriptor) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::dmabuf, "registration from a descriptor"));
  }
  if (Includes(spec.access, Access::kOnDemand)) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::on_demand_paging, "on-demand paging"));
  }
  if (Includes(spec.access, Access::kOnDemand) != spec.region->on_demand()) {
    return Error(EINVAL, "on-demand paging is for a range, and changes only together with it");
  }
  if (Includes(spec.access, Access::kShielded)) {
    VRNIC_RETURN_IF_ERROR(context.Require(&Features::stag_rules, "shielded keys"));
  }
  const uint64_t pages = PagesSpanned(spec.iova, spec.region->length());
  if (const uint32_t most = device.limits().max_mr_pages; most != 0 && pages > most) {
    return Error(EINVAL, "a region of %s has at most %d pages, not %d", device.name(), most, pages);
  }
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
  source_ = spec.source;
  domain_ = Use(spec.domain);
  region_ = spec.region;
  iova_ = spec.iova;
  grant_.domain = spec.domain;
  grant_.access = spec.access;
  grant_.iova = Includes(spec.access, Access::kZeroBased) ? 0 : spec.iova;
  grant_.length = region_ != nullptr ? region_->length() : 0;
  grant_.region = region_.get();
}

}  // namespace vrnic::daemon
