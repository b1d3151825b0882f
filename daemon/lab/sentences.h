// The causes of faults and drops in words, with the numbers that the evidence has. Each of these
// needs the shard held.
#pragma once

#include <string>

#include "daemon/verbs/observer.h"
#include "proto/abi/notes.h"

namespace vrnic::daemon {

// Such as "WRITE of 4096 bytes at 0x7f0000000f00 ends 3840 bytes past MR 0x1234". `remote_cause` is
// what the other end had to say, if it is known.
std::string SayFault(const QueuePair& qp, Fault fault, const Evidence& evidence,
                     const std::string& remote_cause);

// `qp` is as in Observer::OnDrop. The sentence reads the same from both ends.
std::string SayDrop(const Device& device, const QueuePair* qp, Drop drop, const Evidence& evidence);

// Why a provider library would not post a work request.
std::string SayRefusedPost(const QueuePair& qp, const abi::Note& note);

// Such as "QP 0x12".
std::string SayQp(uint32_t number);
// Such as "SEND of 64 bytes".
std::string SayBurst(const Burst& burst);

// Whether the sender has cut the burst at another MTU than the QP's.
bool HasOtherMtu(const QueuePair& qp, const Burst& burst);

// As Observer::OnStalled.
std::string SayStall(const QueuePair& qp, const QueueMark* wait);

}  // namespace vrnic::daemon
