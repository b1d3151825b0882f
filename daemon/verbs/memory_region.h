#pragma once

#include <memory>
#include <vector>

#include "daemon/verbs/key_table.h"
#include "daemon/verbs/object.h"

namespace vrnic::daemon {

class MemoryRegion : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kMr;

  // Where its memory comes from.
  enum class Source : uint8_t {
    kRange,
    kPageList,
    kAddressSpace,  // The DMA MR.
    kWorkRequest,   // It is a FastRegion.
    kDescriptor,
    kOtherKeys,  // It is an IndirectKey.
  };

  struct Spec {
    ProtectionDomain* domain;
    std::shared_ptr<Region> region;
    uint64_t iova;
    Access access;
    Source source = Source::kRange;
  };

  static absl::StatusOr<MemoryRegion*> Create(Context& context, const Spec& spec);

  MemoryRegion(Context& context, const Spec& spec);
  ~MemoryRegion() override;

  // Keeps the key, and makes it valid again.
  absl::Status Reregister(const Spec& spec);

  // Counts this many registered bytes against its client from now on.
  void Charge(uint64_t bytes);
  uint64_t charged() const { return charged_; }

  bool CanInvalidate() const;
  // The memory stays, since the message that asks for this may itself lie in it.
  void Invalidate() {
    grant_.region = nullptr;
    grant_.indirect = nullptr;
  }

  // All that the daemon may still touch for it, for Region::Retire once it is gone.
  virtual std::vector<std::shared_ptr<Region>> Regions() const;

  Spec spec() const { return {domain_.get(), region_, iova_, grant_.access, source_}; }
  Source source() const { return source_; }
  const Grant& grant() const { return grant_; }
  const std::shared_ptr<Region>& region() const { return region_; }

 protected:
  static absl::Status Check(const Context& context, const Spec& spec);
  void Apply(const Spec& spec);
  // `key` differs only in its tag.
  void Retag(Key key) { grant_.key = key; }
  Grant& mutable_grant() { return grant_; }

 private:
  Source source_{};
  Use<ProtectionDomain> domain_;
  std::shared_ptr<Region> region_;
  uint64_t iova_ = 0;
  uint64_t charged_ = 0;
  Grant grant_;
};

}  // namespace vrnic::daemon
