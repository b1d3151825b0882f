// A frame travels as a burst of one packet, so that links, faults and captures need no second way.
#pragma once

#include "daemon/verbs/port.h"
#include "daemon/wire/burst.h"
#include "daemon/wire/ethernet_frame.h"

namespace vrnic::daemon {

// `frame` has from kShortestFrameBytes to kLongestFrameBytes. `sender` is 0 for a tap's.
inline Burst BurstOfFrame(FrameBytes frame, Qpn sender) {
  return {.service = QpType::kRawPacket,
          .operation = Operation::kSend,
          .mtu = kLongestFrameBytes,
          .payload = {frame},
          .source_qp = sender};
}

// It names the port that a frame comes from. Only one that is to go nowhere else has a destination.
inline Path PathOfFrames(const Port& from) {
  return {.source = Gid::LinkLocal(from.mac()), .port = from.number()};
}

}  // namespace vrnic::daemon
