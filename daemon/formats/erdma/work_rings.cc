#include "daemon/formats/descriptor_reader.h"
#include "daemon/formats/erdma/rings.h"

namespace vrnic::daemon::erdma {
namespace {

constexpr uint32_t kMostBlocks = 4;

// A request starts with four words.
using Header = std::array<uint32_t, 4>;
constexpr BitField kEndIndex{15, 0};
constexpr BitField kSignalled{22};
constexpr BitField kSolicited{23};
constexpr BitField kFence{24};
constexpr BitField kInline{25};
constexpr BitField kOpcode{31, 27};
constexpr BitField kMoreBlocks{54, 52};
constexpr BitField kCount{63, 56};  // Of SGEs, or of inline bytes.
constexpr BitField kTrailer{95, 64};
constexpr BitField kLength{127, 96};

struct Segment {
  Sge ToSge() const { return {le64toh(address), le32toh(length), Key{le32toh(key)}}; }

  uint64_t address;
  uint32_t length;
  uint32_t key;
};

// Where the bytes of a WRITE or a READ go.
struct Sink {
  Sge ToSge(uint32_t length) const {
    return {uint64_t{le32toh(address_high)} << 32 | le32toh(address_low), length,
            Key{le32toh(key)}};
  }

  uint32_t key;
  uint32_t address_low;
  uint32_t address_high;
  uint32_t reserved;
};

struct Receive {
  uint32_t doorbell_and_reserved[4];
  Segment buffer;
};
static_assert(sizeof(Receive) == kEntryBytes);

void SetRemote(const Sge& remote, WorkRequest& request) {
  request.remote_address = remote.address;
  request.remote_key = remote.key;
}

void DecodeData(const Header& header, DescriptorReader& reader, WorkRequest& request) {
  const uint32_t count = kCount.In(header);
  if (kInline.In(header) != 0) {
    request.sges.Add({reader.offset(), count}, /*is_inline=*/true);
    reader.Skip(count);
    return;
  }
  for (uint32_t i = 0; i < count && !reader.overran(); ++i) {
    request.sges.Add(reader.Take<Segment>().ToSge());
  }
}

}  // namespace

Fault Sends::Decode(uint32_t position, uint32_t posted, WorkRequest& request) const {
  const std::span<std::byte> copy = request.descriptor;
  const uint32_t index = producer_.IndexAt(position);
  entries().Read(index, copy.first<kEntryBytes>());
  const auto header = DescriptorReader(copy).Peek<Header>();
  const uint32_t blocks = kMoreBlocks.In(header) + 1;

  request.tag = index;
  request.slots = 0;
  request.opcode = Opcode::kNop;
  if (blocks > std::min(kMostBlocks, posted) ||
      kEndIndex.In(header) != producer_.IndexAt(position + blocks)) {
    return Fault::kMalformedDescriptor;
  }
  request.slots = blocks;
  if (blocks > 1) entries().Read(index + 1, copy.subspan(kEntryBytes, (blocks - 1) * kEntryBytes));

  const std::optional<Opcode> opcode = MeaningOf(kOpcodes, kOpcode.In(header));
  if (!opcode) return Fault::kUnsupportedOpcode;
  request.opcode = *opcode;
  request.signalled = kSignalled.In(header) != 0;
  request.solicited = kSolicited.In(header) != 0;
  request.fence = kFence.In(header) != 0;
  request.immediate = htole32(kTrailer.In(header));
  request.invalidate = Key{kTrailer.In(header)};
  request.sges.Clear();

  DescriptorReader reader(copy.first(blocks * kEntryBytes));
  reader.Skip(sizeof header);
  switch (request.opcode) {
    case Opcode::kRead:
      request.sges.Add(reader.Take<Sink>().ToSge(kLength.In(header)));
      SetRemote(reader.Take<Segment>().ToSge(), request);
      break;
    case Opcode::kCompareSwap:
    case Opcode::kFetchAdd:
      request.swap_or_add = le64toh(reader.Take<uint64_t>());
      request.compare = le64toh(reader.Take<uint64_t>());
      SetRemote(reader.Take<Segment>().ToSge(), request);
      request.sges.Add(reader.Take<Segment>().ToSge());
      break;
    case Opcode::kWrite:
    case Opcode::kWriteWithImmediate:
      SetRemote(reader.Take<Sink>().ToSge(0), request);
      [[fallthrough]];
    default:
      DecodeData(header, reader, request);
  }
  return reader.overran() ? Fault::kMalformedDescriptor : Fault::kNone;
}

Fault Receives::Decode(uint32_t position, ReceiveRequest& request) {
  request.tag = producer_.IndexAt(position);
  request.sges.Clear();
  request.sges.Add(entries().Copy<Receive>(producer_.IndexAt(position)).buffer.ToSge());
  return Fault::kNone;
}

}  // namespace vrnic::daemon::erdma
