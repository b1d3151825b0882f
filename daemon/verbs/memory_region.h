#pragma once

#include <memory>

#include "daemon/verbs/key_table.h"
#include "daemon/verbs/object.h"

namespace vrnic::daemon {

class MemoryRegion final : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kMr;

  struct Spec {
    ProtectionDomain* domain;
    std::shared_ptr<Region> region;
    uint64_t iova;
    Access access;
  };

  static absl::StatusOr<MemoryRegion*> Create(Context& context, const Spec& spec);

  MemoryRegion(Context& context, const Spec& spec);
  ~MemoryRegion() override;

  // Keeps the key.
  absl::Status Reregister(const Spec& spec);

  Spec spec() const { return {domain_.get(), region_, iova_, grant_.access}; }
  const Grant& grant() const { return grant_; }
  const std::shared_ptr<Region>& region() const { return region_; }

 private:
  static absl::Status Check(const Spec& spec);
  void Apply(const Spec& spec);

  Use<ProtectionDomain> domain_;
  std::shared_ptr<Region> region_;
  uint64_t iova_ = 0;
  Grant grant_;
};

}  // namespace vrnic::daemon
