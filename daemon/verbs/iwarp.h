// iWARP as the verbs see it: a card's rules, a QP's states, and what is known of its connection.
// A QP's state keeps its verbs name: Reset and Init are Idle, SQD is Closing, SQE is Terminate.
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daemon/verbs/qp_attributes.h"

namespace vrnic::daemon {

// What a device asks for in its MPA frames.
struct MpaSettings {
  uint32_t revision = 2;
  bool crc = false;
  bool markers = false;  // In what it receives.
  bool peer_to_peer = true;
};

// Where iWARP cards and their drivers differ.
struct IwarpRules {
  MpaSettings mpa;
  // It has no RTR, refuses a change that it cannot make, and returns to Idle after a graceful
  // close.
  bool strict_states = false;
  // A QP's access flags switch inbound READ and WRITE. Otherwise both are always on.
  bool access_switches = false;
  bool read_sink_needs_remote_write = false;
  bool only_fatal_events = true;
  bool reports_resets = false;  // In the status of DISCONNECTED.
  int rejection_errno = ECONNRESET;
};

inline constexpr Access kIwarpAccess =
    Access::kRemoteRead | Access::kRemoteWrite | Access::kRemoteAtomic;

// The first message of the peer-to-peer mode, which has no bytes (RFC 6581, 9.2).
enum class ReadyToReceive : uint8_t { kNone, kSend, kWrite, kRead };

// What MPA has agreed, as one end sees it.
struct StreamTerms {
  Gid local_address;
  Gid remote_address;
  uint16_t local_port = 0;
  uint16_t remote_port = 0;
  bool initiator = false;
  uint8_t revision = 0;
  bool crc = false;
  bool markers_sent = false;
  bool markers_received = false;
  ReadyToReceive ready_to_receive{};
  uint32_t outbound_reads = 0;  // ORD.
  uint32_t inbound_reads = 0;   // IRD.
};

// It outlasts the connection, until the QP has another.
struct IwarpStatus {
  StreamTerms terms;
  std::string terminate;  // The Terminate header, if there has been one.
  bool terminate_sent = false;
  // A responder sends nothing before the first FPDU (RFC 5044, 7.1.2).
  bool awaits_first_message = false;
};

// The state to which a program's change takes a QP. As in Linux, no attribute is needed, and most
// mean nothing. Only a connection takes a QP to RTS.
absl::StatusOr<QpState> NextIwarpState(const IwarpRules& rules, QpState from,
                                       const QpChange& change);

std::string_view IwarpNameOf(QpState state);

}  // namespace vrnic::daemon
