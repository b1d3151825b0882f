#include "daemon/verbs/fast_region.h"

#include <functional>

#include "daemon/verbs/context.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {

absl::StatusOr<FastRegion*> FastRegion::Create(Context& context, ProtectionDomain& domain,
                                               const PageList& list) {
  VRNIC_RETURN_IF_ERROR(context.Require(&Features::fast_registration, "fast registration"));
  const Device& device = context.device();
  if (list.max_pages == 0 || list.max_pages > device.limits().max_fast_reg_pages) {
    return Error(EINVAL, "a fast registration on %s has 1 to %d pages, not %d", device.name(),
                 device.limits().max_fast_reg_pages, list.max_pages);
  }
  if (list.entries.count() < list.max_pages) {
    return Error(EINVAL, "the page list has room for %d pages, not %d", list.entries.count(),
                 list.max_pages);
  }
  return context.Make<FastRegion>(domain, list);
}

FastRegion::FastRegion(Context& context, ProtectionDomain& domain, PageList list)
    : MemoryRegion(context, {.domain = &domain, .source = Source::kWorkRequest}),
      list_(std::move(list)) {}

Fault FastRegion::Register(const KeyTable& keys, const ProtectionDomain& domain,
                           const WindowBinding& request) {
  const Grant* grant = keys.FindByIndex(request.window);
  if (grant == nullptr || grant->owner->kind() != kKind ||
      static_cast<const MemoryRegion*>(grant->owner)->source() != Source::kWorkRequest) {
    return Fault::kRegisterUnknownKey;
  }
  if (grant->domain != &domain) return Fault::kRegisterForeign;
  if (grant->region != nullptr) return Fault::kRegisterState;
  return static_cast<FastRegion*>(grant->owner)->Map(request);
}

Fault FastRegion::Map(const WindowBinding& request) {
  const Sge& range = request.range;
  const auto skipped = static_cast<uint32_t>(range.address % kPageBytes);
  if (range.length == 0 || PagesSpanned(skipped, range.length) > list_.max_pages) {
    return Fault::kRegisterPageList;
  }
  std::vector<abi::NativePage> pages(PagesSpanned(skipped, range.length));
  list_.entries.Read(0, std::as_writable_bytes(std::span(pages)));
  const auto mapped = Region::FromPages(list_.memory, pages, skipped, range.length);
  if (!mapped.ok()) return Fault::kRegisterPageList;

  const Spec next{spec().domain, *mapped, range.address, request.access, source()};
  if (!Check(context(), next).ok()) return Fault::kRegisterNotPermitted;
  lingering_.push_back(region());
  Apply(next);
  Retag(request.window);
  std::erase_if(lingering_, std::mem_fn(&std::weak_ptr<Region>::expired));
  return Fault::kNone;
}

std::vector<std::shared_ptr<Region>> FastRegion::Regions() const {
  std::vector<std::shared_ptr<Region>> regions = MemoryRegion::Regions();
  for (const std::weak_ptr<Region>& earlier : lingering_) {
    if (std::shared_ptr<Region> held = earlier.lock()) regions.push_back(std::move(held));
  }
  return regions;
}

}  // namespace vrnic::daemon
