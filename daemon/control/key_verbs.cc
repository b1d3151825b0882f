// On-demand paging, indirect keys and signatures.
#include "daemon/control/verbs.h"
#include "daemon/verbs/indirect_key.h"

namespace vrnic::daemon::verbs {
namespace {

// The errnos are those of Linux's mlx5 driver.
absl::StatusOr<ClientAddress> FindPageable(const ProtectionDomain& domain,
                                           const v1::KeyedRange& range, bool writing) {
  const Key key{range.key()};
  const Grant* grant = domain.context().device().keys().FindByIndex(key);
  const auto* mr = grant != nullptr && grant->key == key && grant->region != nullptr &&
                           grant->owner->kind() == ObjectKind::kMr
                       ? static_cast<const MemoryRegion*>(grant->owner)
                       : nullptr;
  if (mr == nullptr ||
      (!grant->region->on_demand() && mr->source() != MemoryRegion::Source::kDescriptor)) {
    return Error(ENOENT, "lkey %#x names no on-demand region", range.key());
  }
  if (grant->domain != &domain) {
    return Error(EPERM, "MR %#x is in another protection domain", range.key());
  }
  if (writing && !Includes(grant->access, Access::kLocalWrite)) {
    return Error(EPERM, "MR %#x cannot be written, so it has no prefetch for writing", range.key());
  }
  if (!grant->Covers(range.address(), range.length())) {
    return Error(EFAULT, "%d bytes at %#x do not lie within MR %#x", range.length(),
                 range.address(), range.key());
  }
  return grant->region->start() + (range.address() - grant->iova);
}

}  // namespace

absl::Status AdviseMr(Client& client, const v1::AdviseMrRequest& request,
                      v1::AdviseMrResponse& response) {
  constexpr int kMostRanges = 4096;  // The shard is held while they are looked up.
  if (request.ranges_size() > kMostRanges) {
    return Error(EINVAL, "advice is for at most %d ranges", kMostRanges);
  }
  VRNIC_ASSIGN_OR_RETURN(const auto domain,
                         Hold<ProtectionDomain>(client, request.context(), request.pd()));
  VRNIC_RETURN_IF_ERROR(domain.context->Require(&Features::on_demand_paging, "on-demand paging"));
  for (const v1::KeyedRange& range : request.ranges()) {
    VRNIC_ASSIGN_OR_RETURN(const ClientAddress address,
                           FindPageable(domain.object, range, request.write()));
    response.add_addresses(static_cast<uint64_t>(address));
  }
  domain.context->device().counters().prefetches.Add(request.ranges_size());
  return absl::OkStatus();
}

absl::Status CreateIndirectKey(Client& client, const v1::CreateIndirectKeyRequest& request,
                               v1::MrKeys& response) {
  VRNIC_ASSIGN_OR_RETURN(const HeldContext context, client.Hold(request.context()));
  ProtectionDomain* domain = context->device().domains().Find(request.pd_number());
  if (domain == nullptr || &domain->context() != &context.context) {
    return Error(EINVAL, "no protection domain of this context has the number %d",
                 request.pd_number());
  }
  if (request.tag() > UINT8_MAX) return Error(EINVAL, "a key's tag has 8 bits");
  VRNIC_ASSIGN_OR_RETURN(
      const IndirectKey* key,
      IndirectKey::Create(context.context, *domain,
                          {request.max_entries(), static_cast<uint8_t>(request.tag()),
                           request.signatures(), request.remote_invalidation()}));
  DescribeKeys(*key, response);
  return absl::OkStatus();
}

absl::Status PipelineSignatures(Client& client, const v1::ObjectRef& request,
                                v1::Done& /*response*/) {
  VRNIC_ASSIGN_OR_RETURN(const auto qp,
                         Hold<QueuePair>(client, request.context(), request.handle()));
  return qp->PipelineSignatures();
}

}  // namespace vrnic::daemon::verbs
