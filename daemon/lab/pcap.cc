#include "daemon/lab/pcap.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <array>

#include "daemon/wire/big_endian.h"
#include "daemon/wire/icrc.h"
#include "daemon/wire/network_header.h"

namespace vrnic::daemon {
namespace {

// As in pcap-savefile(5). The magic number shows the byte order, and that times have nanoseconds.
struct PcapFileHeader {
  uint32_t magic = 0xa1b2'3c4d;
  uint16_t major_version = 2;
  uint16_t minor_version = 4;
  uint32_t reserved[2] = {};
  uint32_t snap_bytes = 0;
  uint32_t link_type = 1;  // Ethernet.
};

struct PcapRecordHeader {
  uint32_t seconds;
  uint32_t nanoseconds;
  uint32_t kept_bytes;
  uint32_t frame_bytes;
};

template <typename T>
std::span<const std::byte> ImageOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

void AppendBytes(std::string& to, std::span<const std::byte> bytes) {
  to.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

// Made up from the address, since a peer's real MAC is known only to the kernel.
void PutMac(const Gid& address, BigEndianWriter& fields) {
  fields.Put<2>(address.IsMulticast() ? 0x3333 : 0x0276);
  for (const uint8_t byte : std::span(address.bytes).last(4)) fields.Put<1>(byte);
}

}  // namespace

PcapWriter::PcapWriter(uint32_t snap_bytes) : snap_bytes_(snap_bytes) {
  AppendBytes(bytes_, ImageOf(PcapFileHeader{.snap_bytes = snap_bytes}));
}

void PcapWriter::AddRoce(int64_t time, const Path& path, std::span<const std::byte> payload) {
  std::array<std::byte, sizeof(udphdr)> header{};
  BigEndianWriter fields(header.data());
  fields.Put<2>(kRocePort);
  fields.Put<2>(kRocePort);
  fields.Put<2>(header.size() + payload.size());
  Add(time, path, IPPROTO_UDP, header, payload);
}

void PcapWriter::AddTcp(int64_t time, const Path& path, const TcpFields& tcp,
                        std::span<const std::byte> payload) {
  // A SYN offers the largest window, so that no burst of segments seems to overrun it.
  constexpr uint32_t kWindowScaleOption =
      TCPOPT_NOP << 24 | TCPOPT_WINDOW << 16 | TCPOLEN_WINDOW << 8 | 14;
  std::array<std::byte, sizeof(tcphdr) + sizeof kWindowScaleOption> header{};
  const size_t bytes = (tcp.flags & TH_SYN) != 0 ? header.size() : sizeof(tcphdr);
  BigEndianWriter fields(header.data());
  fields.Put<2>(tcp.source_port);
  fields.Put<2>(tcp.destination_port);
  fields.Put<4>(tcp.sequence);
  fields.Put<4>((tcp.flags & TH_ACK) != 0 ? tcp.acknowledged : 0);
  fields.Put<1>(bytes / 4 << 4);
  fields.Put<1>(tcp.flags);
  fields.Put<2>(TCP_MAXWIN);
  fields.Put<4>(0);
  fields.Put<4>(kWindowScaleOption);
  Add(time, path, IPPROTO_TCP, std::span(header).first(bytes), payload);
}

void PcapWriter::Add(int64_t time, const Path& path, uint8_t protocol,
                     std::span<std::byte> transport, std::span<const std::byte> payload) {
  const size_t carried = transport.size() + payload.size();
  std::array<std::byte, kGrhBytes> room;
  const bool ipv4 = WriteIpHeader(path, protocol, carried, room) == NetworkHeader::kIpv4;
  const auto ip = std::span(room).last(ipv4 ? sizeof(iphdr) : room.size());

  const std::array<uint16_t, 2> pseudo = {htons(protocol), htons(static_cast<uint16_t>(carried))};
  uint16_t checksum =
      InternetChecksum({ip.last(ipv4 ? 8 : 32), ImageOf(pseudo), transport, payload});
  if (checksum == 0 && protocol == IPPROTO_UDP) checksum = 0xffff;
  const size_t place = protocol == IPPROTO_UDP ? offsetof(udphdr, check) : offsetof(tcphdr, check);
  memcpy(&transport[place], &checksum, sizeof checksum);

  std::array<std::byte, ETHER_HDR_LEN> ethernet;
  BigEndianWriter fields(ethernet.data());
  PutMac(path.destination, fields);
  PutMac(path.source, fields);
  fields.Put<2>(ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
  AddFrame(time, {ethernet, ip, transport, payload});
}

void PcapWriter::AddFrame(int64_t time, std::initializer_list<std::span<const std::byte>> parts) {
  constexpr int64_t kSecond = 1'000'000'000;
  uint32_t frame_bytes = 0;
  for (const auto part : parts) frame_bytes += part.size();
  const uint32_t kept_bytes = std::min(frame_bytes, snap_bytes_);
  AppendBytes(bytes_, ImageOf(PcapRecordHeader{static_cast<uint32_t>(time / kSecond),
                                               static_cast<uint32_t>(time % kSecond), kept_bytes,
                                               frame_bytes}));
  const size_t end = bytes_.size() + kept_bytes;
  for (const auto part : parts) {
    AppendBytes(bytes_, part.first(std::min(part.size(), end - bytes_.size())));
  }
}

}  // namespace vrnic::daemon
