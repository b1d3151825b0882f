// The ioctl methods of memory regions: prefetching, and registration from a descriptor.
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/mman.h>

#include "clients/agent/commands.h"
#include "clients/agent/ioctl_method.h"
#include "proto/rpc/enums.h"

namespace vrnic::agent {
namespace {

// The daemon checks the keys, and the library then faults the pages in.
absl::Status AdviseMr(Command& command, const Attributes& attributes) {
  VRNIC_RETURN_IF_ERROR(RequireContext(command.exchange()));
  VRNIC_ASSIGN_OR_RETURN(const uint32_t pd, attributes.Handle(UVERBS_ATTR_ADVISE_MR_PD_HANDLE));
  VRNIC_ASSIGN_OR_RETURN(const uint32_t advice, attributes.Constant(UVERBS_ATTR_ADVISE_MR_ADVICE));
  VRNIC_ASSIGN_OR_RETURN(const uint64_t flags, attributes.Number(UVERBS_ATTR_ADVISE_MR_FLAGS));
  VRNIC_ASSIGN_OR_RETURN(Bytes list, attributes.Input(UVERBS_ATTR_ADVISE_MR_SGE_LIST));
  if ((flags & ~uint64_t{IBV_ADVISE_MR_FLAG_FLUSH}) != 0) {
    return Error(EINVAL, "the advice's flags %#x are unknown", flags);
  }
  if (list.empty() || list.size() % sizeof(ibv_sge) != 0) {
    return Error(EINVAL, "the advice needs a list of SGEs");
  }
  if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) {
    return Error(EOPNOTSUPP, "the advice %u is unknown", advice);
  }
  auto request = command.About<v1::AdviseMrRequest>();
  request.set_pd(pd);
  request.set_write(advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE);
  for (; !list.empty(); list = list.subspan(sizeof(ibv_sge))) {
    const auto sge = Decode<ibv_sge>(list);
    v1::KeyedRange& range = *request.add_ranges();
    range.set_key(sge.lkey);
    range.set_address(sge.addr);
    range.set_length(sge.length);
  }
  VRNIC_ASSIGN_OR_RETURN(const auto found, command.exchange().Ask(Verbs::kAdviseMr, request));
  // The daemon keeps no translations, so pages that are present need nothing.
  if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) return absl::OkStatus();
  command.answer().prefetch = {.advice = request.write() ? MADV_POPULATE_WRITE : MADV_POPULATE_READ,
                               .must_succeed = flags != 0};
  for (int index = 0; index < found.addresses_size(); ++index) {
    VRNIC_RETURN_IF_ERROR(command.exchange().Write(
        found.addresses(index), BytesOf(uint32_t{request.ranges(index).length()})));
  }
  return absl::OkStatus();
}

absl::Status RegisterDmabuf(Command& command, const Attributes& attributes) {
  constexpr uint64_t kWriting =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr uint64_t kKnown = kWriting | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING;
  VRNIC_RETURN_IF_ERROR(RequireContext(command.exchange()));
  VRNIC_RETURN_IF_ERROR(
      attributes.Require({UVERBS_ATTR_REG_DMABUF_MR_HANDLE, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY,
                          UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY}));
  VRNIC_ASSIGN_OR_RETURN(const auto pd, attributes.Handle(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE));
  VRNIC_ASSIGN_OR_RETURN(const auto offset, attributes.Number(UVERBS_ATTR_REG_DMABUF_MR_OFFSET));
  VRNIC_ASSIGN_OR_RETURN(const auto length, attributes.Number(UVERBS_ATTR_REG_DMABUF_MR_LENGTH));
  VRNIC_ASSIGN_OR_RETURN(const auto iova, attributes.Number(UVERBS_ATTR_REG_DMABUF_MR_IOVA));
  VRNIC_ASSIGN_OR_RETURN(const auto fd, attributes.Number(UVERBS_ATTR_REG_DMABUF_MR_FD));
  VRNIC_ASSIGN_OR_RETURN(const auto access,
                         attributes.Number(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS));
  if ((offset - iova) % getpagesize() != 0) {
    return Error(EINVAL, "the iova must lie in its page as the offset does");
  }
  if ((access & ~kKnown) != 0) {
    return Error(EINVAL, "a region from a descriptor cannot have the flags %#x", access & ~kKnown);
  }
  if (!command.prepared()) {
    command.answer().named_fd = static_cast<int32_t>(fd);
    command.Need(kBufferRole, {offset, length},
                 abi::MemoryNeed::kInDescriptor |
                     ((access & kWriting) != 0 ? abi::MemoryNeed::kWritable : uint32_t{0}));
    return absl::OkStatus();
  }
  auto request = command.About<v1::RegisterMrRequest>();
  request.set_pd(pd);
  request.set_from_descriptor(true);
  request.mutable_memory()->set_address(command.AllocatedAt(kBufferRole));
  request.mutable_memory()->set_length(length);
  request.mutable_memory()->set_iova(iova);
  *request.mutable_access() = v1::ToProto(static_cast<Access>(access));
  VRNIC_ASSIGN_OR_RETURN(const auto keys, command.exchange().Change(Verbs::kRegisterMr, request));
  command.Concerns(abi::ObjectId::kMr, keys.handle());
  VRNIC_RETURN_IF_ERROR(
      attributes.Respond(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, BytesOf(keys.local_key())));
  VRNIC_RETURN_IF_ERROR(
      attributes.Respond(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, BytesOf(keys.remote_key())));
  return attributes.RespondWithHandle(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, keys.handle());
}

constexpr uint16_t kAdviceAttributes[] = {UVERBS_ATTR_ADVISE_MR_PD_HANDLE,
                                          UVERBS_ATTR_ADVISE_MR_ADVICE, UVERBS_ATTR_ADVISE_MR_FLAGS,
                                          UVERBS_ATTR_ADVISE_MR_SGE_LIST};
constexpr uint16_t kDmabufAttributes[] = {
    UVERBS_ATTR_REG_DMABUF_MR_HANDLE,       UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE,
    UVERBS_ATTR_REG_DMABUF_MR_OFFSET,       UVERBS_ATTR_REG_DMABUF_MR_LENGTH,
    UVERBS_ATTR_REG_DMABUF_MR_IOVA,         UVERBS_ATTR_REG_DMABUF_MR_FD,
    UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY,
    UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY};

constexpr IoctlMethod kMemoryMethods[] = {
    {UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, kAdviceAttributes, AdviseMr},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, kDmabufAttributes, RegisterDmabuf},
};

}  // namespace

std::span<const IoctlMethod> MemoryMethods() { return kMemoryMethods; }

}  // namespace vrnic::agent
