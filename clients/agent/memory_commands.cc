// Commands about protection domains, memory regions and memory windows.
#include <infiniband/verbs.h>

#include "clients/agent/commands.h"
#include "clients/agent/provider.h"
#include "proto/rpc/enums.h"

namespace vrnic::agent {
namespace {

// These are only hints.
constexpr uint32_t kIgnoredAccess = IB_UVERBS_ACCESS_HUGETLB | IB_UVERBS_ACCESS_OPTIONAL_RANGE;
constexpr uint32_t kWritingAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                    IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
constexpr uint32_t kKnownAccess = kIgnoredAccess | kWritingAccess | IBV_ACCESS_REMOTE_READ |
                                  IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND;

absl::StatusOr<v1::Access> RegionAccess(uint32_t flags) {
  if ((flags & ~kKnownAccess) != 0) {
    return Error(EINVAL, "the access flags %#x are unknown", flags & ~kKnownAccess);
  }
  return v1::ToProto(static_cast<Access>(flags));
}

uint32_t NeedFlags(uint32_t access) {
  return ((access & kWritingAccess) != 0 ? abi::MemoryNeed::kWritable : uint32_t{0}) |
         ((access & IBV_ACCESS_ON_DEMAND) != 0 ? abi::MemoryNeed::kOnDemand : uint32_t{0});
}

template <typename Request>
absl::StatusOr<v1::MemoryRange> RegionMemory(Command& command, const Request& request) {
  if ((request.start - request.hca_va) % getpagesize() != 0) {
    return Error(EINVAL, "the iova must have the same offset in its page as the address");
  }
  v1::MemoryRange memory;
  memory.set_address(request.start);
  memory.set_length(request.length);
  memory.set_iova(request.hca_va);
  for (const abi::MemoryExtent& extent : command.exchange().call().extents) {
    v1::SharedExtent& shared = *memory.add_shared();
    shared.set_address(extent.address);
    shared.mutable_range()->set_segment(extent.segment);
    shared.mutable_range()->set_offset(extent.offset);
    shared.mutable_range()->set_length(extent.length);
  }
  return memory;
}

}  // namespace

absl::Status AllocatePd(Command& command) {
  VRNIC_ASSIGN_OR_RETURN(const auto pd, command.exchange().Change(Verbs::kAllocatePd,
                                                                  command.About<v1::ContextRef>()));
  command.provider().AnswerPd(command, pd.number());
  return command.Respond(ib_uverbs_alloc_pd_resp{.pd_handle = pd.handle()});
}

absl::Status DeallocatePd(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_dealloc_pd>().pd_handle;
  return command.exchange().Change(Verbs::kDeallocatePd, command.About(handle)).status();
}

absl::Status RegisterMr(Command& command) {
  const auto given = command.Request<ib_uverbs_reg_mr>();
  auto request = command.About<v1::RegisterMrRequest>();
  request.set_pd(given.pd_handle);
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_memory(), RegionMemory(command, given));
  VRNIC_ASSIGN_OR_RETURN(*request.mutable_access(), RegionAccess(given.access_flags));
  if (!command.prepared()) {
    command.Need(kBufferRole, {given.start, given.length}, NeedFlags(given.access_flags));
    return absl::OkStatus();
  }
  VRNIC_ASSIGN_OR_RETURN(const auto keys, command.exchange().Change(Verbs::kRegisterMr, request));
  command.Concerns(abi::ObjectId::kMr, keys.handle());
  return command.Respond(ib_uverbs_reg_mr_resp{keys.handle(), keys.local_key(), keys.remote_key()});
}

absl::Status ReregisterMr(Command& command) {
  const auto given = command.Request<ib_uverbs_rereg_mr>();
  if (given.flags == 0) return Error(EINVAL, "the re-registration changes nothing");
  if ((given.flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0) {
    return Error(EOPNOTSUPP, "the re-registration flags %#x are unknown", given.flags);
  }
  auto request = command.About<v1::ReregisterMrRequest>(given.mr_handle);
  uint32_t need = NeedFlags(given.access_flags);
  if ((given.flags & IBV_REREG_MR_CHANGE_PD) != 0) request.set_pd(given.pd_handle);
  if ((given.flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
    VRNIC_ASSIGN_OR_RETURN(*request.mutable_memory(), RegionMemory(command, given));
  } else {
    need |= abi::MemoryNeed::kSameRange;
  }
  if ((given.flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) {
    VRNIC_ASSIGN_OR_RETURN(*request.mutable_access(), RegionAccess(given.access_flags));
  } else {
    need |= abi::MemoryNeed::kSameAccess;
  }
  command.Concerns(abi::ObjectId::kMr, given.mr_handle);
  if (!command.prepared() && (request.has_memory() || request.has_access())) {
    command.Need(kBufferRole, {given.start, given.length}, need);
    return absl::OkStatus();
  }
  VRNIC_ASSIGN_OR_RETURN(const auto keys, command.exchange().Change(Verbs::kReregisterMr, request));
  return command.Respond(ib_uverbs_rereg_mr_resp{keys.local_key(), keys.remote_key()});
}

absl::Status DeregisterMr(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_dereg_mr>().mr_handle;
  command.Destroyed(abi::ObjectId::kMr, handle);
  return command.exchange().Change(Verbs::kDeregisterMr, command.About(handle)).status();
}

absl::Status AllocateMw(Command& command) {
  const auto given = command.Request<ib_uverbs_alloc_mw>();
  auto request = command.About<v1::AllocateMwRequest>();
  request.set_pd(given.pd_handle);
  request.set_type(given.mw_type);
  VRNIC_ASSIGN_OR_RETURN(const auto window, command.exchange().Change(Verbs::kAllocateMw, request));
  return command.Respond(ib_uverbs_alloc_mw_resp{window.handle(), window.remote_key()});
}

absl::Status DeallocateMw(Command& command) {
  const uint32_t handle = command.Request<ib_uverbs_dealloc_mw>().mw_handle;
  return command.exchange().Change(Verbs::kDeallocateMw, command.About(handle)).status();
}

}  // namespace vrnic::agent
