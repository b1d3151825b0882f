#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/memory/indirection.h"
#include "daemon/verbs/key_configuration.h"
#include "daemon/verbs/memory_region.h"

namespace vrnic::daemon {

// A key whose bytes are those of other keys. As on the card, they are looked up at each access, so
// it holds none of them back from being changed or destroyed.
class IndirectKey final : public MemoryRegion, public Indirection {
 public:
  struct Options {
    uint32_t max_entries;  // A pattern takes one more than it has.
    uint8_t tag;
    bool signatures;
    bool remote_invalidation;
  };

  // The entry at which an access fails.
  struct Flaw {
    Fault fault;  // As if a work request had named `range` as its own buffer.
    Sge range;
  };

  static absl::StatusOr<IndirectKey*> Create(Context& context, ProtectionDomain& domain,
                                             const Options& options);

  // Whatever the tag. Null if the key is of another kind.
  static IndirectKey* Find(const KeyTable& keys, Key key);
  // Carries out a work request of a QP in `domain`.
  static Fault Configure(const KeyTable& keys, const ProtectionDomain& domain,
                         KeyConfiguration request);

  IndirectKey(Context& context, ProtectionDomain& domain, const Options& options);

  // Follows the entries of a range that the grant covers. Its cost does not grow with `length`.
  std::optional<Flaw> FindFlaw(uint64_t address, uint64_t length, bool writing) const;

  void Resolve(Signer::Range range, SliceList& slices) const override;
  const std::shared_ptr<Signer>& signer() const override { return signer_; }

 private:
  struct Walk {
    Access access;
    uint32_t entries_left;
  };

  Fault Check(const KeyConfiguration& request) const;
  void SetLayout(KeyLayout layout);
  std::optional<Flaw> FindFlaw(Signer::Range range, uint32_t depth, Walk& walk) const;
  // From the first to the last address of an entry that `range` touches, if it touches any.
  std::optional<Signer::Range> Reach(size_t index, Signer::Range range) const;

  const KeyTable& keys_;
  const Options options_;
  std::vector<KeyEntry> entries_;  // None is empty.
  std::vector<uint64_t> ends_;     // Of each entry, within one repeat.
  uint64_t capacity_ = 0;          // The bytes of all repeats.
  uint64_t length_ = 0;            // How many of them it grants.
  std::optional<BlockSignatures> signatures_;
  std::shared_ptr<Signer> signer_;
};

}  // namespace vrnic::daemon
