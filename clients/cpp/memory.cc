#include "clients/cpp/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "clients/cpp/page_list.h"
#include "clients/cpp/session.h"
#include "proto/rpc/enums.h"

namespace vrnic {

// A region's memory, as the daemon is told of it.
struct MemoryRegion::Placement {
  static Placement Of(internal::SharedHeap& heap, std::span<std::byte> bytes,
                      std::optional<uint64_t> iova) {
    Placement placement{.bytes = bytes};
    v1::MemoryRange& memory = placement.memory;
    memory.set_address(reinterpret_cast<uintptr_t>(bytes.data()));
    memory.set_length(bytes.size());
    memory.set_iova(iova.value_or(memory.address()));
    if (const std::shared_ptr<const internal::Block> block = heap.Find(bytes.data())) {
      v1::SharedExtent& extent = *memory.add_shared();
      extent.set_address(reinterpret_cast<uintptr_t>(block->bytes.data()));
      *extent.mutable_range() = internal::RangeOf(*block, 0, block->bytes.size());
      placement.blocks = {block};
    }
    return placement;
  }

  static absl::StatusOr<Placement> Of(internal::SharedHeap& heap, Pieces pieces,
                                      std::optional<uint64_t> iova) {
    VRNIC_ASSIGN_OR_RETURN(const auto list, internal::PageList::Of(heap, pieces));
    Placement placement{.blocks = list.blocks};
    v1::MemoryRange& memory = placement.memory;
    memory.set_address(list.address % kPageBytes);
    memory.set_length(list.length);
    memory.set_iova(iova.value_or(list.address));
    for (const abi::NativePage& entry : list.pages) {
      v1::Page& page = *memory.add_pages();
      page.set_address(entry.address);
      page.set_segment(entry.segment);
      page.set_index(entry.index);
    }
    return placement;
  }

  v1::MemoryRange memory;
  std::vector<std::shared_ptr<const internal::Block>> blocks;
  std::span<std::byte> bytes;
};

absl::StatusOr<ProtectionDomain> ProtectionDomain::Create(const Context& context) {
  VRNIC_ASSIGN_OR_RETURN(const auto made, context.open_->Call(&internal::Verbs::AllocatePd));
  ProtectionDomain domain;
  domain.handle_ = internal::Adopt(context.open_, made.handle(), &internal::Verbs::DeallocatePd);
  domain.number_ = made.number();
  return domain;
}

absl::Status ProtectionDomain::Prefetch(const SgeList& ranges, bool write) const {
  v1::AdviseMrRequest request;
  request.set_pd(handle_->number);
  request.set_write(write);
  for (const Sge& sge : ranges) {
    v1::KeyedRange& range = *request.add_ranges();
    range.set_key(sge.key);
    range.set_address(sge.address);
    range.set_length(sge.length);
  }
  VRNIC_ASSIGN_OR_RETURN(const auto found,
                         handle_->context->Call(&internal::Verbs::AdviseMr, request));
  for (int index = 0; index < found.addresses_size(); ++index) {
    const uint64_t address = found.addresses(index);
    const uint64_t lead = address % getpagesize();
    const uint32_t length = ranges[index].length;
    if (length != 0 && madvise(reinterpret_cast<void*>(address - lead), lead + length,
                               write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0) {
      return Error(EFAULT, "cannot prefetch %d bytes at %#x: they are not all mapped so", length,
                   address);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<MemoryRegion> MemoryRegion::Create(const ProtectionDomain& domain,
                                                  std::span<std::byte> bytes, Access access,
                                                  std::optional<uint64_t> iova) {
  internal::SharedHeap& heap = HandleOf(domain)->context->session->heap();
  return Register(domain, Placement::Of(heap, bytes, iova), access);
}

absl::StatusOr<MemoryRegion> MemoryRegion::CreateFromPages(const ProtectionDomain& domain,
                                                           Pieces pieces, Access access,
                                                           std::optional<uint64_t> iova) {
  internal::SharedHeap& heap = HandleOf(domain)->context->session->heap();
  VRNIC_ASSIGN_OR_RETURN(const Placement placement, Placement::Of(heap, pieces, iova));
  return Register(domain, placement, access);
}

absl::StatusOr<MemoryRegion> MemoryRegion::CreateImplicit(const ProtectionDomain& domain,
                                                          Access access) {
  Placement everything;
  everything.memory.set_length(UINT64_MAX);
  return Register(domain, everything, access | Access::kOnDemand);
}

void MemoryRegion::Note(const Placement& placement) {
  handle_->memory = placement.blocks;
  bytes_ = placement.bytes;
  length_ = placement.memory.length();
  iova_ = placement.memory.iova();
}

absl::StatusOr<MemoryRegion> MemoryRegion::Register(const ProtectionDomain& domain,
                                                    const Placement& placement, Access access) {
  const auto& context = HandleOf(domain)->context;
  MemoryRegion region;
  region.access_ = access;
  v1::RegisterMrRequest request;
  request.set_pd(HandleOf(domain)->number);
  *request.mutable_memory() = placement.memory;
  *request.mutable_access() = v1::ToProto(access);
  VRNIC_ASSIGN_OR_RETURN(const auto keys, context->Call(&internal::Verbs::RegisterMr, request));
  region.handle_ = internal::Adopt(context, keys.handle(), &internal::Verbs::DeregisterMr);
  region.handle_->parents = {HandleOf(domain)};
  region.Note(placement);
  region.local_key_ = keys.local_key();
  region.remote_key_ = keys.remote_key();
  return region;
}

absl::Status MemoryRegion::Reregister(const Change& change) {
  internal::SharedHeap& heap = handle_->context->session->heap();
  std::optional<Placement> placement;
  if (change.bytes) {
    placement = Placement::Of(heap, *change.bytes, change.iova);
  } else if (!change.pieces.empty()) {
    VRNIC_ASSIGN_OR_RETURN(placement, Placement::Of(heap, change.pieces, change.iova));
  } else if (change.iova) {
    return Error(EINVAL, "a new iova needs the bytes too");
  }
  const Access access = change.access.value_or(access_);
  v1::ReregisterMrRequest request;
  if (change.domain != nullptr) {
    VRNIC_ASSIGN_OR_RETURN(const uint32_t domain,
                           NumberIn(*handle_->context, HandleOf(*change.domain), "domain"));
    request.set_pd(domain);
  }
  if (change.access) *request.mutable_access() = v1::ToProto(access);
  if (placement) *request.mutable_memory() = placement->memory;

  VRNIC_ASSIGN_OR_RETURN(const auto keys, handle_->Call(&internal::Verbs::ReregisterMr, request));
  if (change.domain != nullptr) handle_->parents = {HandleOf(*change.domain)};
  if (placement) Note(*placement);
  access_ = access;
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
  remote_key_ = internal::WithNextTag(remote_key_);
  return {
      .opcode = Opcode::kBindWindow, .local = {range}, .key = remote_key_, .window_access = access};
}

}  // namespace vrnic
