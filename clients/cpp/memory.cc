#include "clients/cpp/memory.h"

#include "clients/cpp/session.h"
#include "proto/vrnic/v1/enums.h"

namespace vrnic {
namespace {

// The low byte of a key is its owner's to choose.
constexpr uint32_t kKeyTagMask = 0xff;

uint64_t DefaultIova(std::span<std::byte> bytes, Access access) {
  return Includes(access, Access::kZeroBased) ? 0 : reinterpret_cast<uintptr_t>(bytes.data());
}

// `block` is where the bytes start, or null if that is not in shared memory.
v1::MemoryRange DescribeMemory(std::span<std::byte> bytes, uint64_t iova,
                               const internal::Block* block) {
  v1::MemoryRange memory;
  memory.set_address(reinterpret_cast<uintptr_t>(bytes.data()));
  memory.set_length(bytes.size());
  memory.set_iova(iova);
  if (block != nullptr) {
    v1::SharedExtent& extent = *memory.add_shared();
    extent.set_address(reinterpret_cast<uintptr_t>(block->bytes.data()));
    *extent.mutable_range() = internal::RangeOf(*block, 0, block->bytes.size());
  }
  return memory;
}

}  // namespace

absl::StatusOr<ProtectionDomain> ProtectionDomain::Create(const Context& context) {
  VRNIC_ASSIGN_OR_RETURN(const auto made, context.open_->Call(&internal::Verbs::AllocatePd));
  ProtectionDomain domain;
  domain.handle_ = internal::Adopt(context.open_, made.handle(), &internal::Verbs::DeallocatePd);
  return domain;
}

absl::StatusOr<MemoryRegion> MemoryRegion::Create(const ProtectionDomain& domain,
                                                  std::span<std::byte> bytes, Access access,
                                                  std::optional<uint64_t> iova) {
  const auto& context = HandleOf(domain)->context;
  const auto block = context->session->heap().Find(bytes.data());
  MemoryRegion region;
  region.bytes_ = bytes;
  region.access_ = access;
  region.iova_ = iova.value_or(DefaultIova(bytes, access));

  v1::RegisterMrRequest request;
  request.set_pd(HandleOf(domain)->number);
  *request.mutable_memory() = DescribeMemory(bytes, region.iova_, block.get());
  *request.mutable_access() = v1::ToProto(access);
  VRNIC_ASSIGN_OR_RETURN(const auto keys, context->Call(&internal::Verbs::RegisterMr, request));
  region.handle_ = internal::Adopt(context, keys.handle(), &internal::Verbs::DeregisterMr);
  region.handle_->parents = {HandleOf(domain)};
  region.handle_->memory = {block};
  region.local_key_ = keys.local_key();
  region.remote_key_ = keys.remote_key();
  return region;
}

absl::Status MemoryRegion::Reregister(const Change& change) {
  if (change.iova && !change.bytes) return Error(EINVAL, "a new iova needs the bytes too");
  const Access access = change.access.value_or(access_);
  v1::ReregisterMrRequest request;
  if (change.domain != nullptr) {
    VRNIC_ASSIGN_OR_RETURN(const uint32_t domain,
                           NumberIn(*handle_->context, HandleOf(*change.domain), "domain"));
    request.set_pd(domain);
  }
  if (change.access) *request.mutable_access() = v1::ToProto(access);
  // Becoming or ceasing to be zero-based gives the same bytes other addresses.
  const bool moves =
      change.bytes || (access & Access::kZeroBased) != (access_ & Access::kZeroBased);
  const std::span<std::byte> bytes = change.bytes.value_or(bytes_);
  const uint64_t iova = moves ? change.iova.value_or(DefaultIova(bytes, access)) : iova_;
  const auto block = handle_->context->session->heap().Find(bytes.data());
  if (moves) *request.mutable_memory() = DescribeMemory(bytes, iova, block.get());

  VRNIC_ASSIGN_OR_RETURN(const auto keys, handle_->Call(&internal::Verbs::ReregisterMr, request));
  if (change.domain != nullptr) handle_->parents = {HandleOf(*change.domain)};
  handle_->memory = {block};
  bytes_ = bytes;
  access_ = access;
  iova_ = iova;
  local_key_ = keys.local_key();
  remote_key_ = keys.remote_key();
  return absl::OkStatus();
}

absl::Status MemoryRegion::Deregister() {
  VRNIC_RETURN_IF_ERROR(handle_->Destroy());
  *this = {};
  return absl::OkStatus();
}

absl::StatusOr<MemoryWindow> MemoryWindow::Create(const ProtectionDomain& domain, Type type) {
  const auto& context = HandleOf(domain)->context;
  v1::AllocateMwRequest request;
  request.set_pd(HandleOf(domain)->number);
  request.set_type(static_cast<uint32_t>(type));
  VRNIC_ASSIGN_OR_RETURN(const auto made, context->Call(&internal::Verbs::AllocateMw, request));
  MemoryWindow window;
  window.handle_ = internal::Adopt(context, made.handle(), &internal::Verbs::DeallocateMw);
  window.handle_->parents = {HandleOf(domain)};
  window.remote_key_ = made.remote_key();
  return window;
}

SendRequest MemoryWindow::NextBind(const Sge& range, Access access) {
  remote_key_ = (remote_key_ & ~kKeyTagMask) | ((remote_key_ + 1) & kKeyTagMask);
  return {
      .opcode = Opcode::kBindWindow, .local = {range}, .key = remote_key_, .window_access = access};
}

}  // namespace vrnic
