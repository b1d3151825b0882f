#include "daemon/verbs/key_table.h"

#include <algorithm>

namespace vrnic::daemon {
namespace {

Slice SliceOf(const Grant& grant, uint64_t address, uint64_t length) {
  return {.region = grant.region,
          .offset = grant.region_offset + (address - grant.iova),
          .length = static_cast<uint32_t>(length)};
}

}  // namespace

void KeyTable::Add(Grant& grant) {
  // An odd step visits every tag, and keeps a key that is off by a little from being another's.
  constexpr uint8_t kTagStep = 0x9d;
  next_tag_ += kTagStep;
  grant.key = MakeKey(grants_.Add(grant), next_tag_);
}

Fault KeyTable::TranslateLocal(const SgeList& sges, const std::byte* descriptor, uint64_t offset,
                               uint64_t length, Access wanted, const ProtectionDomain& domain,
                               SliceList& slices) const {
  for (size_t index = 0; length != 0; ++index) {
    const Sge& sge = sges.entries()[index];
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const uint64_t address = sge.address + offset;
    const uint64_t bytes = std::min(length, sge.length - offset);
    offset = 0;
    length -= bytes;
    if (sges.is_inline(index)) {
      slices.push_back(
          {.length = static_cast<uint32_t>(bytes), .inline_bytes = descriptor + address});
      continue;
    }
    const Grant* grant = FindByIndex(sge.key);
    if (grant == nullptr || grant->key != sge.key || grant->owner->kind() != ObjectKind::kMr) {
      return Fault::kLocalKeyUnknown;
    }
    if (grant->domain != &domain) return Fault::kLocalKeyForeign;
    if (grant->region == nullptr) return Fault::kLocalKeyInvalid;
    if (!Includes(grant->access, wanted)) return Fault::kLocalNotPermitted;
    if (!grant->Covers(address, bytes)) return Fault::kLocalOutOfBounds;
    slices.push_back(SliceOf(*grant, address, bytes));
  }
  return Fault::kNone;
}

Fault KeyTable::TranslateRemote(const Sge& range, Access wanted, const ProtectionDomain& domain,
                                Qpn qp, Slice& slice) const {
  const Grant* grant = FindByIndex(range.key);
  if (grant == nullptr || grant->key != range.key) return Fault::kRemoteKeyUnknown;
  if (grant->region == nullptr) return Fault::kRemoteKeyInvalid;
  if (grant->domain != &domain || (grant->only_qp != Qpn{} && grant->only_qp != qp)) {
    return Fault::kRemoteKeyForeign;
  }
  if (!Includes(grant->access, wanted)) return Fault::kRemoteNotPermitted;
  if (!grant->Covers(range.address, range.length)) {
    return grant->Covers(range.address, 0) ? Fault::kRemoteOutOfBounds : Fault::kRemoteBadAddress;
  }
  slice = SliceOf(*grant, range.address, range.length);
  return Fault::kNone;
}

}  // namespace vrnic::daemon
