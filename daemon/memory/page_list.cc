// Regions made of pages that need not follow one another in the client.
#include <algorithm>

#include "daemon/memory/region.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {

absl::StatusOr<std::shared_ptr<Region>> Region::FromPages(std::shared_ptr<ClientMemory> memory,
                                                          std::span<const abi::NativePage> pages,
                                                          uint32_t skipped, uint64_t length) {
  if (length == 0 || skipped >= kPageBytes || PagesSpanned(skipped, length) != pages.size()) {
    return Error(EINVAL, "%d bytes from offset %d on do not fill a list of %d pages", length,
                 skipped, pages.size());
  }
  auto region = std::make_shared<Region>();
  for (const abi::NativePage& page : pages) {
    if (page.address % kPageBytes != 0 || page.address >= kAddressSpaceBytes) {
      return Error(EINVAL, "%#x is not the address of a page", page.address);
    }
    const uint64_t bytes = std::min(length - region->length_, kPageBytes - skipped);
    Run run{region->length_, bytes, ClientAddress{page.address + skipped}};
    if (page.segment != 0) {
      VRNIC_ASSIGN_OR_RETURN(run.shared,
                             memory->Find(page.segment, page.index * kPageBytes + skipped, bytes));
    } else if (!memory->has_descriptor()) {
      return Error(EFAULT,
                   "the page at %#x is not shared, and this process could not open /proc/self/mem",
                   page.address);
    }
    region->Append(std::move(run));
    skipped = 0;
  }
  region->start_ = region->runs_.front().address;
  region->memory_ = std::move(memory);
  return region;
}

// Neighbours are joined, so that they take one copy.
void Region::Append(Run run) {
  length_ += run.length;
  if (!runs_.empty()) {
    Run& last = runs_.back();
    std::span<std::byte>& mapped = last.shared.bytes;
    if (last.address + last.length == run.address && last.shared.segment == run.shared.segment &&
        mapped.data() + mapped.size() == run.shared.bytes.data()) {
      last.length += run.length;
      mapped = {mapped.data(), mapped.size() + run.shared.bytes.size()};
      return;
    }
  }
  runs_.push_back(std::move(run));
}

}  // namespace vrnic::daemon
