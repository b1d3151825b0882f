#include "daemon/wire/mpa_frame.h"

#include "daemon/wire/big_endian.h"
#include "proto/ipc/status.h"

namespace vrnic::daemon {
namespace {

constexpr std::string_view kMpaRequestKey = "MPA ID Req Frame";
constexpr std::string_view kMpaReplyKey = "MPA ID Rep Frame";
constexpr size_t kMostMpaPrivateBytes = 512;
constexpr size_t kEnhancementBytes = 4;

constexpr uint8_t kMpaMarkers = 0x80;
constexpr uint8_t kMpaCrc = 0x40;
constexpr uint8_t kMpaRejected = 0x20;
constexpr uint8_t kMpaEnhanced = 0x10;

// Each depth has two flags above it.
constexpr uint16_t kFirstFlag = 0x8000;
constexpr uint16_t kSecondFlag = 0x4000;

uint16_t FlaggedDepth(bool first, bool second, uint16_t depth) {
  return (first ? kFirstFlag : 0) | (second ? kSecondFlag : 0) | depth;
}

struct MpaHeader {
  explicit MpaHeader(std::string_view frame)
      : rest(reinterpret_cast<const std::byte*>(frame.data()) + kMpaRequestKey.size()),
        flags(rest.Take<1, uint8_t>()),
        revision(rest.Take<1, uint8_t>()),
        private_bytes(rest.Take<2, uint16_t>()) {}

  bool enhanced() const { return revision == 2 && (flags & kMpaEnhanced) != 0; }

  BigEndianReader rest;
  uint8_t flags;
  uint8_t revision;
  uint16_t private_bytes;
};

}  // namespace

absl::StatusOr<size_t> MpaFrame::Missing(std::string_view start, bool reply) {
  const std::string_view key = reply ? kMpaReplyKey : kMpaRequestKey;
  if (!key.starts_with(start.substr(0, key.size()))) {
    return Error(EPROTO, "it does not begin with \"%s\"", std::string(key));
  }
  if (start.size() < kHeaderBytes) return kHeaderBytes - start.size();
  const MpaHeader header(start);
  if (header.revision != 1 && header.revision != 2) {
    return Error(EPROTO, "its MPA revision is %d, and not 1 or 2", header.revision);
  }
  if (header.private_bytes > kMostMpaPrivateBytes ||
      (header.enhanced() && header.private_bytes < kEnhancementBytes &&
       !(reply && (header.flags & kMpaRejected) != 0))) {
    return Error(EPROTO, "it cannot have %d bytes of private data", header.private_bytes);
  }
  return kHeaderBytes + header.private_bytes - start.size();
}

MpaFrame MpaFrame::Decode(std::string_view bytes) {
  MpaHeader header(bytes);
  MpaFrame frame{.reply = bytes.starts_with(kMpaReplyKey),
                 .markers = (header.flags & kMpaMarkers) != 0,
                 .crc = (header.flags & kMpaCrc) != 0,
                 .rejected = (header.flags & kMpaRejected) != 0,
                 .revision = header.revision};
  bytes.remove_prefix(kHeaderBytes);
  if (header.enhanced() && bytes.size() >= kEnhancementBytes) {
    const auto inbound = header.rest.Take<2, uint16_t>();
    const auto outbound = header.rest.Take<2, uint16_t>();
    frame.enhancement = {.inbound_reads = static_cast<uint16_t>(inbound & kUnstatedDepth),
                         .outbound_reads = static_cast<uint16_t>(outbound & kUnstatedDepth),
                         .peer_to_peer = (inbound & kFirstFlag) != 0,
                         .by_send = (inbound & kSecondFlag) != 0,
                         .by_write = (outbound & kFirstFlag) != 0,
                         .by_read = (outbound & kSecondFlag) != 0};
    bytes.remove_prefix(kEnhancementBytes);
  }
  frame.private_data = bytes;
  return frame;
}

std::string MpaFrame::Encode() const {
  const size_t added = enhancement ? kEnhancementBytes : 0;
  std::string bytes(reply ? kMpaReplyKey : kMpaRequestKey);
  bytes.resize(kHeaderBytes + added);
  BigEndianWriter out(reinterpret_cast<std::byte*>(&bytes[kMpaRequestKey.size()]));
  out.Put<1>((markers ? kMpaMarkers : 0) | (crc ? kMpaCrc : 0) | (rejected ? kMpaRejected : 0) |
             (enhancement ? kMpaEnhanced : 0));
  out.Put<1>(revision);
  out.Put<2>(added + private_data.size());
  if (const std::optional<Enhancement>& more = enhancement) {
    out.Put<2>(FlaggedDepth(more->peer_to_peer, more->by_send, more->inbound_reads));
    out.Put<2>(FlaggedDepth(more->by_write, more->by_read, more->outbound_reads));
  }
  return bytes + private_data;
}

}  // namespace vrnic::daemon
