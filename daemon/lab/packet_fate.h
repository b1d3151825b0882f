// What packet faults decide for one packet, or for one segment of a stream.
#pragma once

#include "absl/container/inlined_vector.h"
#include "daemon/lab/injected_fault.h"
#include "daemon/wire/burst.h"

namespace vrnic::daemon {

FaultOpcode FaultOpcodeOf(Operation operation);

using PacketFaults = absl::InlinedVector<InjectedFault*, 4>;

// Those of `faults` that can fire now on such a packet.
PacketFaults FaultsOnPacket(const InjectedFaults& faults, const FaultSubject& packet, bool inbound,
                            Instant now);

struct PacketFate {
  // Draws each of `faults`, until one loses the packet. `bytes` are the payload's.
  static PacketFate Draw(const PacketFaults& faults, uint32_t bytes, Instant now);

  bool operator==(const PacketFate&) const = default;

  bool lost = false;
  bool damaged = false;
  bool by_chance = false;  // A fault with a probability has lost or damaged it.
  bool marked = false;
  uint32_t duplicates = 0;
  std::optional<Duration> overtaken;  // How long it waits for the next packet to pass it.
  Duration delay{};
  Duration transmission{};  // How long it takes a throttled link.
};

}  // namespace vrnic::daemon
