// The MPA request and reply (RFC 5044, 7.1), and what revision 2 adds to them (RFC 6581).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace vrnic::daemon {

struct MpaFrame {
  static constexpr size_t kHeaderBytes = 20;
  // A depth that its sender leaves to the programs to agree on.
  static constexpr uint16_t kUnstatedDepth = 0x3fff;

  struct Enhancement {
    uint16_t inbound_reads = 0;
    uint16_t outbound_reads = 0;
    bool peer_to_peer = false;
    // The kinds of ready-to-receive message.
    bool by_send = false;
    bool by_write = false;
    bool by_read = false;

    bool operator==(const Enhancement&) const = default;
  };

  // How many more bytes a frame needs that starts with these. EPROTO once none can.
  static absl::StatusOr<size_t> Missing(std::string_view start, bool reply);
  // `bytes` have none missing.
  static MpaFrame Decode(std::string_view bytes);
  std::string Encode() const;

  bool operator==(const MpaFrame&) const = default;

  bool reply = false;
  bool markers = false;  // Its sender wants to receive them.
  bool crc = false;
  bool rejected = false;
  uint8_t revision = 1;
  std::optional<Enhancement> enhancement;
  std::string private_data;
};

}  // namespace vrnic::daemon
