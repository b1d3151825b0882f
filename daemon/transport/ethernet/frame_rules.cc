#include "daemon/transport/ethernet/frame_rules.h"

#include <algorithm>

#include "daemon/verbs/device.h"
#include "daemon/wire/ethernet_frame.h"

namespace vrnic::daemon {

Fault CheckFrameRequest(const QueuePair& qp, const OpcodeRule& rule, const WorkRequest& request) {
  if (!rule.operation) return rule.on_ud ? Fault::kNone : Fault::kUnsupportedOpcode;
  if (qp.type() != QpType::kRawPacket || request.calc != Calc::kNone ||
      (request.opcode != Opcode::kSend && !MakesSeveralFrames(request.opcode))) {
    return Fault::kUnsupportedOpcode;
  }

  const FrameOffloads& offloads = request.offloads;
  const Limits& limits = qp.device().limits();
  const SgeList& sges = request.sges;
  const uint64_t total = sges.total();
  const size_t tag_bytes = offloads.Has(FrameOffloads::kInsertVlan) ? kVlanTagBytes : 0;
  const auto fits = [&](uint64_t bytes) {
    return bytes >= ETH_HLEN && bytes + tag_bytes <= kLongestFrameBytes;
  };
  const auto verdict = [](bool good) { return good ? Fault::kNone : Fault::kFrameLength; };

  if (total > limits.max_message_bytes) return Fault::kFrameLength;
  const uint32_t each = offloads.segment_bytes;
  if (request.opcode == Opcode::kSendFrames) {
    if (!fits(each == 0 ? std::min<uint64_t>(total, ETH_HLEN) : each)) return Fault::kFrameLength;
    if (each != 0) return verdict(total != 0 && (total % each == 0 || fits(total % each)));
    return verdict(std::ranges::all_of(sges.entries(), fits, &Sge::length));
  }
  if (!sges.has_inline() && sges.entries().size() > limits.max_sge) return Fault::kTooManySges;
  if (request.opcode == Opcode::kSend) return verdict(fits(total));

  const uint32_t headers = offloads.header_bytes;
  if (each == 0 || headers < ETH_HLEN || headers > total) return Fault::kSegmentationHeaders;
  return verdict(total <= limits.max_tso_bytes + uint64_t{headers} &&
                 fits(std::min<uint64_t>(headers + each, total)));
}

}  // namespace vrnic::daemon
