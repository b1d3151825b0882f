// What each opcode puts on the wire and asks of its QP, and the transport's timer codes.
#pragma once

#include <optional>

#include "daemon/verbs/card.h"
#include "daemon/verbs/queue_pair.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

struct OpcodeRule {
  Opcode opcode;
  std::optional<Operation> operation;  // Nothing if the card carries it out by itself.
  Trailer trailer;
  bool on_uc;
  bool on_ud;
  bool Features::*feature;     // What the card must have, if anything.
  bool Features::*or_feature;  // What will do instead.

  // It brings bytes back, so only its own response completes it.
  bool fetches() const { return operation == Operation::kRead || operation == Operation::kAtomic; }
};

// Null for a number that is no opcode.
const OpcodeRule* FindRule(Opcode opcode);

// Checks all of a request that can be checked without its keys.
Fault CheckRequest(const QueuePair& qp, const WorkRequest& request);

// Of an atomic that has passed CheckRequest.
AtomicOperation AtomicOf(const WorkRequest& request);

// Nothing for code 0, which waits for ever.
std::optional<Duration> AckTimeout(uint32_t code, const Limits& limits);
Duration RnrDelay(uint8_t code);

}  // namespace vrnic::daemon
