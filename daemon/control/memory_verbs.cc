// Protection domains, memory regions and memory windows.
#include "daemon/control/verbs.h"
#include "daemon/verbs/fast_region.h"
#include "daemon/verbs/memory_window.h"
#include "proto/rpc/enums.h"

namespace vrnic::daemon::verbs {
namespace {

MemoryRegion::Source SourceOf(const v1::MemoryRange& range) {
  return range.pages().empty() ? MemoryRegion::Source::kRange : MemoryRegion::Source::kPageList;
}

bool IsImplicit(const v1::MemoryRange& range) {
  return range.address() == 0 && range.length() == UINT64_MAX && range.iova() == 0;
}

// As the DMA region, an implicit one counts for nothing, but is refused under a quota.
uint64_t ChargeFor(const Region& region) {
  return region.length() == kAddressSpaceBytes ? 0 : region.length();
}

// It faults pages in, so it is called before the shard is held.
absl::StatusOr<std::shared_ptr<Region>> MakeRegion(Client& client, const v1::MemoryRange& range,
                                                   bool on_demand) {
  if (!range.pages().empty()) {
    std::vector<abi::NativePage> pages;
    for (const v1::Page& page : range.pages()) {
      pages.push_back({page.address(), page.segment(), page.index()});
    }
    return Region::FromPages(client.memory(), pages, std::min(range.address(), kPageBytes),
                             range.length());
  }
  if (on_demand) {
    return Region::OnDemand(client.memory(), ClientAddress{range.address()},
                            IsImplicit(range) ? kAddressSpaceBytes : range.length());
  }
  std::vector<Region::Extent> extents;
  for (const v1::SharedExtent& extent : range.shared()) {
    VRNIC_ASSIGN_OR_RETURN(SharedBytes shared, FromMessage(extent.range(), *client.memory()));
    extents.push_back({ClientAddress{extent.address()}, std::move(shared)});
  }
  return Region::Create(client.memory(), ClientAddress{range.address()}, range.length(),
                        std::move(extents));
}

absl::Status CheckRoomFor(Client& client, uint64_t bytes) {
  return client.account().CheckRoom(Quota::kRegisteredBytes, bytes);
}

}  // namespace

void DescribeKeys(const MemoryRegion& mr, v1::MrKeys& keys) {
  keys.set_handle(mr.handle());
  keys.set_local_key(static_cast<uint32_t>(mr.grant().key));
  keys.set_remote_key(keys.local_key());
}

absl::Status AllocatePd(Client& client, const v1::ContextRef& request,
                        v1::AllocatePdResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  VRNIC_ASSIGN_OR_RETURN(const ProtectionDomain* domain, context->Make<ProtectionDomain>());
  response.set_handle(domain->handle());
  response.set_number(domain->number());
  return absl::OkStatus();
}

absl::Status DeallocatePd(Client& client, const v1::ObjectRef& request, v1::Done& /*response*/) {
  return Destroy<ProtectionDomain>(client, request).status();
}

absl::Status RegisterMr(Client& client, const v1::RegisterMrRequest& request,
                        v1::MrKeys& response) {
  VRNIC_RETURN_IF_ERROR(CheckRoomFor(client, request.memory().length()));
  VRNIC_ASSIGN_OR_RETURN(const auto region,
                         MakeRegion(client, request.memory(), request.access().on_demand()));
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<ProtectionDomain>(client, request.context(), request.pd()));
  VRNIC_ASSIGN_OR_RETURN(
      MemoryRegion * mr,
      MemoryRegion::Create(
          domain->context(),
          {&domain.object, region, request.memory().iova(), v1::FromProto(request.access()),
           request.from_descriptor() ? MemoryRegion::Source::kDescriptor
                                     : SourceOf(request.memory())}));
  mr->Charge(ChargeFor(*region));
  DescribeKeys(*mr, response);
  return absl::OkStatus();
}

absl::Status AllocateMr(Client& client, const v1::AllocateMrRequest& request,
                        v1::MrKeys& response) {
  const uint64_t most_bytes = uint64_t{request.max_pages()} * kPageBytes;
  VRNIC_RETURN_IF_ERROR(CheckRoomFor(client, most_bytes));
  VRNIC_ASSIGN_OR_RETURN(SharedBytes list, FromMessage(request.page_list(), *client.memory()));
  VRNIC_ASSIGN_OR_RETURN(const RingView entries,
                         RingView::Create(std::move(list), sizeof(abi::NativePage)));
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<ProtectionDomain>(client, request.context(), request.pd()));
  VRNIC_ASSIGN_OR_RETURN(FastRegion * mr,
                         FastRegion::Create(domain->context(), domain.object,
                                            {client.memory(), entries, request.max_pages()}));
  mr->Charge(most_bytes);
  DescribeKeys(*mr, response);
  return absl::OkStatus();
}

absl::Status RegisterDmaMr(Client& client, const v1::RegisterDmaMrRequest& request,
                           v1::MrKeys& response) {
  // It holds no pages, so it counts for nothing; but it would be a way round a quota.
  VRNIC_RETURN_IF_ERROR(CheckRoomFor(client, kAddressSpaceBytes));
  VRNIC_ASSIGN_OR_RETURN(const auto region,
                         Region::Create(client.memory(), ClientAddress{0}, kAddressSpaceBytes, {}));
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<ProtectionDomain>(client, request.context(), request.pd()));
  VRNIC_ASSIGN_OR_RETURN(
      const MemoryRegion* mr,
      MemoryRegion::Create(domain->context(),
                           {&domain.object, region, 0, v1::FromProto(request.access()),
                            MemoryRegion::Source::kAddressSpace}));
  DescribeKeys(*mr, response);
  return absl::OkStatus();
}

absl::Status ReregisterMr(Client& client, const v1::ReregisterMrRequest& request,
                          v1::MrKeys& response) {
  std::shared_ptr<Region> region;
  if (request.has_memory()) {
    bool on_demand = request.access().on_demand();
    if (!request.has_access()) {
      VRNIC_ASSIGN_OR_RETURN(const auto mr,
                             Hold<MemoryRegion>(client, request.context(), request.handle()));
      on_demand = Includes(mr->grant().access, Access::kOnDemand);
    }
    VRNIC_ASSIGN_OR_RETURN(region, MakeRegion(client, request.memory(), on_demand));
  }
  {
    VRNIC_ASSIGN_OR_RETURN(const auto mr,
                           Hold<MemoryRegion>(client, request.context(), request.handle()));
    MemoryRegion::Spec spec = mr->spec();
    if (request.has_pd()) {
      VRNIC_ASSIGN_OR_RETURN(spec.domain, mr.context->Find<ProtectionDomain>(request.pd()));
    }
    if (request.has_access()) spec.access = v1::FromProto(request.access());
    if (request.has_memory()) {
      if (region->length() > mr->charged()) {
        VRNIC_RETURN_IF_ERROR(CheckRoomFor(client, region->length() - mr->charged()));
      }
      std::swap(spec.region, region);
      spec.iova = request.memory().iova();
      spec.source = SourceOf(request.memory());
    }
    VRNIC_RETURN_IF_ERROR(mr->Reregister(spec));
    mr->Charge(ChargeFor(*spec.region));
    DescribeKeys(mr.object, response);
  }
  if (region != nullptr) Region::Retire(std::move(region));
  return absl::OkStatus();
}

absl::Status DeregisterMr(Client& client, const v1::ObjectRef& request, v1::Done& /*response*/) {
  std::vector<std::shared_ptr<Region>> regions;
  {
    VRNIC_ASSIGN_OR_RETURN(
        const auto mr,
        Hold<MemoryRegion>(client, request.context(), request.handle(), Client::Purpose::kFree));
    regions = mr->Regions();
    VRNIC_RETURN_IF_ERROR(mr.context.Destroy(mr.object).status());
  }
  for (std::shared_ptr<Region>& region : regions) Region::Retire(std::move(region));
  return absl::OkStatus();
}

absl::Status AllocateMw(Client& client, const v1::AllocateMwRequest& request,
                        v1::AllocateMwResponse& response) {
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<ProtectionDomain>(client, request.context(), request.pd()));
  VRNIC_ASSIGN_OR_RETURN(const MemoryWindow* window,
                         MemoryWindow::Create(domain->context(), domain.object, request.type()));
  response.set_handle(window->handle());
  response.set_remote_key(static_cast<uint32_t>(window->key()));
  return absl::OkStatus();
}

absl::Status DeallocateMw(Client& client, const v1::ObjectRef& request, v1::Done& /*response*/) {
  return Destroy<MemoryWindow>(client, request).status();
}

}  // namespace vrnic::daemon::verbs
