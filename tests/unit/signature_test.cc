#include "daemon/memory/signature.h"

#include <gmock/gmock.h>

#include <random>
#include <string_view>

namespace vrnic::daemon {
namespace {

using Guard = SignatureDomain::Guard;
using Bytes = std::vector<std::byte>;

uint64_t FieldOf(Guard guard, bool seeded, std::span<const std::byte> data) {
  return SignatureDomain{guard, seeded}.FieldOf(0, data);
}

// What Mellanox's own tests of its cards expect for 512 bytes of 0xa5, and what the README of its
// signature example shows for 512 bytes of 1.
TEST(Signature, FieldsAreThoseOfTheCard) {
  const Bytes block(512, std::byte{0xa5});
  EXPECT_EQ(FieldOf(Guard::kCrc32, true, block) >> 32, 0x699aca21);
  EXPECT_EQ(FieldOf(Guard::kT10Crc, true, block) >> 48, 0xec7d);
  EXPECT_EQ(FieldOf(Guard::kT10Crc, false, block) >> 48, 0x9ec6);
  EXPECT_EQ(FieldOf(Guard::kCrc32, true, Bytes(512, std::byte{1})) >> 32, 0x15d286f7);
}

TEST(Signature, FieldsAreThoseOfTheStandards) {
  // RFC 3720, B.4, in the order in which the bytes are sent.
  EXPECT_EQ(FieldOf(Guard::kCrc32c, true, Bytes(32)) >> 32, 0xaa36918a);
  EXPECT_EQ(FieldOf(Guard::kCrc32c, true, Bytes(32, std::byte{0xff})) >> 32, 0x43aba862);
  // RFC 1071, 3, whose sum is 0xddf2.
  const uint8_t words[] = {0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};
  EXPECT_EQ(FieldOf(Guard::kT10Checksum, false, std::as_bytes(std::span(words))) >> 48, 0x220d);
}

// `data` as a domain has it, made block by block.
Bytes Laid(const SignatureDomain& domain, std::span<const std::byte> data) {
  Bytes laid;
  for (size_t block = 0; block * domain.block_bytes < data.size(); ++block) {
    const auto rest = data.subspan(block * domain.block_bytes);
    const auto bytes = rest.first(std::min<size_t>(rest.size(), domain.block_bytes));
    laid.insert(laid.end(), bytes.begin(), bytes.end());
    for (uint32_t byte = 0; bytes.size() == domain.block_bytes && byte < domain.field_bytes();
         ++byte) {
      laid.push_back(static_cast<std::byte>(domain.FieldOf(block, bytes) >> (56 - 8 * byte)));
    }
  }
  return laid;
}

TEST(Signature, AnyTwoDomainsConvertHoweverTheBytesAreCut) {
  const SignatureDomain domains[] = {{},
                                     {Guard::kCrc32, true, 512},
                                     {Guard::kCrc32c, false, 520},
                                     {Guard::kT10Crc, true, 512, 7, 9, true},
                                     {Guard::kT10Checksum, false, 512, 1, 2},
                                     {Guard::kT10Crc, false, 4160, 3, UINT32_MAX, true}};
  std::mt19937 random(1);
  Bytes data(3 * 4160);
  for (std::byte& byte : data) byte = static_cast<std::byte>(random());
  for (const SignatureDomain& in_memory : domains) {
    for (const SignatureDomain& on_wire : domains) {
      const Bytes memory = Laid(in_memory, data);
      const Bytes wire = Laid(on_wire, data);
      Signer signer(1, {in_memory, on_wire, 0xff});
      ASSERT_EQ(signer.WireLength(memory.size()), wire.size());
      Bytes sent;
      Bytes stored;
      for (uint64_t at = 0; at < wire.size();) {
        const uint64_t most = random() % 2 == 0 ? 5 : 700;
        const Signer::Range cut{at, std::min<uint64_t>(1 + random() % most, wire.size() - at)};
        const Signer::Range source = signer.SourceOf(cut);
        signer.AppendWire(cut, std::span(memory).subspan(source.start, source.length), sent);
        signer.AppendMemory(at, std::span(wire).subspan(at, cut.length), stored);
        ASSERT_EQ(stored.size(), signer.TargetOf(cut).end());
        at = cut.end();
      }
      EXPECT_TRUE(sent == wire && stored == memory && !signer.TakeError())
          << &in_memory - domains << " in memory, " << &on_wire - domains << " on the wire";
    }
  }
}

TEST(Signature, MasksAndEscapesChooseWhatIsCheckedAndCopied) {
  SignatureDomain domain{Guard::kT10Crc, true, 512, 0x5678, 10, true};
  Bytes wire = Laid(domain, Bytes(1024));
  wire[520 + 514] = wire[520 + 515] = std::byte{0xff};
  Bytes stored;
  const auto error_with = [&](uint8_t check, uint8_t copy) {
    Signer signer(1, {domain, domain, check, copy});
    stored.clear();
    signer.AppendMemory(0, wire, stored);
    return signer.TakeError();
  };

  const SignatureError error = error_with(0xff, 0).value();
  EXPECT_EQ(error.part, SignatureError::Part::kApplicationTag);
  EXPECT_EQ(error.position, 1039);
  EXPECT_EQ(stored, Laid(domain, Bytes(1024)));
  EXPECT_FALSE(error_with(0xcf, 0x30));
  EXPECT_EQ(stored, wire);
  domain.escape = SignatureDomain::Escape::kBothTags;
  EXPECT_TRUE(error_with(0xff, 0));
  domain.escape = SignatureDomain::Escape::kApplicationTag;
  EXPECT_FALSE(error_with(0xff, 0));
}

}  // namespace
}  // namespace vrnic::daemon
