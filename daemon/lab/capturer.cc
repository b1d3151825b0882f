#include "daemon/lab/capturer.h"

#include <netinet/ip.h>

#include <vector>

#include "daemon/wire/roce_packet.h"

namespace vrnic::daemon {
namespace {

Gid AddressForLid(uint16_t lid) {
  Gid address{{0xfe, 0x80}};
  address.bytes[14] = static_cast<uint8_t>(lid >> 8);
  address.bytes[15] = static_cast<uint8_t>(lid);
  return address;
}

// RoCE v1 and InfiniBand never leave the daemon, and are shown as RoCEv2 too.
Path AsRoceV2(Path path, Ecn ecn) {
  if (!path.global) {
    path.source = AddressForLid(path.source_lid);
    path.destination = AddressForLid(path.destination_lid);
  }
  path.traffic_class = (path.traffic_class & ~IPTOS_ECN_MASK) | static_cast<uint8_t>(ecn);
  if (path.hop_limit == 0) path.hop_limit = IPDEFTTL;
  return path;
}

}  // namespace

PcapWriter* CaptureReader::Admit(uint32_t left) {
  if (pcap_.size() >= kMostWaitingBytes) {
    lost_ += left;
    return nullptr;
  }
  ++packets_;
  return &pcap_;
}

void Capturer::OnBurst(Device& device, bool arrived, const Path& path, const Burst& burst) {
  if (burst.operation == Operation::kDisconnect) return;
  if (burst.service == QpType::kRawPacket) return OnFrame(device, arrived, path, burst);
  // Every port is given each multicast.
  if (arrived && path.destination.IsMulticast() && device.MembersOf(path.destination).empty())
    return;
  const int64_t time = WallTime();
  const Path shown = AsRoceV2(path, burst.ecn);
  std::vector<std::byte> bytes;
  ForEach([&](CaptureReader& reader) {
    if (!Concerns(reader.scope(), device, arrived, path, burst)) return;
    for (uint32_t index = 0; index < burst.packets; ++index) {
      PcapWriter* pcap = reader.Admit(burst.packets - index);
      if (pcap == nullptr) return;
      const Burst packet = burst.packets == 1 ? burst : burst.Part(index, 1);
      bytes.resize(RocePacketBytes(packet));
      EncodeRocePacket(packet, {shown.source, shown.destination}, /*ip_id=*/0, bytes);
      pcap->AddRoce(time, shown, bytes);
    }
  });
}

// A frame may reach many ports, so it is shown where it enters the switch. Only a reader who does
// not watch its sender sees it where it arrives.
void Capturer::OnFrame(Device& device, bool arrived, const Path& path, const Burst& frame) {
  const int64_t time = WallTime();
  const std::optional<Roster::Member> member = roster_.SenderOn(device, path, frame.source_qp);
  const Subject sender =
      member ? member->subject : Subject{roster_.DeviceAt(device, path.BackToItsSource())};
  const QueuePair* taker = device.qps().Find(static_cast<uint32_t>(frame.destination_qp));
  const Subject receiver = taker != nullptr ? Subject::Of(*taker) : Subject::Of(device);
  ForEach([&](CaptureReader& reader) {
    const Scope& scope = reader.scope();
    if (arrived ? scope.Has(sender) || !scope.Has(receiver) : !scope.Has(sender)) return;
    if (PcapWriter* pcap = reader.Admit()) pcap->AddFrame(time, {frame.payload.bytes});
  });
}

bool Capturer::Concerns(const Scope& scope, Device& device, bool arrived, const Path& path,
                        const Burst& burst) const {
  const auto has = [&](Qpn number) {
    const QueuePair* qp = device.qps().Find(static_cast<uint32_t>(number));
    return qp != nullptr && scope.Has(Subject::Of(*qp));
  };
  // A CM message belongs to no client, so only the device counts.
  if (burst.destination_qp == kManagementQpn ||
      (scope.client == 0 && scope.qp == 0 && scope.run == 0)) {
    return scope.HasDevice(device.description().id) ||
           (arrived && scope.HasDevice(roster_.DeviceAt(device, path.BackToItsSource())));
  }
  if (!arrived) return has(burst.source_qp);
  const auto joined = [&](const Use<QueuePair>& member) { return has(member->number()); };
  if (has(burst.destination_qp) ||
      std::ranges::any_of(device.MembersOf(path.destination), joined)) {
    return true;
  }
  const std::optional<Roster::Member> sender = roster_.SenderOn(device, path, burst.source_qp);
  return sender && scope.Has(sender->subject);
}

}  // namespace vrnic::daemon
