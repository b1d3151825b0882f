#include "daemon/memory/signature.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <utility>

namespace vrnic::daemon {
namespace {

constexpr uint64_t kT10GuardBits = 0xffff'0000'0000'0000;
constexpr uint64_t kApplicationTagBits = 0x0000'ffff'0000'0000;
constexpr uint64_t kReferenceTagBits = 0x0000'0000'ffff'ffff;

// RFC 1071. `data` has an even length.
uint16_t BlockChecksum(uint32_t sum, std::span<const std::byte> data) {
  for (size_t at = 0; at < data.size(); at += 2) {
    sum += static_cast<uint32_t>(data[at]) << 8 | static_cast<uint32_t>(data[at + 1]);
  }
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

uint64_t BitsOfByteMask(uint8_t mask) {
  uint64_t bits = 0;
  for (int byte = 0; byte < 8; ++byte) {
    if ((mask >> byte & 1) != 0) bits |= uint64_t{0xff} << 8 * byte;
  }
  return bits;
}

bool Escapes(SignatureDomain::Escape escape, uint64_t field) {
  if (escape == SignatureDomain::Escape::kNever) return false;
  const uint64_t tags =
      kApplicationTagBits | (escape == SignatureDomain::Escape::kBothTags ? kReferenceTagBits : 0);
  return (field & tags) == tags;
}

}  // namespace

uint64_t SignatureDomain::DataBefore(uint64_t position) const {
  return position / stride() * block_bytes + std::min<uint64_t>(position % stride(), block_bytes);
}

uint64_t SignatureDomain::PositionAfter(uint64_t data) const {
  return data / block_bytes * stride() + data % block_bytes;
}

uint64_t SignatureDomain::BlockStart(uint64_t position) const {
  return guard == Guard::kNone ? position : position - position % stride();
}

uint64_t SignatureDomain::FieldOf(uint64_t block, std::span<const std::byte> data) const {
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(data.data()));
  const uint32_t seed = seeded ? UINT32_MAX : 0;
  if (guard == Guard::kCrc32) return uint64_t{crc32_ieee(seed, bytes, data.size())} << 32;
  if (guard == Guard::kCrc32c) {
    // As iSCSI's digests, it has its lowest byte first.
    const uint32_t crc = ~crc32_iscsi(bytes, static_cast<int>(data.size()), seed);
    return __builtin_bswap64(crc);
  }
  const uint16_t sum = guard == Guard::kT10Crc ? crc16_t10dif(seed & 0xffff, bytes, data.size())
                                               : BlockChecksum(seed & 0xffff, data);
  const auto reference = static_cast<uint32_t>(reference_tag + (counts_blocks ? block : 0));
  return uint64_t{sum} << 48 | uint64_t{application_tag} << 32 | reference;
}

bool Signer::SameShape() const {
  return rules_.memory.block_bytes == rules_.wire.block_bytes &&
         rules_.memory.field_bytes() == rules_.wire.field_bytes();
}

uint64_t Signer::MemoryPosition(uint64_t wire) const {
  return SameShape() ? wire : rules_.memory.PositionAfter(rules_.wire.DataBefore(wire));
}

uint64_t Signer::WireLength(uint64_t memory_length) const {
  if (SameShape()) return memory_length;
  uint64_t data = rules_.memory.DataBefore(memory_length);
  // A block cannot be completed without room for its field.
  if (rules_.memory.PositionAfter(data) > memory_length) --data;
  return rules_.wire.PositionAfter(data);
}

uint64_t Signer::Dependence(const SignatureDomain& from, uint64_t wire) const {
  const uint64_t data =
      std::min(rules_.wire.DataBefore(rules_.wire.BlockStart(wire)),
               rules_.memory.DataBefore(rules_.memory.BlockStart(MemoryPosition(wire))));
  return from.PositionAfter(data);
}

Signer::Range Signer::SourceOf(Range wire) const {
  const uint64_t start = Dependence(rules_.memory, wire.start);
  return {start, MemoryPosition(wire.end()) - start};
}

Signer::Range Signer::TargetOf(Range wire) const {
  const uint64_t start = MemoryPosition(wire.start);
  return {start, MemoryPosition(wire.end()) - start};
}

void Signer::AppendWire(Range wire, std::span<const std::byte> source, std::vector<std::byte>& to) {
  const Window in{rules_.memory, SourceOf(wire).start, source};
  Verify(in, MemoryPosition(wire.start));
  Convert(in, rules_.wire, wire, to);
}

void Signer::AppendMemory(uint64_t start, std::span<const std::byte> bytes,
                          std::vector<std::byte>& to) {
  if (start < unfinished_start_ || start > unfinished_start_ + unfinished_.size()) {
    unfinished_start_ = start;
  }
  std::vector<std::byte> joined = std::move(unfinished_);
  joined.resize(start - unfinished_start_);
  joined.insert(joined.end(), bytes.begin(), bytes.end());
  const Window in{rules_.wire, unfinished_start_, joined};
  Verify(in, start);
  Convert(in, rules_.memory, TargetOf({start, bytes.size()}), to);

  unfinished_start_ = std::max(in.start, Dependence(rules_.wire, start + bytes.size()));
  const std::span<const std::byte> kept = in.bytes.subspan(unfinished_start_ - in.start);
  unfinished_.assign(kept.begin(), kept.end());
}

std::optional<SignatureError> Signer::TakeError() { return std::exchange(error_, std::nullopt); }

void Signer::Verify(const Window& in, uint64_t after) {
  const SignatureDomain& domain = in.domain;
  if (domain.guard == SignatureDomain::Guard::kNone) return;
  const uint64_t checked = BitsOfByteMask(rules_.check_mask);
  for (uint64_t at = domain.BlockStart(after);
       !failed_ && at + domain.stride() <= in.start + in.bytes.size(); at += domain.stride()) {
    if (at < in.start) continue;
    const std::span<const std::byte> block = in.bytes.subspan(at - in.start, domain.stride());
    uint64_t actual = 0;
    for (uint32_t byte = 0; byte < domain.field_bytes(); ++byte) {
      actual |= static_cast<uint64_t>(block[domain.block_bytes + byte]) << (56 - 8 * byte);
    }
    const uint64_t expected = domain.FieldOf(at / domain.stride(), block.first(domain.block_bytes));
    const uint64_t wrong = (actual ^ expected) & checked;
    if (wrong == 0 || Escapes(domain.escape, actual)) continue;
    using Part = SignatureError::Part;
    const Part part = !domain.is_t10() || (wrong & kT10GuardBits) != 0 ? Part::kGuard
                      : (wrong & kApplicationTagBits) != 0             ? Part::kApplicationTag
                                                                       : Part::kReferenceTag;
    failed_ = true;
    error_ = {key_, part, &domain == &rules_.memory, expected, actual, at + domain.stride() - 1};
  }
}

// A field gets zeros if the start of its block has not been seen.
void Signer::Convert(const Window& in, const SignatureDomain& out, Range range,
                     std::vector<std::byte>& to) const {
  std::vector<std::byte> data;
  for (uint64_t done = 0; done < in.bytes.size();) {
    const uint64_t within = (in.start + done) % in.domain.stride();
    if (within < in.domain.block_bytes) {
      const auto run =
          in.bytes.subspan(done, std::min(in.domain.block_bytes - within, in.bytes.size() - done));
      data.insert(data.end(), run.begin(), run.end());
    }
    done += in.domain.stride() - within;
  }
  const uint64_t first = in.domain.DataBefore(in.start);
  const uint8_t copied = SameShape() ? rules_.copy_mask : 0;

  for (uint64_t at = range.start; at < range.end();) {
    const uint64_t block = at / out.stride();
    const uint64_t field_start = block * out.stride() + out.block_bytes;
    if (at < field_start) {
      const auto run = std::span(data).subspan(out.DataBefore(at) - first,
                                               std::min(field_start, range.end()) - at);
      to.insert(to.end(), run.begin(), run.end());
      at += run.size();
      continue;
    }
    const uint64_t block_start = block * out.block_bytes;
    const uint64_t field =
        block_start < first
            ? 0
            : out.FieldOf(block, std::span(data).subspan(block_start - first, out.block_bytes));
    for (; at < std::min(field_start + out.field_bytes(), range.end()); ++at) {
      const uint64_t byte = at - field_start;
      to.push_back((copied << byte & 0x80) != 0 ? in.bytes[at - in.start]
                                                : static_cast<std::byte>(field >> (56 - 8 * byte)));
    }
  }
}

}  // namespace vrnic::daemon
