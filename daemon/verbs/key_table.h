// A device's memory keys. Every access to registered memory is checked here.
#pragma once

#include <cstdint>

#include "daemon/verbs/fault.h"
#include "daemon/verbs/number_table.h"
#include "daemon/verbs/object.h"
#include "daemon/verbs/work.h"

namespace vrnic::daemon {

// What a key grants.
struct Grant {
  Object* owner = nullptr;  // A MemoryRegion or a MemoryWindow.
  Key key{};
  const ProtectionDomain* domain = nullptr;
  Qpn only_qp{};  // Not 0 for a type 2 window.
  Access access{};
  uint64_t iova = 0;
  uint64_t length = 0;
  const Region* region = nullptr;  // Null while the key is not valid.
  uint64_t region_offset = 0;

  bool Covers(uint64_t address, uint64_t bytes) const {
    return address >= iova && address - iova <= length && bytes <= length - (address - iova);
  }
};

class KeyTable {
 public:
  // Gives the grant its key. It must stay where it is until it is removed.
  void Add(Grant& grant);
  void Remove(const Grant& grant) { grants_.Remove(IndexOf(grant.key)); }

  // Whatever the key's tag.
  Grant* FindByIndex(Key key) const { return grants_.Find(IndexOf(key)); }

  // Appends the slices for `length` bytes of a work request's buffers, from `offset` on. The list
  // must have that many. `descriptor` holds its inline bytes.
  Fault TranslateLocal(const SgeList& sges, const std::byte* descriptor, uint64_t offset,
                       uint64_t length, Access wanted, const ProtectionDomain& domain,
                       SliceList& slices) const;

  // For a request that came to `qp`.
  Fault TranslateRemote(const Sge& range, Access wanted, const ProtectionDomain& domain, Qpn qp,
                        Slice& slice) const;

  auto begin() const { return grants_.begin(); }
  auto end() const { return grants_.end(); }

 private:
  // Low keys have meanings of their own: mlx5 ends a scatter list with 0x100.
  NumberTable<Grant> grants_{0x10};
  uint8_t next_tag_ = 0;
};

}  // namespace vrnic::daemon
