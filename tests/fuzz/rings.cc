#include "tests/fuzz/rings.h"

#include <rdma/siw-abi.h>

#include "tests/frames.h"

namespace vrnic::daemon::fuzz {
namespace {

constexpr uint32_t kFarAddress = 15'360;

std::string Words(std::initializer_list<uint32_t> words) {
  std::string bytes;
  for (const uint32_t word : words) bytes += Little(word, 4);
  return bytes;
}

}  // namespace

std::vector<std::string> SampleFrames() {
  std::vector<std::string> frames;
  for (const test::Packet& packet :
       {test::Packet{.protocol = IPPROTO_TCP}, test::Packet{.vlan = 5},
        test::Packet{.source = "2001:db8::1", .destination = "2001:db8::2"}}) {
    const test::Octets frame = packet.Frame();
    frames.emplace_back(frame.begin(), frame.end());
  }
  return frames;
}

Seeds HnsSeeds() {
  constexpr uint32_t kIsInline = 1 << 12;
  const auto pointer = [](uint32_t length) { return Words({length, Rig::kKey, 64, 0}); };
  const auto send = [](uint32_t opcode, uint32_t length, uint32_t sges, const std::string& body) {
    return Step(Act::kSend,
                Words({opcode, length, 0, sges << 24, 0, Rig::kKey, kFarAddress, 0}) + body);
  };
  const std::string receive = Step(Act::kReceive, pointer(8192) + Words({0x8000'0000}));
  const std::string start = SetUp(QpType::kRc) + receive;
  Seeds seeds;
  for (const uint32_t opcode : {0, 2, 3, 4, 5}) {
    seeds.push_back(start + send(opcode, 3000, 3, pointer(2000) + pointer(1000)));
  }
  for (const uint32_t opcode : {6, 7}) seeds.push_back(start + send(opcode, 8, 1, pointer(8)));
  seeds.push_back(SetUp(QpType::kRc, Setup::kSharedReceives) + receive +
                  send(kIsInline, 5, 0, "bytes"));
  seeds.push_back(
      start +
      Step(Act::kSend, Words({0xc, 0, Rig::kWindowKey + 1, 4096, 0, Rig::kKey, 0, 0, 0x18})) +
      Step(Act::kSend, Words({0xb, 0, Rig::kWindowKey + 1})));
  seeds.push_back(SetUp(QpType::kUd) + receive +
                  Step(Act::kSend, Words({kIsInline, 8, 0, 0, 0, 0, Rig::kQkey, Rig::kSender, 0, 0,
                                          0, 1 << 16}) +
                                       Raw(Rig::Address())));
  return seeds;
}

Seeds ErdmaSeeds() {
  const auto pointer = [](uint32_t length, uint32_t address = 64) {
    return Words({address, 0, length, Rig::kKey});
  };
  const auto send = [](uint32_t opcode, uint32_t count, const std::string& body, bool is_inline) {
    const uint32_t blocks = (16 + body.size() + 31) / 32;
    return Step(Act::kSend, Words({opcode << 27 | (is_inline ? 1 << 25 : 0) | blocks,
                                   count << 24 | (blocks - 1) << 20, 0, 3000}) +
                                body);
  };
  const std::string sink = Words({Rig::kKey, kFarAddress, 0, 0});
  const std::string atomic = Words({1, 0, 2, 0}) + pointer(8, kFarAddress) + pointer(8);
  Seeds seeds;
  for (const int options : {0, int{Setup::kOnRoce}}) {
    for (const std::string& request :
         {send(0, 1, sink + pointer(3000), false), send(1, 1, sink + pointer(3000), false),
          send(2, 2, pointer(3000) + pointer(10), false), send(3, 5, "bytes", true),
          send(9, 1, sink + pointer(30), false), send(17, 1, atomic, false),
          send(18, 1, atomic, false)}) {
      seeds.push_back(SetUp(QpType::kRc, options) +
                      Step(Act::kReceive, Words({0, 0, 0, 0}) + pointer(8192)) + request +
                      Step(Act::kWait));
    }
  }
  return seeds;
}

Seeds SiwSeeds() {
  siw_rqe receive{.flags = SIW_WQE_VALID, .num_sge = 1};
  receive.sge[0] = {0, 8192, Rig::kKey};
  Seeds seeds;
  const auto add = [&](uint8_t opcode, uint16_t flags, uint32_t length) {
    siw_sqe send{.flags = flags, .num_sge = 1, .opcode = opcode, .rkey = Rig::kKey};
    send.raddr = kFarAddress;
    send.sge[0] = {64, length, Rig::kKey};
    seeds.push_back(SetUp(QpType::kRc, Setup::kCrc) + Step(Act::kReceive, Raw(receive)) +
                    Step(Act::kSend, Raw(send)) + Step(Act::kWait));
  };
  for (const uint8_t opcode : {SIW_OP_WRITE, SIW_OP_READ, SIW_OP_SEND}) {
    add(opcode, SIW_WQE_VALID, 3000);
  }
  add(SIW_OP_SEND, SIW_WQE_VALID | SIW_WQE_INLINE, 20);
  return seeds;
}

std::string NativeSend(abi::NativeSend send, const std::vector<abi::NativeSge>& sges) {
  if (send.count == 0) send.count = sges.size();
  if (send.remote_key == 0) send.remote_key = Rig::kKey;
  std::string bytes = Raw(send);
  for (const abi::NativeSge& sge : sges) bytes += Raw(sge);
  return Step(Act::kSend, bytes);
}

std::string NativeReceive() {
  return Step(Act::kReceive,
              Raw(abi::NativeReceive{.count = 1}) + Raw(abi::NativeSge{12'000, 8192, Rig::kKey}));
}

Seeds NativeSeeds() {
  using enum Opcode;
  const std::string start = SetUp(QpType::kRc) + NativeReceive();
  const abi::NativeSge word{64, 8, Rig::kKey};
  const abi::NativeSge much{64, 3000, Rig::kKey};
  Seeds seeds;
  for (const Opcode opcode : {kWrite, kWriteWithImmediate, kSend, kSendWithImmediate, kRead}) {
    seeds.push_back(start +
                    NativeSend({.opcode = opcode, .remote_address = kFarAddress}, {much, word}));
  }
  for (const Opcode opcode : {kCompareSwap, kFetchAdd, kMaskedCompareSwap, kMaskedFetchAdd, kNop}) {
    seeds.push_back(start + NativeSend({.opcode = opcode}, {word}));
  }
  seeds.push_back(start +
                  NativeSend({.opcode = kSend, .flags = abi::kNativeInline, .count = 20}, {}));
  const std::pair<Opcode, uint32_t> keyed[] = {{kBindWindow, Rig::kWindowKey + 1},
                                               {kConfigureKey, Rig::kIndirectKey + 1},
                                               {kRegister, Rig::kFastKey + 1}};
  for (const auto& [opcode, key] : keyed) {
    const Access access =
        opcode == kBindWindow ? Access::kRemoteWrite : Access::kLocalWrite | Access::kRemoteWrite;
    seeds.push_back(
        start +
        NativeSend({.opcode = opcode, .immediate = key, .window_access = access},
                   {{0, 8000, Rig::kKey}}) +
        NativeSend({.opcode = kWrite, .remote_address = 2000, .remote_key = key}, {much}) +
        NativeSend({.opcode = kSendWithInvalidate, .immediate = key}, {word}));
  }
  for (const QpType type : {QpType::kUc, QpType::kUd, QpType::kXrcSend, QpType::kDci}) {
    abi::NativeDestination to{.qp_number = Rig::kSender + (type == QpType::kDci ? 1 : 0),
                              .qkey = Rig::kQkey,
                              .source_gid_index = 1,
                              .srq_number = 1};
    std::ranges::copy(Rig::Address().bytes, to.gid);
    seeds.push_back(SetUp(type) + NativeReceive() +
                    NativeSend({.opcode = kSend, .destination = to}, {word}));
  }
  seeds.push_back(SetUp(QpType::kRawPacket) + NativeReceive() +
                  NativeSend({.opcode = kSend}, {{64, 100, Rig::kKey}}));
  return seeds;
}

std::vector<Target> RingTargets() {
  const auto target = [](const char* name, const Driver& driver, Seeds (*seeds)()) {
    const auto seeds_and_tails = [seeds] {
      Seeds all = seeds();
      all.push_back(all.front() + Step(Act::kModify, Raw(QpState::kRts)) +
                    Step(Act::kScribble, Little(32, 2) + Words({0, 1})) + Step(Act::kWait));
      return all;
    };
    return Target{name, [driver](std::string_view input) { return Rig::Play(driver, input); },
                  seeds_and_tails, 80};
  };
  const Driver siw{&kCxgb3Model, kCxgb3Model.format, sizeof(siw_sqe), sizeof(siw_rqe),
                   sizeof(siw_cqe)};
  return {target("mlx5", kMlx5Driver, Mlx5Seeds),
          target("mlx4", {&kMlx4Model, Mlx4Format, 256, 64, 64, true, 0xff}, Mlx4Seeds),
          target("hns", {&kHnsModel, HnsFormat, 64, 64, 32}, HnsSeeds),
          target("erdma", {&kErdmaModel, ErdmaFormat, 32, 32, 32}, ErdmaSeeds),
          target("siw", siw, SiwSeeds),
          target("native", kNativeDriver, NativeSeeds)};
}

}  // namespace vrnic::daemon::fuzz
