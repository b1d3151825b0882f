#pragma once

#include "daemon/transport/request_rules.h"

namespace vrnic::daemon {

constexpr bool MakesSeveralFrames(Opcode opcode) {
  return opcode == Opcode::kSendSegmented || opcode == Opcode::kSendFrames;
}

// CheckRequest for a raw packet QP, or for what only that can do. It checks the lengths of all the
// frames that the request is to become.
Fault CheckFrameRequest(const QueuePair& qp, const OpcodeRule& rule, const WorkRequest& request);

}  // namespace vrnic::daemon
