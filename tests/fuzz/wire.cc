// Packets, streams and frames from a peer, for a QP that has receives posted and requests out.
#include "daemon/transport/dispatch.h"
#include "daemon/transport/ethernet/frame_burst.h"
#include "daemon/wire/roce_packet.h"
#include "daemon/wire/rss_hash.h"
#include "daemon/wire/terminate.h"
#include "tests/fuzz/rings.h"

namespace vrnic::daemon::fuzz {
namespace {

constexpr size_t kLeastPacketBytes = 12 + kIcrcBytes;
constexpr std::byte kFiller[1024] = {};

std::string Request(Opcode opcode, uint32_t length) {
  return NativeSend({.opcode = opcode}, {{64, length, Rig::kKey}});
}

// A mutation would hardly ever keep the ICRC right, so it is made afresh unless the step says no.
void PacketArrives(Rig& rig, Reader step) {
  const bool sealed = step.Take<uint8_t>() != 0xff;
  std::vector<std::byte> bytes = step.CopyRest();
  const UdpEnds ends{Rig::Address(), Rig::Address()};
  if (sealed && bytes.size() >= kLeastPacketBytes) SealWithIcrc(bytes, ends, 0);
  const Path path{ends.source, ends.destination, 0, GidType::kRoceV2, 1};
  Burst packet;
  if (const std::optional<Drop> drop = DecodeRocePacket(bytes, ends, packet)) {
    return rig.device().Count(*drop, 1, {&path});
  }
  Dispatch(rig.device(), 1, path, packet);
}

std::string Packets(Burst burst, size_t payload_bytes = 0) {
  if (burst.service == QpType{}) burst.service = QpType::kRc;
  if (burst.destination_qp == Qpn{}) burst.destination_qp = Qpn{Rig::kSender};
  const std::vector<std::byte> payload(payload_bytes);
  burst.payload.bytes = payload;
  burst.mtu = sizeof kFiller;
  burst.packets = PacketsFor(payload_bytes, burst.mtu);
  burst.remote_key = Key{Rig::kKey};
  burst.remote_address = 16'000;
  std::string steps;
  for (uint32_t i = 0; i < burst.packets; ++i) {
    const Burst packet = burst.Part(i, 1);
    std::string bytes(RocePacketBytes(packet), '\0');
    EncodeRocePacket(packet, {}, 0, std::as_writable_bytes(std::span(bytes)));
    steps += Step(Act::kArrive, '\0' + bytes);
  }
  return steps;
}

Seeds RoceSeeds() {
  using enum Operation;
  const std::string start = SetUp(QpType::kRc) + NativeReceive();
  const std::string sent = start + Request(Opcode::kSend, 2000);
  const std::string send = Packets({.operation = kSend, .psn = Psn(1)}, 8);
  const std::string ack = Packets({.operation = kAcknowledge, .psn = Psn(1)});
  return {
      start + Packets({.operation = kSend, .trailer = Trailer::kImmediate}, 2100),
      start + Packets({.operation = kWrite, .trailer = Trailer::kImmediate, .remote_length = 1100},
                      1100),
      start + Packets({.operation = kRead, .remote_length = 500}) + send,
      start + Packets({.operation = kAtomic}) + send,
      sent + ack,
      sent + Packets({.operation = kCongestionNotice}) + Step(Act::kModify, Raw(QpState::kSqd)) +
          ack,
      start + Request(Opcode::kRead, 1100) + Packets({.operation = kReadResponse}, 1100),
      start + Request(Opcode::kFetchAdd, 8) + Packets({.operation = kAtomicResponse}),
      SetUp(QpType::kUc) + NativeReceive() + Packets({QpType::kUc, kSend}, 1100),
      SetUp(QpType::kUd) + NativeReceive() +
          Packets({.service = QpType::kUd, .source_qp = Qpn{7}, .qkey = Rig::kQkey}, 50),
      SetUp(QpType::kXrcSend) + NativeReceive() +
          Packets({.service = QpType::kXrcSend, .destination_qp = Qpn{Rig::kSender + 1}, .srq = 1},
                  50)};
}

void StreamArrives(Rig& rig, Reader step) { rig.inbound_stream() += step.rest(); }

std::string Fpdus(const Setup& setup, const std::vector<Segment>& segments) {
  FpduWriter writer(setup.framing());
  for (const Segment& segment : segments) writer.Add(segment, /*may_refer=*/false);
  std::vector<iovec> vectors;
  writer.Gather(vectors);
  std::string bytes;
  for (const iovec& run : vectors) bytes.append(static_cast<char*>(run.iov_base), run.iov_len);
  return Step(Act::kArrive, bytes) + Step(Act::kWait);
}

Seeds IwarpSeeds() {
  using enum RdmapOpcode;
  const Key key{Rig::kKey};
  const auto read = ReadRequestHeader{Key{7}, 0, 3000, key, 15'000}.Encode();
  const auto atomic = AtomicRequestHeader{.stag = key, .offset = 64}.Encode();
  const auto immediate = ImmediateData{.value = 7}.Encode();
  const Payload some{std::span(kFiller).first(40)};
  const Segment send{.opcode = kSend, .number = 1, .payload = some};
  const std::vector<Segment> stories[] = {
      {{.opcode = kSend, .last = false, .number = 1, .payload = {std::span(kFiller).first(600)}},
       {.opcode = kSend, .number = 1, .offset = 600, .payload = some}},
      {{.opcode = kWrite, .stag = key, .offset = 16'370, .payload = some},
       {.opcode = kImmediate, .number = 1, .payload = {immediate}}},
      {{.opcode = kReadRequest, .number = 1, .payload = {read}}, send},
      {{.opcode = kAtomicRequest, .number = 1, .payload = {atomic}}, send}};
  Seeds seeds;
  for (const Setup setup : {Setup{}, Setup{.options = Setup::kCrc | Setup::kMarkers}}) {
    for (const std::vector<Segment>& story : stories) {
      seeds.push_back(Raw(setup) + NativeReceive() + Fpdus(setup, story));
    }
  }
  const std::string start = SetUp(QpType::kRc) + NativeReceive();
  seeds.push_back(
      start + Request(Opcode::kRead, 40) +
      Fpdus({}, {{.opcode = kReadResponse, .stag = key, .offset = 64, .payload = some}}));
  const auto found = AtomicResponseHeader{.identifier = 1}.Encode();
  seeds.push_back(start + Request(Opcode::kFetchAdd, 8) +
                  Fpdus({}, {{.opcode = kAtomicResponse, .number = 1, .payload = {found}}}));
  // A Terminate ends any story badly, so this one waits for a mutation to make it arrive.
  const std::string terminate = EncodeTerminate(TerminateCause::kInvalidStag, &send);
  std::string ending = Fpdus(
      {}, {{.opcode = kTerminate, .number = 1, .payload = {std::as_bytes(std::span(terminate))}}});
  ending[kStepMark.size()] = static_cast<char>(Act::kWait);
  seeds.push_back(start + Request(Opcode::kRead, 40) + Fpdus({}, {send}) + ending);
  return seeds;
}

// The frame comes in as from a tap. Then it is given each offload, with no room to spare.
void FrameArrives(Rig& rig, Reader step) {
  std::vector<std::byte> frame = step.CopyRest();
  if (frame.size() < ETH_HLEN || frame.size() > kLongestFrameBytes) return;
  std::vector<std::byte> padded = frame;
  padded.resize(std::max<size_t>(frame.size(), kShortestFrameBytes));
  Dispatch(rig.device(), 1, PathOfFrames(rig.device().port(1)), BurstOfFrame(padded, Qpn{}));

  const FrameLayout layout = FrameLayout::Of(frame);
  FlowKeyOf(frame, layout);
  FrameReport report = InspectFrame(frame, layout);
  for (const Rss::Function function : {Rss::Function::kToeplitz, Rss::Function::kXor}) {
    HashFrame({function, kAllHashFields}, frame, layout, report);
  }
  FillChecksums(frame, /*ip=*/true, /*transport=*/true);
  MakeTcpSegment(frame, layout.payload, {1, 1000, false});
}

Seeds EthernetSeeds() {
  Seeds seeds;
  for (const std::string& frame : SampleFrames()) {
    const std::string arrival = Step(Act::kArrive, frame);
    seeds.push_back(SetUp(QpType::kRawPacket, Setup::kStripsVlans) + MellanoxReceive() + arrival);
    seeds.push_back(SetUp(QpType::kRawPacket, Setup::kStrides) +
                    MellanoxReceive(true, Rig::kMemoryBytes) + arrival);
  }
  return seeds;
}

}  // namespace

std::vector<Target> WireTargets() {
  static constexpr Driver kIwarpDriver{&kErdmaModel, NativeFormat, 256, 64, 64};
  const auto with = [](const Driver& driver, Rig::Wire wire) {
    return [driver, wire](std::string_view input) { return Rig::Play(driver, input, wire); };
  };
  return {{"roce", with(kNativeDriver, PacketArrives), RoceSeeds, 100},
          {"iwarp", with(kIwarpDriver, StreamArrives), IwarpSeeds, 100},
          {"ethernet", with(kMlx5Driver, FrameArrives), EthernetSeeds, 100}};
}

}  // namespace vrnic::daemon::fuzz
