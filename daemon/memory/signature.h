// Block signatures. Bytes can have a field after each block, in memory or on the wire or in both.
// On their way from one of these domains to the other, fields are checked, removed and added.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace vrnic::daemon {

// A *position* counts data and fields alike. A field is held as the leading bytes of a big-endian
// 64-bit number.
struct SignatureDomain {
  enum class Guard : uint8_t { kNone, kCrc32, kCrc32c, kT10Crc, kT10Checksum };
  // The tags whose being all ones switches a block's checks off.
  enum class Escape : uint8_t { kNever, kApplicationTag, kBothTags };

  bool is_t10() const { return guard >= Guard::kT10Crc; }
  uint32_t field_bytes() const { return guard == Guard::kNone ? 0 : is_t10() ? 8 : 4; }
  uint32_t stride() const { return block_bytes + field_bytes(); }
  uint64_t DataBefore(uint64_t position) const;
  // The position that follows `data` bytes, and the field of any block that they complete.
  uint64_t PositionAfter(uint64_t data) const;
  // Where the bytes start that the next field from `position` on depends on.
  uint64_t BlockStart(uint64_t position) const;
  uint64_t FieldOf(uint64_t block, std::span<const std::byte> data) const;

  Guard guard{};
  bool seeded = false;  // With ones, and not with zeros.
  uint32_t block_bytes = 4096;
  // T10-DIF alone has these.
  uint16_t application_tag = 0;
  uint32_t reference_tag = 0;
  bool counts_blocks = false;  // In its reference tag.
  Escape escape{};
};

struct BlockSignatures {
  SignatureDomain memory;
  SignatureDomain wire;
  // A bit for each byte of a field, the highest for the first.
  uint8_t check_mask = 0;
  uint8_t copy_mask = 0;  // Only between domains whose blocks and fields are as long.
};

struct SignatureError {
  enum class Part : uint8_t { kGuard, kApplicationTag, kReferenceTag };

  uint32_t key;
  Part part;
  bool in_memory;
  uint64_t expected;  // The whole field, as it should be,
  uint64_t actual;    // and as it came.
  uint64_t position;  // Of the field's last byte.
};

// Converts the bytes of one key, which work requests address as they are on the wire.
class Signer {
 public:
  struct Range {
    uint64_t end() const { return start + length; }

    uint64_t start;
    uint64_t length;
  };

  Signer(uint32_t key, const BlockSignatures& rules) : key_(key), rules_(rules) {}

  uint64_t WireLength(uint64_t memory_length) const;
  // The memory that a range of the wire is made from, and that it is stored in.
  Range SourceOf(Range wire) const;
  Range TargetOf(Range wire) const;

  // `source` has the bytes of SourceOf(wire).
  void AppendWire(Range wire, std::span<const std::byte> source, std::vector<std::byte>& to);
  // Appends the bytes for the target of `bytes`, which come from position `start` of the wire.
  void AppendMemory(uint64_t start, std::span<const std::byte> bytes, std::vector<std::byte>& to);

  // Only the first error is ever given.
  std::optional<SignatureError> TakeError();

 private:
  // Consecutive bytes of a domain.
  struct Window {
    const SignatureDomain& domain;
    uint64_t start;
    std::span<const std::byte> bytes;
  };

  bool SameShape() const;
  uint64_t MemoryPosition(uint64_t wire) const;
  // The first position of `from` on which the fields of either domain from `wire` on depend.
  uint64_t Dependence(const SignatureDomain& from, uint64_t wire) const;
  // Checks the blocks that end after position `after`.
  void Verify(const Window& in, uint64_t after);
  void Convert(const Window& in, const SignatureDomain& out, Range range,
               std::vector<std::byte>& to) const;

  uint32_t key_;
  BlockSignatures rules_;
  // What has come from the wire of blocks that are still unfinished.
  uint64_t unfinished_start_ = 0;
  std::vector<std::byte> unfinished_;
  bool failed_ = false;
  std::optional<SignatureError> error_;
};

}  // namespace vrnic::daemon
