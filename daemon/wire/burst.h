// The transport's unit: a run of consecutive packets of one message.
#pragma once

#include <algorithm>
#include <cstdint>

#include "daemon/memory/copy_queue.h"
#include "daemon/verbs/address.h"
#include "daemon/verbs/fault.h"
#include "daemon/verbs/numbers.h"

namespace vrnic::daemon {

enum class Operation : uint8_t {
  kSend,
  kWrite,
  kRead,
  kAtomic,
  // Responses.
  kReadResponse,
  kAtomicResponse,
  kAcknowledge,
  // Neither a request nor a response.
  kCongestionNotice,
  kDisconnect,  // A DC initiator has finished with its target.
};

// The IP header's two bits (RFC 3168). Any but the first may be marked as congested on the way.
enum class Ecn : uint8_t { kNotCapable = 0, kCapable = 2, kCongested = 3 };

// What the last packet of a message carries besides its bytes.
enum class Trailer : uint8_t { kNone, kImmediate, kInvalidate };

// A message of no bytes is still one packet.
constexpr uint32_t PacketsFor(uint64_t bytes, uint32_t mtu) {
  return bytes <= mtu ? 1 : static_cast<uint32_t>((bytes + mtu - 1) / mtu);
}

// Every packet but the last of its message carries exactly `mtu` bytes.
struct Burst {
  bool is_request() const { return operation < Operation::kReadResponse; }
  bool is_response() const { return !is_request() && operation < Operation::kCongestionNotice; }
  uint32_t bytes() const { return static_cast<uint32_t>(payload.bytes.size()); }

  // `count` of its packets, after the first `skipped`.
  Burst Part(uint32_t skipped, uint32_t count) const {
    Burst part = *this;
    const size_t from = std::min<size_t>(size_t{skipped} * mtu, bytes());
    part.psn = psn + skipped;
    part.packets = count;
    part.first = first && skipped == 0;
    part.last = last && skipped + count == packets;
    part.ack_requested = ack_requested && skipped + count == packets;
    part.payload.bytes =
        payload.bytes.subspan(from, std::min<size_t>(size_t{count} * mtu, bytes() - from));
    return part;
  }

  QpType service{};  // The sender's type.
  Operation operation{};
  bool first = true;  // It starts its message.
  bool last = true;   // It ends its message.
  Qpn destination_qp{};
  Psn psn;
  uint32_t packets = 1;
  uint32_t mtu = 0;
  Payload payload;
  Ecn ecn{};
  bool migrated = true;  // The sender's path migration state is Migrated.
  bool damaged = false;  // On the way, so that its ICRC is wrong.
  Qpn source_qp{};       // On the wire only a datagram has it.

  // Of the last packet.
  bool ack_requested = true;
  bool solicited = false;
  Trailer trailer{};
  uint32_t immediate = 0;  // In network order.
  Key invalidate{};

  // Of the first packet of a WRITE, and of a READ or an atomic.
  Key remote_key{};
  uint32_t remote_length = 0;
  uint64_t remote_address = 0;
  AtomicOperation atomic{};

  // Of a datagram.
  uint32_t qkey = 0;
  // Of an XRC request.
  uint32_t srq = 0;

  // Of a response.
  Syndrome syndrome{};
  uint8_t rnr_timer = 0;
  bool paused = false;         // An RNR NAK that uses up no retry. No packet has a field for it.
  uint32_t message_count = 0;  // The MSN.
  uint64_t original = 0;       // What an atomic found.

  // Of DC, which no packet carries.
  uint64_t connection = 0;  // The initiator's number for the first packet of this connection.
  uint64_t dc_key = 0;
};

// A burst that has to wait, with a hold on its bytes.
class HeldBurst {
 public:
  HeldBurst() = default;
  HeldBurst(const Path& path, const Burst& burst, BufferPool& pool)
      : path_(path), burst_(burst), payload_(burst.payload, pool) {}

  const Path& path() const { return path_; }
  Burst burst() const {
    Burst burst = burst_;
    burst.payload = payload_.get();
    return burst;
  }

 private:
  Path path_;
  Burst burst_;
  HeldPayload payload_;
};

}  // namespace vrnic::daemon
