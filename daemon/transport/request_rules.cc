#include "daemon/transport/request_rules.h"

#include <algorithm>

#include "daemon/transport/ethernet/frame_rules.h"
#include "daemon/verbs/calc.h"
#include "daemon/verbs/device.h"

namespace vrnic::daemon {
namespace {

// clang-format off
constexpr OpcodeRule kOpcodeRules[] = {
    // opcode                     operation           trailer               UC     UD
    {Opcode::kWrite,              Operation::kWrite,  Trailer::kNone,       true,  false},
    {Opcode::kWriteWithImmediate, Operation::kWrite,  Trailer::kImmediate,  true,  false,
     &Features::immediates},
    {Opcode::kSend,               Operation::kSend,   Trailer::kNone,       true,  true},
    {Opcode::kSendWithImmediate,  Operation::kSend,   Trailer::kImmediate,  true,  true,
     &Features::immediates},
    {Opcode::kRead,               Operation::kRead,   Trailer::kNone,       false, false},
    {Opcode::kCompareSwap,        Operation::kAtomic, Trailer::kNone,       false, false,
     &Features::atomics},
    {Opcode::kFetchAdd,           Operation::kAtomic, Trailer::kNone,       false, false,
     &Features::atomics},
    {Opcode::kLocalInvalidate,    std::nullopt,       Trailer::kNone,       true,  false,
     &Features::memory_windows, &Features::fast_registration},
    {Opcode::kBindWindow,         std::nullopt,       Trailer::kNone,       true,  false,
     &Features::memory_windows},
    {Opcode::kSendWithInvalidate, Operation::kSend,   Trailer::kInvalidate, false, false,
     &Features::memory_windows, &Features::fast_registration},
    {Opcode::kRegister,           std::nullopt,       Trailer::kNone,       true,  false,
     &Features::fast_registration},
    {Opcode::kConfigureKey,       std::nullopt,       Trailer::kNone,       true,  false,
     &Features::indirect_keys},
    {Opcode::kResetSignature,     std::nullopt,       Trailer::kNone,       true,  false,
     &Features::block_signatures},
    {Opcode::kNop,                std::nullopt,       Trailer::kNone,       true,  true},
    {Opcode::kMaskedCompareSwap,  Operation::kAtomic, Trailer::kNone,       false, false,
     &Features::masked_atomics},
    {Opcode::kMaskedFetchAdd,     Operation::kAtomic, Trailer::kNone,       false, false,
     &Features::masked_atomics},
    {Opcode::kWait,               std::nullopt,       Trailer::kNone,       true,  true,
     &Features::cross_channel},
    {Opcode::kEnableSends,        std::nullopt,       Trailer::kNone,       true,  true,
     &Features::cross_channel},
    {Opcode::kEnableReceives,     std::nullopt,       Trailer::kNone,       true,  true,
     &Features::cross_channel},
    {Opcode::kSendSegmented,      Operation::kSend,   Trailer::kNone,       false, false,
     &Features::tso},
    {Opcode::kSendFrames,         Operation::kSend,   Trailer::kNone,       false, false,
     &Features::multi_packet_wqes},
};
// clang-format on

bool Offers(const Features& features, const OpcodeRule& rule) {
  return rule.feature == nullptr || features.*rule.feature ||
         (rule.or_feature != nullptr && features.*rule.or_feature);
}

bool HasAtomicLength(const Card& card, const WorkRequest& request) {
  const uint64_t bytes = request.sges.total();
  return bytes == sizeof(uint64_t) ||
         (bytes == sizeof(uint32_t) && IsMaskedAtomic(request.opcode) && card.has_short_atomics);
}

}  // namespace

const OpcodeRule* FindRule(Opcode opcode) {
  const auto* rule = std::ranges::find(kOpcodeRules, opcode, &OpcodeRule::opcode);
  return rule == std::end(kOpcodeRules) ? nullptr : rule;
}

Fault CheckRequest(const QueuePair& qp, const WorkRequest& request) {
  const Device& device = qp.device();
  const Limits& limits = device.limits();
  const OpcodeRule* rule = FindRule(request.opcode);
  if (rule == nullptr || (qp.type() == QpType::kUc && !rule->on_uc) ||
      (qp.type() == QpType::kUd && !rule->on_ud) || !Offers(device.features(), *rule)) {
    return Fault::kUnsupportedOpcode;
  }
  if (qp.type() == QpType::kRawPacket || MakesSeveralFrames(request.opcode)) [[unlikely]]
    return CheckFrameRequest(qp, *rule, request);
  if (!rule->operation) return Fault::kNone;

  const SgeList& sges = request.sges;
  if (rule->fetches() && sges.has_inline()) return Fault::kMalformedDescriptor;
  if (!sges.has_inline() &&
      sges.entries().size() > (rule->fetches() ? limits.max_sge_rd : limits.max_sge)) {
    return Fault::kTooManySges;
  }
  if (rule->operation == Operation::kAtomic &&
      !HasAtomicLength(device.description().card, request)) {
    return Fault::kAtomicLength;
  }
  if (request.calc != Calc::kNone) [[unlikely]] {
    if (!device.features().calc || rule->fetches()) return Fault::kUnsupportedOpcode;
    if (const Fault fault = CheckOperands(request.calc, sges.total()); fault != Fault::kNone) {
      return fault;
    }
  }
  const bool datagram = qp.type() == QpType::kUd;
  if (request.message_bytes() > (datagram ? qp.attributes().path_mtu : limits.max_message_bytes)) {
    return Fault::kMessageTooLong;
  }
  const QpAttributes& attributes = qp.attributes();
  if (datagram || qp.type() == QpType::kDci) {
    const AddressVector& address = request.address;
    if (address.port != 0 && address.port != attributes.port) return Fault::kWrongPort;
    if (address.service_level > kHighestServiceLevel) return Fault::kBadServiceLevel;
  }
  const uint32_t mtu = device.ports()[attributes.port - 1].mtu();
  return attributes.path_mtu > mtu && request.message_bytes() > mtu ? Fault::kPathMtu
                                                                    : Fault::kNone;
}

AtomicOperation AtomicOf(const WorkRequest& request) {
  const bool adds =
      request.opcode == Opcode::kFetchAdd || request.opcode == Opcode::kMaskedFetchAdd;
  AtomicOperation atomic{
      adds ? AtomicOperation::Kind::kFetchAdd : AtomicOperation::Kind::kCompareSwap,
      request.swap_or_add, request.compare};
  if (!IsMaskedAtomic(request.opcode)) return atomic;
  atomic.mask = adds ? request.swap_or_add_mask : ~request.swap_or_add_mask;
  atomic.uncompared = adds ? 0 : ~request.compare_mask;
  atomic.bytes = static_cast<uint8_t>(request.sges.total());
  atomic.masked = true;
  return atomic;
}

std::optional<Duration> AckTimeout(uint32_t code, const Limits& limits) {
  if (code == 0) return std::nullopt;
  return std::chrono::nanoseconds(int64_t{4096} << std::max(code, limits.min_ack_timeout));
}

// 0.01 ms, then 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 and so on to 491.52 ms. Code 0 is the step
// after.
Duration RnrDelay(uint8_t code) {
  const std::chrono::microseconds unit(10);
  if (code == 1) return unit;
  const int step = code == 0 ? 32 : code & 31;
  return unit * ((2 + step % 2) << step / 2) / 2;
}

}  // namespace vrnic::daemon
