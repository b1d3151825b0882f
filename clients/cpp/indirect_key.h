#pragma once

#include <cstdint>
#include <span>

#include "clients/cpp/memory.h"

namespace vrnic {

// A key whose bytes are those of regions and of other such keys, and whose addresses start at 0.
// It does not keep them: once one has gone, an access to its bytes fails.
class IndirectKey : public Object {
 public:
  // `first.length` bytes at each repeat, each time `stride` bytes on. Both have 16 bits.
  struct Strided {
    Sge first;
    uint32_t stride;
  };

  // It has no bytes yet. A pattern takes one entry more than it has.
  static absl::StatusOr<IndirectKey> Create(const ProtectionDomain& domain, uint32_t max_entries,
                                            bool remote_invalidation = false);

  // The work requests that give it its bytes, once the QP's earlier requests are done with it. Each
  // entry is one of the request's SGEs.
  SendRequest List(const SgeList& entries, Access access) const;
  absl::StatusOr<SendRequest> Pattern(std::span<const Strided> entries, uint32_t repeats,
                                      Access access) const;
  SendRequest Invalidation() const {
    return {.opcode = Opcode::kLocalInvalidate, .key = key_, .fence = true};
  }

  // Both local and remote.
  uint32_t key() const { return key_; }
  Sge Slice(uint64_t offset, uint32_t length) const { return {offset, length, key_}; }
  RemoteAddress At(uint64_t offset) const { return {offset, key_}; }

 private:
  uint32_t key_ = 0;
};

}  // namespace vrnic
