// A device's counters. Any thread may read them.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "daemon/memory/dma.h"
#include "daemon/verbs/fault.h"

namespace vrnic::daemon {

struct DeviceCounters : PathCounters {
  Counter sent_packets;
  Counter sent_bytes;
  Counter sent_messages;
  Counter received_packets;
  Counter received_bytes;
  Counter received_messages;
  Counter completions;
  Counter retransmissions;
  Counter ack_timeouts;
  Counter rnr_naks_sent;
  Counter rnr_naks_received;
  Counter ecn_marked_packets;
  Counter cnps_sent;
  Counter cnps_received;
  Counter lost_events;
  Counter path_migrations;
  std::array<Counter, static_cast<size_t>(Fault::kCount)> faults;
  std::array<Counter, static_cast<size_t>(Drop::kCount)> drops;
};

struct CounterField {
  std::string_view name;
  Counter DeviceCounters::*counter;
  std::string_view help;
};

// clang-format off
inline constexpr CounterField kCounterFields[] = {
    {"sent_packets", &DeviceCounters::sent_packets, "Packets sent, acknowledgements included."},
    {"sent_bytes", &DeviceCounters::sent_bytes, "Payload bytes sent."},
    {"sent_messages", &DeviceCounters::sent_messages, "Requests to a peer that succeeded."},
    {"received_packets", &DeviceCounters::received_packets, "Packets that reached the device."},
    {"received_bytes", &DeviceCounters::received_bytes, "Payload bytes that reached the device."},
    {"received_messages", &DeviceCounters::received_messages, "Requests of a peer carried out."},
    {"completions", &DeviceCounters::completions, "Completions written."},
    {"retransmissions", &DeviceCounters::retransmissions, "Request packets sent again."},
    {"ack_timeouts", &DeviceCounters::ack_timeouts, "ACK timeouts."},
    {"rnr_naks_sent", &DeviceCounters::rnr_naks_sent, "RNR NAKs sent."},
    {"rnr_naks_received", &DeviceCounters::rnr_naks_received, "RNR NAKs received."},
    {"ecn_marked_packets", &DeviceCounters::ecn_marked_packets, "Packets marked as congested."},
    {"cnps_sent", &DeviceCounters::cnps_sent, "Congestion notification packets sent."},
    {"cnps_received", &DeviceCounters::cnps_received, "Congestion notification packets received."},
    {"mapped_bytes", &DeviceCounters::mapped_bytes, "Registered bytes reached in shared pages."},
    {"copied_bytes", &DeviceCounters::copied_bytes, "Registered bytes reached by system calls."},
    {"lost_events", &DeviceCounters::lost_events, "Events lost because a client never read them."},
    {"path_migrations", &DeviceCounters::path_migrations, "Moves of a QP to its alternate path."},
};
// clang-format on

}  // namespace vrnic::daemon
