// The pcap format, with the Ethernet and IP headers that a packet would have on a cable.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "daemon/verbs/address.h"

namespace vrnic::daemon {

inline constexpr uint32_t kLongestFrame = 0xffff;

struct TcpFields {
  uint16_t source_port;
  uint16_t destination_port;
  uint32_t sequence;
  uint32_t acknowledged;
  uint8_t flags;
};

// Gathers the bytes of a file, which start with its header. Each frame is cut to `snap_bytes`.
class PcapWriter {
 public:
  explicit PcapWriter(uint32_t snap_bytes);

  // `time` is in nanoseconds since 1970.
  void AddRoce(int64_t time, const Path& path, std::span<const std::byte> payload);
  void AddTcp(int64_t time, const Path& path, const TcpFields& fields,
              std::span<const std::byte> payload);
  void AddFrame(int64_t time, std::initializer_list<std::span<const std::byte>> parts);

  size_t size() const { return bytes_.size(); }
  std::string Take() { return std::exchange(bytes_, {}); }

 private:
  // `transport` is the UDP or TCP header, whose checksum this fills in.
  void Add(int64_t time, const Path& path, uint8_t protocol, std::span<std::byte> transport,
           std::span<const std::byte> payload);

  uint32_t snap_bytes_;
  std::string bytes_;
};

}  // namespace vrnic::daemon
