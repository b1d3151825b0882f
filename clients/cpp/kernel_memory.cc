#include "clients/cpp/kernel_memory.h"

#include <algorithm>
#include <bit>

#include "clients/cpp/page_list.h"
#include "clients/cpp/session.h"
#include "proto/rpc/enums.h"

namespace vrnic {

absl::StatusOr<FastRegion> FastRegion::Create(const ProtectionDomain& domain, uint32_t max_pages) {
  const auto& context = HandleOf(domain)->context;
  const size_t list_bytes = std::bit_ceil(size_t{max_pages}) * sizeof(abi::NativePage);
  VRNIC_ASSIGN_OR_RETURN(const auto list, context->session->Allocate(list_bytes));
  v1::AllocateMrRequest request;
  request.set_pd(HandleOf(domain)->number);
  request.set_max_pages(max_pages);
  *request.mutable_page_list() = internal::RangeOf(*list, 0, list_bytes);
  VRNIC_ASSIGN_OR_RETURN(const auto keys, context->Call(&internal::Verbs::AllocateMr, request));
  FastRegion region;
  region.handle_ = internal::Adopt(context, keys.handle(), &internal::Verbs::DeregisterMr);
  region.handle_->parents = {HandleOf(domain)};
  region.handle_->memory = {list};
  region.max_pages_ = max_pages;
  region.key_ = keys.local_key();
  return region;
}

absl::StatusOr<SendRequest> FastRegion::NextRegistration(Pieces pieces, Access access,
                                                         std::optional<uint64_t> iova) {
  VRNIC_ASSIGN_OR_RETURN(const auto list,
                         internal::PageList::Of(handle_->context->session->heap(), pieces));
  if (list.pages.size() > max_pages_) {
    return Error(EINVAL, "the pieces take %d pages, but the region was made for %d",
                 list.pages.size(), max_pages_);
  }
  const uint64_t address = iova.value_or(list.address);
  if ((address ^ list.address) % kPageBytes != 0) {
    return Error(EINVAL, "iova %#x must have the same offset in its page as address %#x", address,
                 list.address);
  }
  // The page list's own block comes first.
  auto& memory = handle_->memory;
  std::ranges::copy(std::as_bytes(std::span(list.pages)), memory.front()->bytes.begin());
  memory.resize(1);
  memory.insert(memory.end(), list.blocks.begin(), list.blocks.end());
  key_ = internal::WithNextTag(key_);
  iova_ = Includes(access, Access::kZeroBased) ? 0 : address;
  length_ = static_cast<uint32_t>(list.length);
  return SendRequest{.opcode = Opcode::kRegister,
                     .local = {{address, length_}},
                     .key = key_,
                     .window_access = access};
}

absl::StatusOr<DmaRegion> DmaRegion::Create(const ProtectionDomain& domain, Access access) {
  const auto& context = HandleOf(domain)->context;
  v1::RegisterDmaMrRequest request;
  request.set_pd(HandleOf(domain)->number);
  *request.mutable_access() = v1::ToProto(access);
  VRNIC_ASSIGN_OR_RETURN(const auto keys, context->Call(&internal::Verbs::RegisterDmaMr, request));
  DmaRegion region;
  region.handle_ = internal::Adopt(context, keys.handle(), &internal::Verbs::DeregisterMr);
  region.handle_->parents = {HandleOf(domain)};
  region.key_ = keys.local_key();
  return region;
}

}  // namespace vrnic
