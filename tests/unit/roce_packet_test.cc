// RoCEv2 packets, judged by a capture of rping between two Soft-RoCE devices of Linux 6.1.
#include "daemon/wire/roce_packet.h"

#include <gmock/gmock.h>

#include <map>

#include "daemon/wire/big_endian.h"
#include "daemon/wire/cm_message.h"
#include "tests/unit/pcap.h"

namespace vrnic::daemon {
namespace {

struct LinuxPacket {
  UdpEnds ends;
  uint16_t ip_id = 0;
  std::vector<std::byte> bytes;
};

std::vector<LinuxPacket> LinuxRocePackets() {
  std::vector<LinuxPacket> packets;
  for (const std::vector<std::byte>& ip : ReadIpPackets("rping-rxe.pcap")) {
    const auto word_at = [&](size_t offset) {
      return BigEndianReader(&ip.at(offset)).Take<2, uint16_t>();
    };
    if (ip.at(0) != std::byte{0x45} || word_at(22) != kRocePort) continue;
    LinuxPacket& packet = packets.emplace_back();
    packet.ends = {Gid::FromIpv4({}), Gid::FromIpv4({}), word_at(20)};
    memcpy(&packet.ends.source.bytes[12], &ip[12], 4);
    memcpy(&packet.ends.destination.bytes[12], &ip[16], 4);
    packet.ip_id = word_at(4);
    packet.bytes.assign(ip.begin() + 28, ip.begin() + word_at(2));
  }
  return packets;
}

std::vector<std::byte> Encoded(const Burst& packet, const UdpEnds& ends, uint16_t ip_id = 0) {
  std::vector<std::byte> bytes(RocePacketBytes(packet));
  EncodeRocePacket(packet, ends, ip_id, bytes);
  return bytes;
}

std::optional<Drop> VerdictOn(std::span<const std::byte> bytes, const UdpEnds& ends) {
  Burst packet;
  return DecodeRocePacket(bytes, ends, packet);
}

// Soft-RoCE has no XRC. A request has the SRQ's number straight after the BTH; a response has none.
TEST(RocePacket, XrcIsRcWithOtherOpcodesAndAnXrceth) {
  const UdpEnds ends{Gid::FromIpv4({10, 0, 0, 1}), Gid::FromIpv4({10, 0, 0, 2})};
  int requests = 0;
  for (const LinuxPacket& sent : LinuxRocePackets()) {
    Burst packet;
    ASSERT_EQ(DecodeRocePacket(sent.bytes, sent.ends, packet), std::nullopt);
    if (packet.service != QpType::kRc) continue;
    std::vector<std::byte> expected(sent.bytes.begin(), sent.bytes.end() - kIcrcBytes);
    expected[0] |= std::byte{0xa0};
    packet.service = packet.is_request() ? QpType::kXrcSend : QpType::kXrcReceive;
    if (packet.is_request()) {
      ++requests;
      packet.srq = 0x12'3456;
      expected.insert(expected.begin() + 12,
                      {std::byte{0}, std::byte{0x12}, std::byte{0x34}, std::byte{0x56}});
    }
    const std::vector<std::byte> bytes = Encoded(packet, ends);
    EXPECT_EQ(std::vector(bytes.begin(), bytes.end() - kIcrcBytes), expected);
    Burst read;
    ASSERT_EQ(DecodeRocePacket(bytes, ends, read), std::nullopt);
    EXPECT_EQ(std::tuple(read.service, read.srq, read.remote_address, read.bytes()),
              std::tuple(packet.service, packet.srq, packet.remote_address, packet.bytes()));
  }
  EXPECT_EQ(requests, 18);
}

TEST(RocePacket, ReadsAllThatLinuxSentAndWritesTheSameBytes) {
  std::map<Operation, int> seen;
  std::vector<size_t> management;
  for (const LinuxPacket& sent : LinuxRocePackets()) {
    Burst packet;
    ASSERT_EQ(DecodeRocePacket(sent.bytes, sent.ends, packet), std::nullopt);
    EXPECT_NE(sent.ip_id, 0);
    ++seen[packet.operation];
    if (packet.destination_qp == kManagementQpn) {
      Mad mad;
      ASSERT_EQ(packet.bytes(), sizeof mad);
      memcpy(mad.data(), packet.payload.bytes.data(), sizeof mad);
      management.push_back(DecodeCmMessage(mad).value().body.index());
      // Soft-RoCE asks for an acknowledgement even of a datagram.
      if (packet.ack_requested) continue;
    }
    EXPECT_EQ(Encoded(packet, sent.ends, sent.ip_id), sent.bytes);
  }
  EXPECT_THAT(management, testing::ElementsAre(CmBody(CmReq()).index(), CmBody(CmRep()).index(),
                                               CmBody(CmRtu()).index(), CmBody(CmDreq()).index(),
                                               CmBody(CmDrep()).index()));
  const std::map<Operation, int> three_rounds = {{Operation::kSend, 5 + 12},
                                                 {Operation::kWrite, 3},
                                                 {Operation::kRead, 3},
                                                 {Operation::kReadResponse, 3},
                                                 {Operation::kAcknowledge, 15}};
  EXPECT_EQ(seen, three_rounds);
}

TEST(RocePacket, AnyFlippedBitIsCaughtUnlessASwitchMayChangeIt) {
  constexpr size_t kCongestionByte = 4;
  LinuxPacket sent = LinuxRocePackets().at(0);
  for (size_t bit = 0; bit < 8 * sent.bytes.size(); ++bit) {
    sent.bytes[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_EQ(VerdictOn(sent.bytes, sent.ends),
              bit / 8 == kCongestionByte ? std::nullopt : std::optional(Drop::kBadIcrc))
        << "bit " << bit;
    sent.bytes[bit / 8] ^= std::byte{1} << bit % 8;
  }
  ++sent.ends.source_port;
  EXPECT_EQ(VerdictOn(sent.bytes, sent.ends), Drop::kBadIcrc);
}

class RocePacketOn : public testing::TestWithParam<const char*> {
 protected:
  const UdpEnds ends_{Gid::Parse(GetParam()).value(), Gid::Parse(GetParam()).value()};

  // A packet of this many bytes, with a right CRC, whose header starts with these.
  std::vector<std::byte> Sealed(std::vector<uint8_t> start, size_t bytes) const {
    std::vector<std::byte> packet(bytes);
    packet[2] = packet[3] = std::byte{0xff};
    memcpy(packet.data(), start.data(), start.size());
    SealWithIcrc(packet, ends_, /*ip_id=*/7);
    return packet;
  }
};

INSTANTIATE_TEST_SUITE_P(Both, RocePacketOn, testing::Values("198.51.100.1", "2001:db8::1"));

TEST_P(RocePacketOn, EachOpcodeHasOneLeastLengthAndComesBackAsItWent) {
  std::map<int, size_t> least;
  for (int opcode = 0; opcode < 256; ++opcode) {
    for (size_t bytes = 16; bytes <= 48 && !least.contains(opcode); bytes += 4) {
      const std::vector<std::byte> sent = Sealed({static_cast<uint8_t>(opcode)}, bytes);
      Burst packet;
      const std::optional<Drop> drop = DecodeRocePacket(sent, ends_, packet);
      if (drop) {
        EXPECT_THAT(*drop, testing::AnyOf(Drop::kShortPacket, Drop::kUnknownOpcode));
        continue;
      }
      least[opcode] = bytes;
      EXPECT_EQ(Encoded(packet, ends_).at(0), sent[0]);
    }
  }
  // 23 each of RC and XRC, 12 of UC, 2 of UD, and the CNP.
  EXPECT_EQ(least.size(), 61);
  EXPECT_THAT(least, testing::IsSupersetOf(std::map<int, size_t>{{0x04, 16},
                                                                 {0x0b, 36},
                                                                 {0x0e, 16},
                                                                 {0x12, 28},
                                                                 {0x14, 44},
                                                                 {0x17, 20},
                                                                 {0x26, 32},
                                                                 {0x65, 28},
                                                                 {0xa4, 20},
                                                                 {0xb1, 20},
                                                                 {0xb4, 48}}));
}

TEST_P(RocePacketOn, BadHeadersAreToldApart) {
  EXPECT_EQ(VerdictOn({}, ends_), Drop::kShortPacket);
  EXPECT_EQ(VerdictOn(Sealed({0x04, 0x30}, 16), ends_), Drop::kShortPacket);  // Padding it lacks.
  EXPECT_EQ(VerdictOn(Sealed({0x04, 0x01}, 16), ends_), Drop::kMalformedPacket);
  EXPECT_EQ(VerdictOn(Sealed({0x04}, 17), ends_), Drop::kMalformedPacket);
  EXPECT_EQ(VerdictOn(Sealed({0x04}, 16 + 4100), ends_), Drop::kMalformedPacket);
  EXPECT_EQ(VerdictOn(Sealed({0x11}, 24), ends_), Drop::kMalformedPacket);  // An ACK with bytes.
  EXPECT_EQ(VerdictOn(Sealed({0x11, 0, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0x6f}, 20), ends_),
            Drop::kMalformedPacket);
  EXPECT_EQ(VerdictOn(Sealed({0x04, 0, 0x80, 0x01}, 16), ends_), Drop::kWrongPkey);
  EXPECT_EQ(VerdictOn(Sealed({0x04, 0, 0x7f, 0xff}, 16), ends_), std::nullopt);
}

TEST(RocePacket, PathMtuLeavesRoomForTheHeaders) {
  EXPECT_EQ(PathMtuWithin(1500), 1024);
  EXPECT_EQ(PathMtuWithin(4191), 2048);
  EXPECT_EQ(PathMtuWithin(4192), 4096);
  EXPECT_EQ(PathMtuWithin(65536), 4096);
  EXPECT_EQ(PathMtuWithin(351), 0);
}

}  // namespace
}  // namespace vrnic::daemon
