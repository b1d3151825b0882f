#include "daemon/wire/roce_packet.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "daemon/verbs/port.h"
#include "daemon/wire/big_endian.h"

namespace vrnic::daemon {
namespace {

constexpr size_t kBthBytes = 12;
constexpr size_t kDethBytes = 8;
constexpr size_t kXrcethBytes = 4;
constexpr uint8_t kCnpOpcode = 0x81;
constexpr size_t kCnpReservedBytes = 16;

// The BTH's flags.
constexpr uint8_t kBthSolicited = 0x80;
constexpr uint8_t kBthMigrated = 0x40;
constexpr uint8_t kBthVersion = 0x0f;
constexpr uint8_t kBthBackwardCongestion = 0x40;
constexpr uint8_t kBthAckRequested = 0x80;

// The AETH's syndrome: three bits of kind, and five of value.
constexpr uint8_t kAethRnrNak = 0x20;
constexpr uint8_t kAethNak = 0x60;
constexpr uint8_t kAethValue = 0x1f;
constexpr uint8_t kAethNoCredits = 0x1f;
constexpr Syndrome kNakCodes[] = {Syndrome::kSequenceError, Syndrome::kInvalidRequest,
                                  Syndrome::kAccessError, Syndrome::kOperationError};

// The top three bits of an opcode. DC's are not public, so a capture shows it as RC.
constexpr std::pair<QpType, uint8_t> kServiceBits[] = {
    {QpType::kRc, 0x00},      {QpType::kUc, 0x20},         {QpType::kUd, 0x60},
    {QpType::kXrcSend, 0xa0}, {QpType::kXrcReceive, 0xa0}, {QpType::kDci, 0x00},
    {QpType::kDct, 0x00}};

// The low five bits of an opcode.
struct RoceOpcode {
  bool has_reth() const {
    return operation == Operation::kRead || (operation == Operation::kWrite && first);
  }
  bool has_aeth() const { return operation >= Operation::kReadResponse && (first || last); }
  bool has_payload() const {
    return operation == Operation::kSend || operation == Operation::kWrite ||
           operation == Operation::kReadResponse;
  }
  bool Serves(QpType service) const {
    if (IsReliable(service)) return true;
    if (trailer == Trailer::kInvalidate) return false;
    if (service == QpType::kUd) return operation == Operation::kSend && first && last;
    return operation == Operation::kSend || operation == Operation::kWrite;
  }
  size_t HeaderBytes(QpType service) const {
    return kBthBytes + (service == QpType::kUd ? kDethBytes : 0) +
           (service == QpType::kXrcSend ? kXrcethBytes : 0) + (has_reth() ? 16 : 0) +
           (operation == Operation::kAtomic ? 28 : 0) + (masked ? 20 : 0) + (has_aeth() ? 4 : 0) +
           (operation == Operation::kAtomicResponse ? 8 : 0) + (trailer != Trailer::kNone ? 4 : 0);
  }

  uint8_t code;
  Operation operation;
  bool first;
  bool last;
  Trailer trailer = Trailer::kNone;
  AtomicOperation::Kind atomic = AtomicOperation::Kind::kCompareSwap;
  bool masked = false;  // Its AtomicETH is followed by the masks and the operands' size.
};

// clang-format off
constexpr RoceOpcode kRoceOpcodes[] = {
    // code operation                  first  last
    {0x00, Operation::kSend,           true,  false},
    {0x01, Operation::kSend,           false, false},
    {0x02, Operation::kSend,           false, true},
    {0x03, Operation::kSend,           false, true, Trailer::kImmediate},
    {0x04, Operation::kSend,           true,  true},
    {0x05, Operation::kSend,           true,  true, Trailer::kImmediate},
    {0x06, Operation::kWrite,          true,  false},
    {0x07, Operation::kWrite,          false, false},
    {0x08, Operation::kWrite,          false, true},
    {0x09, Operation::kWrite,          false, true, Trailer::kImmediate},
    {0x0a, Operation::kWrite,          true,  true},
    {0x0b, Operation::kWrite,          true,  true, Trailer::kImmediate},
    {0x0c, Operation::kRead,           true,  true},
    {0x0d, Operation::kReadResponse,   true,  false},
    {0x0e, Operation::kReadResponse,   false, false},
    {0x0f, Operation::kReadResponse,   false, true},
    {0x10, Operation::kReadResponse,   true,  true},
    {0x11, Operation::kAcknowledge,    true,  true},
    {0x12, Operation::kAtomicResponse, true,  true},
    {0x13, Operation::kAtomic,         true,  true},
    {0x14, Operation::kAtomic,         true,  true, Trailer::kNone, AtomicOperation::Kind::kFetchAdd},
    {0x16, Operation::kSend,           false, true, Trailer::kInvalidate},
    {0x17, Operation::kSend,           true,  true, Trailer::kInvalidate},
    // The cards' own packets for these were never published. The specification reserves the codes.
    {0x1e, Operation::kAtomic,         true,  true, Trailer::kNone, AtomicOperation::Kind::kCompareSwap, true},
    {0x1f, Operation::kAtomic,         true,  true, Trailer::kNone, AtomicOperation::Kind::kFetchAdd, true},
};
// clang-format on

const RoceOpcode& RoceOpcodeOf(const Burst& packet) {
  const Trailer trailer = packet.last ? packet.trailer : Trailer::kNone;
  return *std::ranges::find_if(kRoceOpcodes, [&](const RoceOpcode& opcode) {
    return opcode.operation == packet.operation && opcode.first == packet.first &&
           opcode.last == packet.last && opcode.trailer == trailer &&
           (packet.operation != Operation::kAtomic ||
            (opcode.atomic == packet.atomic.kind && opcode.masked == packet.atomic.masked));
  });
}

uint8_t PaddingOf(const Burst& packet) { return static_cast<uint8_t>(-packet.bytes() & 3); }

uint8_t AethSyndromeOf(const Burst& packet) {
  if (packet.syndrome == Syndrome::kAck) return kAethNoCredits;
  if (packet.syndrome == Syndrome::kReceiverNotReady) return kAethRnrNak | packet.rnr_timer;
  return kAethNak | static_cast<uint8_t>(std::ranges::find(kNakCodes, packet.syndrome) - kNakCodes);
}

// Returns false for a reserved code.
bool ReadAethSyndrome(uint8_t syndrome, Burst& packet) {
  const uint8_t kind = syndrome & ~kAethValue;
  const uint8_t value = syndrome & kAethValue;
  if (kind == 0) return true;  // The credits are of no use to a requester that waits out RNR NAKs.
  if (packet.operation != Operation::kAcknowledge) return false;
  if (kind == kAethRnrNak) {
    packet.syndrome = Syndrome::kReceiverNotReady;
    packet.rnr_timer = value;
    return true;
  }
  if (kind != kAethNak || value >= std::size(kNakCodes)) return false;
  packet.syndrome = kNakCodes[value];
  return true;
}

void PutBth(const Burst& packet, uint8_t opcode, BigEndianWriter& fields) {
  const bool solicited = packet.solicited && packet.last &&
                         (packet.operation == Operation::kSend || packet.trailer != Trailer::kNone);
  const bool asks = packet.ack_requested && IsReliable(packet.service) && packet.is_request();
  fields.Put<1>(opcode);
  fields.Put<1>((solicited ? kBthSolicited : 0) | (packet.migrated ? kBthMigrated : 0) |
                PaddingOf(packet) << 4);
  fields.Put<2>(kDefaultPkey);
  fields.Put<1>(opcode == kCnpOpcode ? kBthBackwardCongestion : 0);
  fields.Put<3>(packet.destination_qp);
  fields.Put<1>(asks ? kBthAckRequested : 0);
  fields.Put<3>(packet.psn.raw());
}

void PutExtensions(const Burst& packet, const RoceOpcode& opcode, BigEndianWriter& fields) {
  if (packet.service == QpType::kUd) {
    fields.Put<4>(packet.qkey);
    fields.Put<4>(packet.source_qp);
  }
  if (packet.service == QpType::kXrcSend) fields.Put<4>(packet.srq);
  if (opcode.has_reth() || opcode.operation == Operation::kAtomic) {
    fields.Put<8>(packet.remote_address);
    fields.Put<4>(packet.remote_key);
  }
  if (opcode.has_reth()) fields.Put<4>(packet.remote_length);
  if (opcode.operation == Operation::kAtomic) {
    fields.Put<8>(packet.atomic.swap_or_add);
    fields.Put<8>(opcode.atomic == AtomicOperation::Kind::kFetchAdd ? 0 : packet.atomic.compare);
  }
  if (opcode.masked) {
    fields.Put<8>(packet.atomic.mask);
    fields.Put<8>(packet.atomic.uncompared);
    fields.Put<4>(packet.atomic.bytes);
  }
  if (opcode.has_aeth()) {
    fields.Put<1>(AethSyndromeOf(packet));
    fields.Put<3>(packet.message_count);
  }
  if (opcode.operation == Operation::kAtomicResponse) fields.Put<8>(packet.original);
  if (opcode.trailer == Trailer::kImmediate) fields.Put<4>(be32toh(packet.immediate));
  if (opcode.trailer == Trailer::kInvalidate) fields.Put<4>(packet.invalidate);
}

bool TakeExtensions(const RoceOpcode& opcode, BigEndianReader& fields, Burst& packet) {
  if (packet.service == QpType::kUd) {
    packet.qkey = fields.Take<4>();
    packet.source_qp = Qpn{fields.Take<4>() & kMask24};
  }
  if (packet.service == QpType::kXrcSend) packet.srq = fields.Take<4>() & kMask24;
  if (opcode.has_reth() || opcode.operation == Operation::kAtomic) {
    packet.remote_address = fields.Take<8, uint64_t>();
    packet.remote_key = fields.Take<4, Key>();
  }
  if (opcode.has_reth()) packet.remote_length = fields.Take<4>();
  if (opcode.operation == Operation::kAtomic) {
    packet.atomic.kind = opcode.atomic;
    packet.atomic.swap_or_add = fields.Take<8, uint64_t>();
    packet.atomic.compare = fields.Take<8, uint64_t>();
  }
  if (opcode.masked) {
    packet.atomic.masked = true;
    packet.atomic.mask = fields.Take<8, uint64_t>();
    packet.atomic.uncompared = fields.Take<8, uint64_t>();
    const uint32_t bytes = fields.Take<4>();
    if (bytes != sizeof(uint32_t) && bytes != sizeof(uint64_t)) return false;
    packet.atomic.bytes = static_cast<uint8_t>(bytes);
  }
  if (opcode.has_aeth()) {
    if (!ReadAethSyndrome(fields.Take<1, uint8_t>(), packet)) return false;
    packet.message_count = fields.Take<3>();
  }
  if (opcode.operation == Operation::kAtomicResponse) packet.original = fields.Take<8, uint64_t>();
  if (opcode.trailer == Trailer::kImmediate) packet.immediate = htobe32(fields.Take<4>());
  if (opcode.trailer == Trailer::kInvalidate) packet.invalidate = fields.Take<4, Key>();
  return true;
}

}  // namespace

uint32_t PathMtuWithin(uint32_t interface_mtu) {
  constexpr uint32_t kAllowance = 96;  // IPv6, UDP, and every transport header that can meet.
  if (interface_mtu < kAllowance + 256) return 0;
  return std::min(std::bit_floor(interface_mtu - kAllowance), 4096U);
}

size_t RocePacketBytes(const Burst& packet) {
  if (packet.operation == Operation::kCongestionNotice) {
    return kBthBytes + kCnpReservedBytes + kIcrcBytes;
  }
  return RoceOpcodeOf(packet).HeaderBytes(packet.service) + packet.bytes() + PaddingOf(packet) +
         kIcrcBytes;
}

void EncodeRocePacket(const Burst& packet, const UdpEnds& ends, uint16_t ip_id,
                      std::span<std::byte> into) {
  const std::span<std::byte> covered = into.first(into.size() - kIcrcBytes);
  BigEndianWriter fields(into.data());
  std::span<std::byte> rest = covered.subspan(kBthBytes);
  if (packet.operation == Operation::kCongestionNotice) {
    PutBth(packet, kCnpOpcode, fields);
  } else {
    const RoceOpcode& opcode = RoceOpcodeOf(packet);
    const auto* service =
        std::ranges::find(kServiceBits, packet.service, &std::pair<QpType, uint8_t>::first);
    PutBth(packet, service->second | opcode.code, fields);
    PutExtensions(packet, opcode, fields);
    // The CRC is of this copy, since the program may change the original at any moment.
    const std::span<const std::byte> payload = packet.payload.bytes;
    rest = covered.subspan(opcode.HeaderBytes(packet.service));
    if (!payload.empty()) memcpy(rest.data(), payload.data(), payload.size());
    rest = rest.subspan(payload.size());
  }
  std::ranges::fill(rest, std::byte{0});
  SealWithIcrc(into, ends, ip_id);
  if (packet.damaged) covered.back() ^= std::byte{1};
}

std::optional<Drop> DecodeRocePacket(std::span<const std::byte> bytes, const UdpEnds& ends,
                                     Burst& packet) {
  if (bytes.size() < kBthBytes + kIcrcBytes) return Drop::kShortPacket;
  if (!HasValidIcrc(bytes, ends)) return Drop::kBadIcrc;

  BigEndianReader fields(bytes.data());
  const uint32_t code = fields.Take<1>();
  const uint32_t flags = fields.Take<1>();
  const uint32_t pkey = fields.Take<2>();
  packet = {.destination_qp = Qpn{fields.Take<4>() & kMask24}};
  packet.ack_requested = (fields.Take<1>() & kBthAckRequested) != 0;
  packet.psn = Psn(fields.Take<3>());
  packet.solicited = (flags & kBthSolicited) != 0;
  packet.migrated = (flags & kBthMigrated) != 0;
  if ((flags & kBthVersion) != 0 || bytes.size() % 4 != 0) return Drop::kMalformedPacket;
  // The port is a full member, so it hears limited ones too.
  if ((pkey | 0x8000) != kDefaultPkey) return Drop::kWrongPkey;
  if (code == kCnpOpcode) {
    packet.operation = Operation::kCongestionNotice;
    return std::nullopt;
  }

  const auto* service =
      std::ranges::find(kServiceBits, code & 0xe0, &std::pair<QpType, uint8_t>::second);
  const RoceOpcode* opcode = std::ranges::find(kRoceOpcodes, code & 0x1f, &RoceOpcode::code);
  if (service == std::end(kServiceBits) || opcode == std::end(kRoceOpcodes) ||
      !opcode->Serves(service->first)) {
    return Drop::kUnknownOpcode;
  }
  packet.service = service->first;
  packet.operation = opcode->operation;
  if (packet.service == QpType::kXrcSend && packet.is_response())
    packet.service = QpType::kXrcReceive;
  packet.first = opcode->first;
  packet.last = opcode->last;
  packet.trailer = opcode->trailer;

  const size_t header_bytes = opcode->HeaderBytes(packet.service);
  const size_t overhead = header_bytes + (flags >> 4 & 3) + kIcrcBytes;
  if (bytes.size() < overhead) return Drop::kShortPacket;
  packet.payload.bytes = bytes.subspan(header_bytes, bytes.size() - overhead);
  if (packet.bytes() > (opcode->has_payload() ? 4096 : 0) ||
      !TakeExtensions(*opcode, fields, packet)) {
    return Drop::kMalformedPacket;
  }
  return std::nullopt;
}

}  // namespace vrnic::daemon
