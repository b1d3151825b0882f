#pragma once

#include <memory>
#include <vector>

#include "daemon/memory/ring_view.h"
#include "daemon/verbs/memory_region.h"

namespace vrnic::daemon {

// A region that gets its memory from a work request, and loses it when its key is invalidated.
class FastRegion final : public MemoryRegion {
 public:
  // Where the client writes the pages of its next registration.
  struct PageList {
    std::shared_ptr<ClientMemory> memory;
    RingView entries;
    uint32_t max_pages;
  };

  static absl::StatusOr<FastRegion*> Create(Context& context, ProtectionDomain& domain,
                                            const PageList& list);

  // Carries out a work request of a QP in `domain`. The range has the iova and the length.
  static Fault Register(const KeyTable& keys, const ProtectionDomain& domain,
                        const WindowBinding& request);

  FastRegion(Context& context, ProtectionDomain& domain, PageList list);

  std::vector<std::shared_ptr<Region>> Regions() const override;

 private:
  Fault Map(const WindowBinding& request);

  PageList list_;
  // Of earlier registrations, while a burst or a copy still refers to them.
  std::vector<std::weak_ptr<Region>> lingering_;
};

}  // namespace vrnic::daemon
