// What faults do to a program's objects. All of it needs the device's shard held, between turns.
#pragma once

#include "daemon/lab/fault_inbox.h"

namespace vrnic::daemon {

// Whether the fault would do anything, if it fired on a work request of this QP.
bool CanStrike(const FaultSpec& spec, const QueuePair& qp);

// For a fault of FaultFamily::kContext. It strikes what belongs to `trigger`, or with null all that
// it covers. Returns false if there was nothing.
bool StrikeObjects(Device& device, const InjectedFault& fault, QueuePair* trigger);

// A request has been failed as if its peer had refused it. Fails that peer, if the device has it.
void StrikePeer(Device& device, const FiredFault& fired);

// The address that a GID change takes from the port, if it has one.
std::optional<Gid> AddressToChange(const FaultSpec& spec, const Port& port);

}  // namespace vrnic::daemon
