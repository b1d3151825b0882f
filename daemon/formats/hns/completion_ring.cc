#include "daemon/formats/hns/rings.h"
#include "proto/abi/doorbell.h"

namespace vrnic::daemon::hns {
namespace {

// A 64-byte entry has nothing more than these.
using Cqe = std::array<uint32_t, 8>;
constexpr BitField kCqeOpcode{4, 0};
constexpr BitField kCqeIsReceive{6};
constexpr BitField kCqeOwner{7};
constexpr BitField kCqeStatus{15, 8};
constexpr BitField kCqeIndex{31, 16};
constexpr BitField kCqeTrailer{63, 32};
constexpr BitField kCqeQp{119, 96};
constexpr BitField kCqeLength{159, 128};
constexpr BitField kCqeHeaderKind{209, 208};
constexpr BitField kCqeSourceQp{247, 224};
constexpr BitField kCqeServiceLevel{250, 248};
constexpr BitField kCqeHasGrh{254};

constexpr Coding<NetworkHeader> kHeaderKinds[] = {{1, NetworkHeader::kIpv4},
                                                  {2, NetworkHeader::kIpv6}};

}  // namespace

void Completions::Write(uint32_t produced, const Completion& completion) {
  Cqe cqe{};
  kCqeOwner.Set(cqe, (produced & size()) == 0 ? 1 : 0);
  kCqeStatus.Set(cqe, SyndromeOf(completion.status));
  kCqeIndex.Set(cqe, static_cast<uint32_t>(completion.tag));
  kCqeQp.Set(cqe, static_cast<uint32_t>(completion.qp));
  kCqeLength.Set(cqe, completion.length);
  if (completion.received) {
    kCqeOpcode.Set(cqe, ReceiveCodeOf(completion.opcode));
    kCqeIsReceive.Set(cqe, 1);
    kCqeTrailer.Set(cqe, TrailerOf(completion));
    kCqeHeaderKind.Set(cqe, CodeFor(kHeaderKinds, completion.header, 0));
    kCqeSourceQp.Set(cqe, static_cast<uint32_t>(completion.source_qp));
    kCqeServiceLevel.Set(cqe, completion.service_level);
    kCqeHasGrh.Set(cqe, completion.header != NetworkHeader::kNone ? 1 : 0);
  } else {
    kCqeOpcode.Set(cqe, CodeFor(kOpcodes, completion.opcode, 0));
  }
  entries_.PublishOwnedAt<0>(produced, cqe);
}

uint32_t Completions::Unpolled(uint32_t produced) const {
  const uint32_t recorded = (produced - le32toh(consumed_.Load())) & kMask24;
  if (cleaned_to_ && produced - *cleaned_to_ < recorded) return produced - *cleaned_to_;
  cleaned_to_.reset();
  return recorded;
}

// Older libraries tell only a register that they have taken a QP's completions out.
void Completions::Forget(Qpn qp, uint32_t produced) {
  uint32_t kept = 0;
  for (uint32_t at = produced - std::min(Unpolled(produced), size()); at != produced; ++at) {
    if (Qpn{kCqeQp.In(entries_.Copy<Cqe>(at))} != qp) ++kept;
  }
  cleaned_to_ = produced - kept;
}

std::optional<Arm> Completions::TakeArm(uint32_t produced) {
  if (!HasArm()) return std::nullopt;
  const uint32_t word = arm_.Exchange(0);
  return Arm{.solicited_only = (word & abi::kArmedForAny) == 0, .unpolled = Unpolled(produced)};
}

}  // namespace vrnic::daemon::hns
